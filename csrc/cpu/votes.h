// Fusion's votes, a register at a time.
#pragma once

#include "cpu/memory.h"
#include "geometry/fusion.h"

namespace rotloss::ROTLOSS_ISA {

template <class T>
void cast_votes(void* batch, Index count) {
  auto& votes = *static_cast<cpu::VoteBatch<T>*>(batch);
  for (Index i = 0; i < count; i += Real<T>::kLanes) {
    const Index remaining = count - i;
    const auto vote =
        vote_of(load_boxes<5>(votes.members + 5 * i, remaining), load(votes.scores + i, remaining),
                load_boxes<5>(votes.leaders + 5 * i, remaining), load(votes.leader_scores + i, remaining));
    store_boxes(votes.pulls + 5 * i, vote.pull, remaining);
    store(votes.weights + i, vote.weight, remaining);
  }
}

}  // namespace rotloss::ROTLOSS_ISA
