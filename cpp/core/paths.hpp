// Collecting simulated events, within a limit on their number.
#pragma once

#include "core/grouping.hpp"

namespace cohawkes {

[[noreturn]] inline void fail_explosion(Index max_events) {
  fail("the simulation passed max_events=", max_events, "; shorten the window or the horizon");
}

inline void check_simulation(Index n_sequences, Index n_paths, Index max_events) {
  if (n_paths < 1 || n_paths > INT32_MAX / std::max<Index>(n_sequences, 1)) {
    fail("n_paths=", n_paths, " must be at least 1, and give fewer than 2^31 paths in all");
  }
  if (max_events < 0 || max_events > INT32_MAX) {
    fail("max_events=", max_events, " must lie between 0 and ", INT32_MAX);
  }
}

// The events of one path in order of birth, in a buffer that outlives it.
template <class Item>
class Births {
 public:
  Births(Buffer<Item>& buffer, Index max_events) : buffer_(buffer), max_events_(max_events) {}

  // Takes `keep` in place of a branch, which would be mispredicted.
  [[gnu::always_inline]] void add(const Item& item, bool keep) {
    if (--until_check_ < 0) check();
    data_[size_] = item;
    size_ += keep;
  }

  // Call before the first birth: a long path is then not copied as it grows.
  void expect(double count) {
    if (kMostRoom < count && count < double(max_events_))
      buffer_.reserve(Index(1.1 * count) + kMostRoom);
  }

  Index size() const { return size_; }
  const Item& operator[](Index j) const { return data_[j]; }

  std::span<const Item> all() const {
    if (size_ > max_events_) fail_explosion(max_events_);
    return {data_, static_cast<std::size_t>(size_)};
  }

 private:
  static constexpr Index kMostRoom = 1 << 16;

  // Births beyond the window count a little too, or a huge excitation could run for ever.
  [[gnu::always_inline]] void check() {
    if (size_ > max_events_ || attempts_ / 64 > max_events_ + 1024) fail_explosion(max_events_);
    if (attempts_ > 1 << 16) poll_interrupt();
    const Index room = std::clamp<Index>(attempts_, 64, kMostRoom);
    if (std::ssize(buffer_) < size_ + room) buffer_.resize(size_ + room);
    data_ = buffer_.data();
    attempts_ += room;
    until_check_ = room - 1;
  }

  Buffer<Item>& buffer_;
  Index max_events_, size_ = 0, until_check_ = 0, attempts_ = 0;
  Item* data_ = nullptr;
};

// Paths drawn by parallel tasks, each sorted by time.
template <class Item>
class PathSet {
 public:
  PathSet(Index n_groups, Index max_events, Index* offsets)
      : n_groups_(n_groups),
        chunk_(std::clamp<Index>(n_groups / 64, 1, 1024)),
        max_events_(max_events),
        parts_(n_chunks(n_groups, chunk_)),
        offsets_(offsets) {}

  // Calls run(from, to), which must add the paths of those groups in order.
  template <class F>
  void draw(F run) {
    parallel_ranges(n_groups_, chunk_, run);
  }

  template <class TimeOf>
  void add(Index group, std::span<const Item> path, double horizon, TimeOf time) {
    if (!path.empty() && (total_ += std::ssize(path)) > max_events_) fail_explosion(max_events_);
    Buffer<Item>& part = parts_[group / chunk_];
    part.resize(part.size() + path.size());
    sort_by_time(path, 0.0, horizon, time, part.data() + part.size() - path.size());
    offsets_[group + 1] = std::ssize(path);
  }

  Index size() const { return total_; }

  // Completes the offsets, and calls write(group, row, item) on every event.
  template <class F>
  void drain(F write) {
    offsets_[0] = 0;
    std::partial_sum(offsets_, offsets_ + n_groups_ + 1, offsets_);
    parallel_ranges(n_groups_, chunk_, [&](Index from, Index to) {
      const Item* item = parts_[from / chunk_].data();
      for (Index group = from; group < to; ++group) {
        for (Index row = offsets_[group]; row < offsets_[group + 1]; ++row)
          write(group, row, *item++);
      }
    });
  }

 private:
  Index n_groups_, chunk_, max_events_;
  std::vector<Buffer<Item>> parts_;
  Index* offsets_;
  std::atomic<Index> total_{0};
};

// The smallest count with at least the share `level` of the paths at or below it. Paths missing
// from `counts` had no events.
inline Index quantile(std::vector<Index>& counts, Index n_paths, double level) {
  const Index place =
      std::clamp<Index>(Index(std::ceil(level * double(n_paths) - 1e-9)), 1, n_paths);
  const Index rank = place - 1 - (n_paths - std::ssize(counts));
  if (rank < 0) return 0;
  std::nth_element(counts.begin(), counts.begin() + rank, counts.end());
  return counts[rank];
}

}  // namespace cohawkes
