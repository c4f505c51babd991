// The non-zero pairs of two sets of boxes. One set is indexed in a tree, and each box of the other is a query. Counting
// stores what it finds, so that listing has only to put that in order.
#include <cmath>
#include <deque>
#include <new>

#include "cpu/backend.h"
#include "cpu/findings.h"
#include "cpu/ordering.h"
#include "cpu/runtime.h"

namespace rotloss::cpu {
namespace {

constexpr Index kSearchesInABlock = 64;
// With fewer searches than this, sorting the tree's boxes would cost more than it saves.
constexpr Index kFewSearches = 48;
// The most pairs that are stored before it is known that all of them fit in memory.
constexpr Index kMostPairsBeforeCounting = Index{1} << 23;

// One of the two sets. In each batch, `rows` has the finite boxes first.
template <class T>
struct BoxSet {
  const Boxes<T> all;
  const Index size;  // of a batch
  const ScratchArray<Index> all_rows;
  std::vector<Index> finite_counts;

  BoxSet(Boxes<T> boxes, Index batches, Index count)
      : all(boxes), size(count), all_rows(allocate<Index>(batches * count)), finite_counts(batches) {}

  Boxes<T> boxes(Index batch) const { return {all[batch * size], all.width, all.axes}; }
  Index* rows(Index batch) const { return &all_rows[batch * size]; }

  void list_rows(Index batch) {
    Index *front = rows(batch), *back = front + size;
    for (Index row = 0; row < size; ++row) *(is_finite(all[batch * size + row], all.width) ? front++ : --back) = row;
    finite_counts[batch] = front - rows(batch);
  }

  void sort(Index batch, double point_spacing) {
    const Index count = finite_counts[batch];
    const auto items = allocate<Item>(2 * count);
    sort_spatially(boxes(batch), rows(batch), count, items.get(), items.get() + count, point_spacing);
    for (Index i = 0; i < count; ++i) items[i].index = rows(batch)[items[i].index];
    for (Index i = 0; i < count; ++i) rows(batch)[i] = items[i].index;
  }
};

// parallel_for, for a body that allocates.
template <class Body>
void parallel_allocating(Index count, int threads, const Body& body) {
  std::atomic<bool> failed{false};
  parallel_for(count, 1, threads, [&](Index i, InterruptWatch& watch) {
    try {
      if (!failed) body(i, watch);
    } catch (const std::bad_alloc&) {
      failed = true;
    }
  });
  if (failed) throw std::bad_alloc();
}

// A task is a block of searches in one tree. Usually a batch has one tree and many blocks. With `only_best`, each slot
// has a largest value that only one thread may change. A batch then has one block, and as many trees as there are
// threads.
template <class T>
class PairFinder {
 public:
  PairFinder(const SparseJob& job, int threads)
      : job_(job),
        threads_(job.batches * (job.n + job.m) < 512 ? 1 : threads),
        kernel_(kernels(job.is_double).search(job.formula)),
        first_({static_cast<const T*>(job.first), kernel_.first_width, kernel_.layout.axes}, job.batches, job.n),
        second_({static_cast<const T*>(job.second), kernel_.layout.width, kernel_.layout.axes}, job.batches, job.m),
        // The larger set fills the SIMD lanes better. Points always go into the tree: only a box can be slanted.
        first_queries_(job.n < job.m && kernel_.first_width == kernel_.layout.width),
        queries_(first_queries_ ? first_ : second_),
        indexed_(first_queries_ ? second_ : first_),
        block_size_(job.only_best ? queries_.size : kSearchesInABlock),
        tree_size_(job.only_best ? ceil_div(indexed_.size, ceil_div(threads_, job.batches)) : indexed_.size),
        trees_in_a_batch_(ceil_div(indexed_.size, tree_size_)),
        forest_(kernel_.layout, std::vector<Index>(job.batches * trees_in_a_batch_, tree_size_)) {
    parallel_allocating(job.batches, threads_, [&](Index batch, InterruptWatch&) { arrange(batch); });
    parallel_for(job.batches * trees_in_a_batch_, 1, threads_, [&](Index i, InterruptWatch&) {
      if (tree(i).count) kernel_.build(tree(i));
    });
  }

  // Returns the number of pairs, or some number above the job's limit. Stores them if there are at most `most_stored`.
  Index find(Index most_stored) {
    const Index blocks = ceil_div(queries_.size, block_size_), tasks = job_.batches * trees_in_a_batch_ * blocks;
    job_.findings->blocks.assign(tasks, {});
    total_ = 0;
    parallel_allocating(tasks, threads_, [&](Index i, InterruptWatch& watch) {
      job_.findings->blocks[i] =
          search(i / blocks, nth_piece(i % blocks, queries_.size, block_size_), most_stored, watch);
    });
    return total_;
  }

 private:
  void arrange(Index batch) {
    indexed_.list_rows(batch), queries_.list_rows(batch);
    const Index searches = queries_.finite_counts[batch];
    if (searches < kFewSearches) return;
    const double side = typical_side(queries_.boxes(batch), queries_.all.axes, queries_.rows(batch), searches);
    indexed_.sort(batch, side / 4);
    // Neighbours search the same part of a large tree, which then stays in the cache.
    if (indexed_.size > 4096) queries_.sort(batch, side);
  }

  Tree tree(Index i) const {
    const Index batch = i / trees_in_a_batch_;
    const Range slots = nth_piece(i % trees_in_a_batch_, indexed_.finite_counts[batch], tree_size_);
    return forest_.tree(i, indexed_.boxes(batch).numbers, indexed_.all.width, indexed_.rows(batch) + slots.begin,
                        std::max<Index>(slots.end - slots.begin, 0));
  }

  // One task: the pairs of a tree with the queries at some positions of their `rows`.
  std::vector<Findings::Pair> search(Index tree_number, Range positions, Index most_stored, InterruptWatch& watch) {
    const Index batch = tree_number / trees_in_a_batch_, *const rows = queries_.rows(batch);
    const Tree indexed = tree(tree_number);
    const auto hits = allocate<Hit>(tree_size_);
    ScratchVector<T> best_of_slot(job_.only_best ? ceil_div(indexed.count, kFanOut) * kFanOut : 0);
    // Fetched together, so that their cache misses overlap.
    ScratchVector<T> boxes((positions.end - positions.begin) * queries_.all.width);
    for (Index position = positions.begin, width = queries_.all.width; position < positions.end; ++position) {
      std::copy_n(queries_.boxes(batch)[rows[position]], width, &boxes[(position - positions.begin) * width]);
    }

    struct Found {
      Index query_row;
      Hit hit;
      bool is_best;  // of its search
    };
    std::deque<Found> found;
    for (Index position = positions.begin; position < positions.end && total_ <= job_.limit; ++position) {
      const bool finite = position < queries_.finite_counts[batch];
      const T* box = &boxes[(position - positions.begin) * queries_.all.width];
      Index count = 0;
      if (finite && indexed.count) {
        count = kernel_.run(
            {&job_, &indexed, box, first_queries_, hits.get(), job_.only_best ? best_of_slot.data() : nullptr});
      }
      // A pair with a box that is not finite is NaN. That is listed, unless the formula is boolean or only the
      // best pairs are wanted.
      if (!kernel_.boolean && !job_.only_best) {
        for (Index slot = finite ? indexed.count : 0; slot < indexed_.size; ++slot) hits[count++] = {slot, NAN};
      }
      if ((count > 4096 || position % 256 == 255) && must_stop(watch)) break;
      if (!count || (total_ += count) > most_stored) continue;
      double best = 0;
      for (Index i = 0; i < count; ++i) best = std::max(best, hits[i].value);
      for (Index i = 0; i < count; ++i) found.push_back({rows[position], hits[i], hits[i].value == best});
    }

    std::vector<Findings::Pair> pairs;
    if (!job_.only_best) pairs.reserve(found.size());
    for (const auto& [query_row, hit, is_best] : found) {
      if (job_.only_best && !is_best && hit.value < best_of_slot[hit.slot]) continue;
      const Index other = indexed.rows[hit.slot];
      pairs.push_back(
          {batch * job_.n + (first_queries_ ? query_row : other), first_queries_ ? other : query_row, hit.value});
    }
    return pairs;
  }

  const SparseJob& job_;
  const int threads_;
  const SearchKernel kernel_;
  BoxSet<T> first_, second_;
  const bool first_queries_;
  BoxSet<T>&queries_, &indexed_;
  const Index block_size_, tree_size_, trees_in_a_batch_;
  const Forest forest_;
  std::atomic<Index> total_{0};
};

template <class T>
void count_pairs_of(const SparseJob& job, int threads) {
  PairFinder<T> finder(job, threads);
  const bool surely_fits = static_cast<double>(job.batches) * job.n * job.m <= job.limit;
  Index total = finder.find(surely_fits ? job.limit : kMostPairsBeforeCounting);
  if (!surely_fits && total > kMostPairsBeforeCounting && total <= job.limit) total = finder.find(job.limit);
  std::fill_n(job.counts, job.batches * job.n, 0);
  if (total > job.limit) {
    job.counts[0] = total;
    return;
  }
  for (const auto& block : job.findings->blocks) {
    for (const auto& pair : block) ++job.counts[pair.row];
  }
}

template <class T>
void list_pairs_of(const SparseJob& job, int threads) {
  const Index rows = job.batches * job.n;
  T* const values = static_cast<T*>(job.values);
  ScratchVector<Index> next(rows);
  std::copy_n(job.ends, rows - 1, next.begin() + 1);
  for (auto& block : job.findings->blocks) {
    for (const auto& pair : block) {
      const Index at = next[pair.row]++;
      job.columns[at] = pair.column;
      if (values) values[at] = static_cast<T>(pair.value);
    }
    block = std::vector<Findings::Pair>();
  }

  const Index rows_in_a_piece = std::clamp<Index>(rows * 8192 / job.ends[rows - 1], 1, 8192);
  parallel_allocating(ceil_div(rows, rows_in_a_piece), threads, [&](Index i, InterruptWatch&) {
    ScratchVector<Item> items;
    ScratchVector<T> unsorted;
    for (auto [row, last] = nth_piece(i, rows, rows_in_a_piece); row < last; ++row) {
      const Index begin = row ? job.ends[row - 1] : 0, count = job.ends[row] - begin;
      Index* const columns = job.columns + begin;
      std::fill_n(job.rows + begin, count, row);
      if (std::is_sorted(columns, columns + count)) continue;
      if (static_cast<Index>(items.size()) < 2 * count) items.resize(2 * count);
      for (Index k = 0; k < count; ++k) items[k] = {static_cast<Key>(columns[k]), k};
      sort(items.data(), items.data() + count, count);
      for (Index k = 0; k < count; ++k) columns[k] = items[k].key;
      if (!values) continue;
      unsorted.assign(values + begin, values + begin + count);
      for (Index k = 0; k < count; ++k) values[begin + k] = unsorted[items[k].index];
    }
  });
}

}  // namespace

void Backend::count_pairs(const SparseJob& job, int threads) {
  job.is_double ? count_pairs_of<double>(job, threads) : count_pairs_of<float>(job, threads);
}

void Backend::list_pairs(const SparseJob& job, int threads) {
  job.is_double ? list_pairs_of<double>(job, threads) : list_pairs_of<float>(job, threads);
}

}  // namespace rotloss::cpu
