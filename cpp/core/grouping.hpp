// Sorting rows into groups: events into sequences, edges into neighbour lists.
#pragma once

#include <array>
#include <numeric>
#include <span>

#include "core/error.hpp"
#include "core/parallel.hpp"

namespace cohawkes {

// Sorts n_rows values by (group(row), value(row)) into sorted; offsets has n_groups + 1 entries.
template <class Value, class GroupOf, class ValueOf>
void sort_into_groups(Index n_rows, Index n_groups, GroupOf group, ValueOf value, Index* offsets,
                      Value* sorted) {
  constexpr Index kPollEvery = 1 << 20, kAhead = 16;
  std::fill_n(offsets, n_groups + 1, 0);
  bool grouped = true;
  for (Index row = 0, previous = 0; row < n_rows;) {
    const Index g = group(row), first = row;
    if (g < 0 || g >= n_groups) fail("code ", g, " in row ", row, " is outside 0..", n_groups - 1);
    while (++row < n_rows && row % kPollEvery != 0 && group(row) == g) continue;
    offsets[g + 1] += row - first;
    grouped &= std::exchange(previous, g) <= g;
    if (row % kPollEvery == 0) poll_interrupt();
  }
  std::partial_sum(offsets, offsets + n_groups + 1, offsets);
  for (Index row = 0; grouped && row < n_rows; ++row) sorted[row] = value(row);
  Buffer<Index> next(offsets, offsets + (grouped ? 0 : n_groups));
  for (Index row = 0; !grouped && row < n_rows; ++row) {
    if (row + 2 * kAhead < n_rows) {
      __builtin_prefetch(&next[group(row + 2 * kAhead)]);
      __builtin_prefetch(sorted + next[group(row + kAhead)], 1);
    }
    sorted[next[group(row)]++] = value(row);
    if (row % kPollEvery == 0) poll_interrupt();
  }
  parallel_ranges(n_groups, 1024, [&](Index begin, Index stop) {
    for (Index g = begin; g < stop; ++g) {
      Value *from = sorted + offsets[g], *to = sorted + offsets[g + 1];
      if (!std::is_sorted(from, to)) std::sort(from, to);
    }
  });
}

// For four or more items, each near its place. Numbers pass the last few before them by min and
// max, which spares a mispredicted branch; other items would compare by branches anyway.
template <class Item>
void insertion_sort(Item* items, Index n) {
  constexpr Index kHeld = std::is_arithmetic_v<Item> ? 4 : 0;
  std::array<Item, kHeld> held;
  std::sort(items, items + kHeld);
  std::copy_n(items, kHeld, held.begin());
  for (Index j = kHeld; j < n; ++j) {
    Item item = items[j];
    if constexpr (kHeld > 0) {
      const Item next = item;
      item = std::min(held[0], next);
      for (Index k = 0; k + 1 < kHeld; ++k)
        held[k] = std::max(held[k], std::min(held[k + 1], next));
      held.back() = std::max(held.back(), next);
    }
    Index place = j - kHeld;
    for (; place > 0 && item < items[place - 1]; --place) items[place] = items[place - 1];
    items[place] = item;
  }
  std::copy(held.begin(), held.end(), items + n - kHeld);
}

// Sorts items, ordered first by time, whose time(item) lies in [start, end] into sorted. Linear in
// their number when the times are spread out, as simulated ones are.
template <class Item, class TimeOf>
void sort_by_time(std::span<const Item> items, double start, double end, TimeOf time,
                  Item* sorted) {
  const Index n = std::ssize(items);
  const double scale = static_cast<double>(n - 1) / (end - start);
  if (n < 32 || !(scale < kInfinity)) {
    std::sort(sorted, std::copy(items.begin(), items.end(), sorted));
    return;
  }
  const auto bucket = [&](const Item& item) { return Index((time(item) - start) * scale); };
  Buffer<std::uint32_t> next(n + 1, 0);
  for (const Item& item : items) ++next[bucket(item) + 1];
  std::uint32_t total = 0, most = 0;
  for (std::uint32_t& count : next) most = std::max(most, count), count = total += count;
  const bool crowded = most > 64;
  for (const Item& item : items) sorted[next[bucket(item)]++] = item;
  for (Index b = 0, from = 0; crowded && b < n; from = next[b++]) {
    if (next[b] - from > 64) std::sort(sorted + from, sorted + next[b]);
  }
  insertion_sort(sorted, n);
}

}  // namespace cohawkes
