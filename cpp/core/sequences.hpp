// Checked views of sorted event times: what every kernel takes as its data.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/error.hpp"
#include "core/simd.hpp"

namespace cohawkes {

// Events [begin, first) are history: they excite, and are not scored. Events [first, stop) are
// scored, over the time from start to end. No history event is as late as a scored one.
struct Window {
  Index begin, first, stop;
  double start, end;

  Index n_scored() const { return stop - first; }
};

struct Sequences {
  std::span<const double> times;
  Buffer<Window> windows;

  Index size() const { return std::ssize(windows); }
};

// One value for each sequence, or (stride 0) one for all; data is null when absent.
struct PerSequence {
  const double* data = nullptr;
  Index stride = 0;

  double operator[](Index i) const { return data[i * stride]; }
  explicit operator bool() const { return data != nullptr; }
};

inline void check_offsets(const char* name, std::span<const Index> offsets, Index total) {
  if (offsets.empty()) fail(name, " is empty; it needs one more entry than there are groups");
  if (offsets.front() != 0 || offsets.back() != total) {
    fail(name, " must run from 0 to ", total, ", not from ", offsets.front(), " to ",
         offsets.back());
  }
  const auto fall = std::is_sorted_until(offsets.begin(), offsets.end());
  if (fall != offsets.end()) {
    fail(name, "[", fall - offsets.begin(), "]=", *fall, " is below the entry before it");
  }
}

// Checks the sequences [from, to).
inline void check_sorted(const char* name, std::span<const double> times,
                         std::span<const Index> offsets, Index from, Index to) {
  // One flat pass counts the falls; only those between two sequences are allowed.
  const Index first = offsets[from], stop = offsets[to];
  Index faults = first < stop && !(std::abs(times[first]) <= kLargest);
  for (Index j = first + 1; j < stop; ++j) {
    faults += Index{times[j] < times[j - 1]} + Index{!(std::abs(times[j]) <= kLargest)};
  }
  for (Index i = from + 1; i < to; ++i) {
    const Index j = offsets[i];
    if (j > offsets[i - 1] && j < stop) faults -= times[j] < times[j - 1];
  }
  if (faults == 0) return;
  for (Index i = from; i < to; ++i) {
    for (Index j = offsets[i]; j < offsets[i + 1]; ++j) {
      if (!(std::abs(times[j]) <= kLargest)) {
        fail(name, "[", j, "]=", times[j], " is not a finite number below 1e100");
      }
      if (j > offsets[i] && times[j] < times[j - 1]) {
        fail(name, "[", j, "]=", times[j], " is before the time above it, in sequence ", i,
             "; sort each sequence");
      }
    }
  }
}

inline void check_sorted(const char* name, std::span<const double> times,
                         std::span<const Index> offsets) {
  check_sorted(name, times, offsets, 0, std::ssize(offsets) - 1);
}

// The window of sequence i, which holds times [begin, stop). Events before start are history, and
// where after_start is set, so are those at start. Without a start, a window opens at its first
// event, which is history.
[[gnu::always_inline]] inline Window make_window(std::span<const double> times, Index i,
                                                 Index begin, Index stop, PerSequence start,
                                                 double end, PerSequence after_start) {
  const double opens = start ? start[i] : begin < stop ? times[begin] : end;
  if (!(-kLargest <= opens && opens <= end && end <= kLargest)) {
    fail("start=", opens, " and end=", end, " of sequence ", i,
         " must be finite, below 1e100 and in order");
  }
  if (begin < stop && times[stop - 1] > end) {
    fail("end=", end, " is before times[", stop - 1, "]=", times[stop - 1], " of sequence ", i,
         "; pass a later end, or cut the events first");
  }
  const bool inclusive = !start || (after_start && after_start[i] != 0);
  Index first = begin;
  while (first < stop && (inclusive ? times[first] <= opens : times[first] < opens)) ++first;
  return {begin, first, stop, opens, end};
}

// Without an end, windows close at the latest time of all.
inline Sequences make_sequences(std::span<const double> times, std::span<const Index> offsets,
                                PerSequence start, PerSequence end, PerSequence after_start) {
  check_offsets("offsets", offsets, std::ssize(times));
  const Index n = std::ssize(offsets) - 1;
  double latest = -kInfinity;
  if (!end) {
    check_sorted("times", times, offsets);
    for (Index i = 1; i <= n; ++i) {
      if (offsets[i] > 0) latest = std::max(latest, times[offsets[i] - 1]);
    }
    if (times.empty() && n > 0) fail("times is empty, so end must be given");
  }
  Sequences result{times, {}};
  result.windows.resize(n);
  constexpr Index kBlock = 256;  // its times are still in the cache when its windows are made
  for (Index from = 0; from < n; from += kBlock) {
    const Index to = std::min(from + kBlock, n);
    if (end) check_sorted("times", times, offsets, from, to);
    for (Index i = from; i < to; ++i) {
      result.windows[i] = make_window(times, i, offsets[i], offsets[i + 1], start,
                                      end ? end[i] : latest, after_start);
    }
  }
  return result;
}

// The window's past and its future given that past. Events at the cut go to the future, or to
// the past when inclusive.
inline std::pair<Window, Window> split(const double* times, const Window& w, double at,
                                       bool inclusive) {
  const double *from = times + w.first, *to = times + w.stop;
  const Index cut =
      (inclusive ? std::upper_bound(from, to, at) : std::lower_bound(from, to, at)) - times;
  const double time = std::clamp(at, w.start, w.end);
  return {{w.begin, w.first, cut, w.start, time}, {w.begin, cut, w.stop, time, w.end}};
}

}  // namespace cohawkes
