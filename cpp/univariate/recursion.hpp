// The R recursion. With x = w (t - t_n), summed over the events n before t,
//   R = sum exp(-x),   R1 = sum x exp(-x),   R2 = sum x^2 exp(-x),
// so that dR/dw = -R1 / w and d2R/dw2 = R2 / w^2. T is double or Vec.
#pragma once

#include "core/parallel.hpp"
#include "core/sequences.hpp"

namespace cohawkes {

template <class T>
struct Memory {
  T r{}, r1{}, r2{};

  // Lets x = w dt pass, given fade = exp(-x); kOrder says how many derivatives to keep.
  template <int kOrder>
  [[gnu::always_inline]] void pass(T x, T fade) {
    if constexpr (kOrder >= 2) r2 = fade * (r2 + x * (2.0 * r1 + x * r));
    if constexpr (kOrder >= 1) r1 = fade * (r1 + x * r);
    r *= fade;
  }
};

// What events [begin, stop) leave at a time no earlier than the last of them. Terms below 1e-19
// of the latest are left out, which makes this short unless the decay is slow.
inline Memory<double> look_back(const double* times, Index begin, Index stop, double time,
                                double decay) {
  Memory<Vec> total;
  for (Index j = stop; j > begin && decay * (times[stop - 1] - times[j - 1]) < 44; j -= kLanes) {
    const Vec t = j - kLanes >= begin ? load(times + j - kLanes) : lanes([&](int l) {
      return j - 1 - l >= begin ? times[j - 1 - l] : -kInfinity;
    });
    const Vec x = min(decay * (time - t), splat(kUnderflow)), fade = exp(-x);
    total.r += fade;
    total.r1 += x * fade;
    total.r2 += x * x * fade;
  }
  return {sum(total.r), sum(total.r1), sum(total.r2)};
}

// The memory at the end of a stretch of time, from that at its start and that of its own events.
inline Memory<double> carry_over(Memory<double> opening, double duration, double decay,
                                 const Memory<double>& own) {
  const double x = std::min(decay * duration, kUnderflow);
  opening.pass<2>(x, exp(splat(-x))[0]);
  return {opening.r + own.r, opening.r1 + own.r1, opening.r2 + own.r2};
}

// Piece k of n of a window, cut between distinct times. Its history is left to carry_over.
inline Window piece(const double* times, const Window& w, Index k, Index n) {
  const auto cut = [&](Index j) {
    const Index at = w.first + w.n_scored() * j / n;
    if (at == w.first || at == w.stop || times[at] > times[at - 1]) return at;
    return Index(std::upper_bound(times + at, times + w.stop, times[at]) - times);
  };
  const Index first = cut(k), stop = cut(k + 1);
  const auto time = [&](Index at) { return at == w.first ? w.start : times[at - 1]; };
  return {first, first, stop, time(first), k + 1 == n ? w.end : time(stop)};
}

// fades[j] = exp(-decay (times[j] - times[j - 1])) for j in [begin, stop), begin > 0; a fall in
// time, as between two sequences, gives 1.
inline void fill_fades(const double* times, Index begin, Index stop, double decay, double* fades) {
  const auto fade = [&](Vec gap) { return exp(-decay * max(gap, Vec{})); };
  Index j = begin;
  for (; j + kLanes <= stop; j += kLanes) {
    store(fades + (j - begin), fade(load(times + j) - load(times + j - 1)));
  }
  if (j == stop) return;
  const Vec tail = fade(lanes([&](int l) {
    const Index at = std::min(j + l, stop - 1);
    return times[at] - times[at - 1];
  }));
  for (Index l = 0; j + l < stop; ++l) fades[j + l - begin] = tail[l];
}

// out[j] = R just before event j, for every event; out has the length of times.
inline void recursion(const Sequences& data, double decay, double* out) {
  const double* times = data.times.data();
  parallel_ranges(
      std::max<Index>(std::ssize(data.times) - 1, 0), 1 << 16,
      [&](Index from, Index to) { fill_fades(times, from + 1, to + 1, decay, out + from + 1); });
  // Events [first, stop) of a sequence that starts at `begin`; `after` is R just after those
  // before.
  const auto scan = [&](Index begin, Index first, Index stop, double after) {
    double before = 0;
    for (Index j = first; j < stop; ++j) {
      if (j > begin) after *= out[j];
      if (j > begin && times[j] > times[j - 1]) before = after;
      out[j] = before;
      after += 1;
    }
  };
  constexpr Index kPiece = 1 << 16;
  parallel_ranges(data.size(), 4096, [&](Index from, Index to) {
    for (const Window& w : std::span(data.windows).subspan(from, to - from)) {
      if (w.stop - w.begin <= kPiece) scan(w.begin, w.begin, w.stop, 0);
    }
  });
  for (const Window& w : data.windows) {
    if (w.stop - w.begin <= kPiece) continue;
    const Index count = n_chunks(w.stop - w.begin, kPiece);
    const Window whole{w.begin, w.begin, w.stop, times[w.begin], times[w.stop - 1]};
    std::vector<Window> parts(count);
    std::vector<Memory<double>> left(count + 1);  // at the start of each part
    parallel_for(count, [&](Index k) {
      parts[k] = piece(times, whole, k, count);
      left[k + 1] = look_back(times, parts[k].first, parts[k].stop, parts[k].end, decay);
    });
    for (Index k = 0; k < count; ++k) {
      left[k + 1] = carry_over(left[k], parts[k].end - parts[k].start, decay, left[k + 1]);
    }
    parallel_for(count, [&](Index k) { scan(w.begin, parts[k].first, parts[k].stop, left[k].r); });
  }
}

}  // namespace cohawkes
