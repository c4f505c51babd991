#include "cpu/ordering.h"

#include <array>
#include <cmath>
#include <utility>

#include "cpu/runtime.h"

namespace rotloss::cpu {
namespace {

// The biased exponent of a length, kept far enough from the ends of its range for the sums below.
Key exponent_of(double length) { return bits_of(std::clamp(length, 1e-280, 1e280)) >> 52; }

double power_of_two(Key biased_exponent) {
  const Key bits = biased_exponent << 52;
  double power;
  std::memcpy(&power, &bits, sizeof power);
  return power;
}

// The number of the cell that holds a position. The offset keeps the high bits from changing at 0, for the sort.
Key cell_of(double position) { return static_cast<Index>(std::clamp(position, -1e18, 1e18)) + 0x2A00000; }

// For each number of 9 bits, those on every second bit.
constexpr auto kSpreadByTwo = [] {
  std::array<std::uint32_t, 512> table = {};
  for (unsigned i = 1; i < table.size(); ++i) table[i] = table[i / 2] << 2 | (i & 1);
  return table;
}();

// The low 26 bits, on every second bit.
Key spread_by_two(Key x) {
  return kSpreadByTwo[x & 511] | Key{kSpreadByTwo[x >> 9 & 511]} << 18 | Key{kSpreadByTwo[x >> 18 & 255]} << 36;
}

// The low 21 bits, on every third bit.
Key spread_by_three(Key x) {
  x &= 0x1FFFFF;
  x = (x | x << 32) & 0x001F00000000FFFF;
  x = (x | x << 16) & 0x001F0000FF0000FF;
  x = (x | x << 8) & 0x100F00F00F00F00F;
  x = (x | x << 4) & 0x10C30C30C30C30C3;
  return (x | x << 2) & 0x1249249249249249;
}

// Boxes are sorted first into classes, and then by the Morton code of the centre in cells that suit the class. Cells
// need no scene extent, so an outlier costs nothing.
struct BoxClass {
  Key key;  // in the top 12 bits
  double cells_per_unit;

  // A class of size, so that huge boxes do not swell the bounds of small ones, and of thinness, since thin boxes lie
  // closer together.
  BoxClass(double w, double h) {
    w = std::abs(w), h = std::abs(h);
    const Key longest = bits_of(std::clamp(std::max(w, h), 1e-280, 1e280)), size = (longest >> 52) / 4;
    const Key thinness = std::min<Key>((longest - std::min(longest, bits_of(std::min(w, h)))) >> 54, 7);
    key = size << 55 | thinness << 52;
    cells_per_unit = power_of_two(2045 - 4 * size + 4 * thinness);
  }
};

template <class T>
inline Key flat_key(const T* centre, const BoxClass& kind) {
  return kind.key | spread_by_two(cell_of(centre[0] * kind.cells_per_unit)) << 1 |
         spread_by_two(cell_of(centre[1] * kind.cells_per_unit));
}

// Three coordinates do not fit in one key, so the low bits of the cells' numbers are sorted first and then the rest.
template <class T>
void sort_cuboids(Boxes<T> boxes, const Index* rows, Index count, Item* items, Item* spare) {
  const double floors_per_unit = 0.25 / typical_side(boxes, 5, rows, count);
  const auto key = [&](Index position, bool high) {
    const T* box = boxes[rows[position]];
    const BoxClass kind(box[3], box[4]);
    const auto part = [&](double at) { return spread_by_three(high ? cell_of(at) >> 21 & 31 : cell_of(at)); };
    return (high ? kind.key : 0) | part(box[0] * kind.cells_per_unit) << 2 | part(box[1] * kind.cells_per_unit) << 1 |
           part(box[2] * floors_per_unit);
  };
  for (Index i = 0; i < count; ++i) items[i] = {key(i, false), i};
  sort(items, spare, count);
  for (Index i = 0; i < count; ++i) items[i].key = key(items[i].index, true);
  sort(items, spare, count);
}

}  // namespace

// A radix sort that skips the bits which all keys share. std::stable_sort would take most of NMS's time.
void sort(Item* items, Item* spare, Index count) {
  if (count < 64) {
    for (Item* next = items; next < items + count; ++next) {
      const Item item = *next;
      Item* destination = next;
      for (; destination > items && item.key < destination[-1].key; --destination) *destination = destination[-1];
      *destination = item;
    }
    return;
  }
  Key varying = 0;
  for (Index i = 0; i < count; ++i) varying |= items[i].key ^ items[0].key;
  const int width = count < 1024 ? 8 : count < 4096 ? 10 : 11;
  const Key digit = (Key{1} << width) - 1;
  const auto next_shift = [&](int shift) {
    while (shift < 64 && !(varying >> shift & 1)) ++shift;
    return shift;
  };
  Item *from = items, *to = spare;
  Index counts[2048], offsets[2048];
  std::fill_n(counts, digit + 1, 0);
  int shift = next_shift(0);
  for (Index i = 0; i < count && shift < 64; ++i) ++counts[from[i].key >> shift & digit];
  while (shift < 64) {
    Index total = 0;
    for (Key d = 0; d <= digit; ++d) offsets[d] = total, total += std::exchange(counts[d], 0);
    const int next = next_shift(shift + width);
    if (next < 64) {  // the next digit is counted on the way
      for (Index i = 0; i < count; ++i) {
        const Item item = from[i];
        to[offsets[item.key >> shift & digit]++] = item;
        ++counts[item.key >> next & digit];
      }
    } else {
      for (Index i = 0; i < count; ++i) to[offsets[from[i].key >> shift & digit]++] = from[i];
    }
    shift = next;
    std::swap(from, to);
  }
  if (from != items) std::copy_n(from, count, items);
}

template <class T>
double typical_side(Boxes<T> boxes, int column, const Index* rows, Index count) {
  Key exponents = 0, sides = 0;
  for (Index i = 0; i < count; ++i) {
    if (const double side = std::abs(boxes[rows[i]][column])) exponents += exponent_of(side), ++sides;
  }
  return sides ? power_of_two(exponents / sides) : 1;
}

template <class T>
void sort_spatially(Boxes<T> boxes, const Index* rows, Index count, Item* items, Item* spare, double point_spacing) {
  if (count <= kFanOut) {  // one leaf holds them all
    for (Index i = 0; i < count; ++i) items[i].index = i;
    return;
  }
  if (boxes.axes == 3) return sort_cuboids(boxes, rows, count, items, spare);
  if (boxes.width == boxes.axes) {
    const BoxClass kind(point_spacing, point_spacing);
    for (Index i = 0; i < count; ++i) items[i] = {flat_key(boxes[rows[i]], kind), i};
  } else {
    for (Index i = 0; i < count; ++i) {
#ifdef __GNUC__
      __builtin_prefetch(boxes[rows[std::min(i + 16, count - 1)]] + 2);  // NMS gives the rows in the order of scores
#endif
      const T* box = boxes[rows[i]];
      items[i] = {flat_key(box, BoxClass(box[2], box[3])), i};
    }
  }
  sort(items, spare, count);
}

template double typical_side(Boxes<float>, int, const Index*, Index);
template double typical_side(Boxes<double>, int, const Index*, Index);
template void sort_spatially(Boxes<float>, const Index*, Index, Item*, Item*, double);
template void sort_spatially(Boxes<double>, const Index*, Index, Item*, Item*, double);

Forest::Forest(const TreeLayout& layout, const std::vector<Index>& box_counts) : layout_(layout) {
  Start end = {0, 0};
  starts_.reserve(box_counts.size());
  for (const Index count : box_counts) {
    starts_.push_back(end);
    end.leaf += ceil_div(count, kFanOut);
    for (Index n = ceil_div(count, kFanOut); n > 1;) end.node += n = ceil_div(n, kFanOut);
  }
  const Index leaves = end.leaf * layout.leaf_bytes, nodes = end.node * layout.node_bytes,
              tips = end.node * layout.tips_bytes, live = (end.leaf + end.node) * sizeof(std::uint16_t);
  room_ = allocate<char>(kAlignment + leaves + nodes + tips + live);
  leaves_ = room_.get() + kAlignment - reinterpret_cast<std::uintptr_t>(room_.get()) % kAlignment;
  nodes_ = leaves_ + leaves, tips_ = nodes_ + nodes, live_ = reinterpret_cast<std::uint16_t*>(tips_ + tips);
}

Tree Forest::tree(Index i, const void* boxes, int width, const Index* rows, Index count) const {
  const auto [leaf, node] = starts_[i];
  return {boxes,
          width,
          rows,
          count,
          leaves_ + leaf * layout_.leaf_bytes,
          nodes_ + node * layout_.node_bytes,
          tips_ + node * layout_.tips_bytes,
          live_ + leaf + node};
}

}  // namespace rotloss::cpu
