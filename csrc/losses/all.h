// From a job to the code for its loss and its gradients.
#pragma once

#include "jobs.h"
#include "losses/gwd.h"
#include "losses/iou.h"
#include "losses/jiou.h"
#include "losses/kfiou.h"
#include "losses/kld.h"
#include "losses/probiou.h"
#include "losses/smooth_l1.h"

namespace rotloss::ROTLOSS_ISA {

// Returns Launcher<Loss, Wrt>::run(job, more...).
template <template <class, unsigned> class Launcher, class T, class... More>
auto dispatch_loss(const LossJob<T>& job, More... more) {
  switch (job.loss) {
    default:
#define ROTLOSS_CASE(name, Loss)                                              \
  case LossId::name:                                                          \
    if (job.grad_target) return Launcher<Loss, kGradBoth>::run(job, more...); \
    if (job.grad_pred) return Launcher<Loss, kGradPred>::run(job, more...);   \
    return Launcher<Loss, kNoGrad>::run(job, more...);
      ROTLOSS_LOSSES(ROTLOSS_CASE)
#undef ROTLOSS_CASE
  }
}

}  // namespace rotloss::ROTLOSS_ISA
