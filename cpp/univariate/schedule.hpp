// Deals uneven windows into bundles of similar length, and bundles into tasks of similar cost.
#pragma once

#include <array>

#include "univariate/bundle.hpp"

namespace cohawkes {

struct Schedule {
  static constexpr Index kBlock = 2048;  // sorting within a block keeps its events in cache

  std::vector<Index> long_windows;  // longest first
  Buffer<Index> order;              // the short windows
  std::vector<Index> task_bounds;   // positions in order

  explicit Schedule(const Sequences& data) {
    constexpr Index kTaskCost = 4096, kWindowCost = 4;
    const auto length = [&](Index i) { return data.windows[i].n_scored(); };
    order.resize(data.size());
    Index placed = 0, bundled = 0, cost = kTaskCost;
    for (Index from = 0; from < data.size(); from += kBlock) {
      const Index count = std::min(kBlock, data.size() - from);
      // Each window's length, and its rank among the block's windows of that length.
      std::array<std::int16_t, kBlock> lengths, ranks;
      std::array<Index, kLongWindow + 2> first{};
      for (Index j = 0; j < count; ++j) {
        const Index n = std::min(length(from + j), kLongWindow + 1);
        lengths[j] = std::int16_t(n), ranks[j] = std::int16_t(first[n]++);
      }
      for (Index n = kLongWindow; n >= 0; --n) placed += std::exchange(first[n], placed);
      for (Index j = 0; j < count; ++j) {
        if (lengths[j] > kLongWindow) {
          long_windows.push_back(from + j);
        } else {
          order[first[lengths[j]] + ranks[j]] = from + j;
        }
      }
      for (; bundled < placed; bundled += kLanes) {
        if (cost >= kTaskCost) task_bounds.push_back(bundled), cost = 0;
        cost += kLanes * (lengths[order[bundled] - from] + kWindowCost);
      }
    }
    order.resize(placed);
    std::stable_sort(long_windows.begin(), long_windows.end(),
                     [&](Index i, Index j) { return length(i) > length(j); });
    task_bounds.push_back(placed);
  }

  Index n_short_tasks() const { return std::ssize(task_bounds) - 1; }
};

// The sequences in a bundle's lanes; lanes from `count` on repeat the last one.
struct LaneIds {
  const Index* ids;
  int count;

  Index operator[](int l) const { return ids[std::min(l, count - 1)]; }

  // to[sequence * stride] = values[lane], for each lane in use.
  void scatter(Vec values, double* to, Index stride = 1) const {
    for (int l = 0; l < count; ++l) to[ids[l] * stride] = values[l];
  }
};

// Calls visit(bundle, ids) on each bundle of one task of short windows.
template <class S, class F>
void visit_short(const S& shape, const Sequences& data, const Schedule& schedule, Index task,
                 F&& visit) {
  Bundle<S> bundle(shape, data.times);
  const Index stop = schedule.task_bounds[task + 1];
  for (Index at = schedule.task_bounds[task]; at < stop; at += kLanes) {
    const LaneIds ids{&schedule.order[at], static_cast<int>(std::min<Index>(kLanes, stop - at))};
    // Sorting by length hides the order of memory from the processor's own prefetching, so the
    // next block is fetched here, in its stored order.
    if (const Index next = at + Schedule::kBlock; next + 16 * kLanes < data.size()) {
      for (Index j = next; j < next + kLanes; ++j)
        __builtin_prefetch(&data.windows[j + 15 * kLanes], 0, 2);
      const Index from = data.windows[next].first, to = data.windows[next + kLanes].first;
      for (Index n = from; n < std::min(to, from + 64 * kLanes); n += 8)
        __builtin_prefetch(data.times.data() + n, 0, 2);
    }
    bundle.load_lanes([&](int l) { return data.windows[ids[l]]; });
    visit(bundle, ids);
  }
}

// Calls visit(bundle, ids, k) for every bundle and every k below n_repeats, in parallel. The
// repeats of a long window are separate tasks, so that one huge sequence is still shared out.
template <class S, class F>
void for_each_bundle(const S& shape, const Sequences& data, const Schedule& schedule,
                     Index n_repeats, F&& visit) {
  const Index n_long = std::ssize(schedule.long_windows) * n_repeats;
  parallel_for(n_long + schedule.n_short_tasks(), [&](Index task) {
    if (task < n_long) {
      const LaneIds ids{&schedule.long_windows[task / n_repeats], 1};
      Bundle<S> bundle(shape, data.times);
      bundle.load_spread(data.windows[ids[0]]);
      return visit(bundle, ids, task % n_repeats);
    }
    visit_short(shape, data, schedule, task - n_long, [&](const Bundle<S>& bundle, LaneIds ids) {
      for (Index k = 0; k < n_repeats; ++k) visit(bundle, ids, k);
    });
  });
}

}  // namespace cohawkes
