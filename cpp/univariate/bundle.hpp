// The univariate log-likelihood and its derivatives, for one window in each vector lane:
//   lambda(t) = mu + sum_p a_p w_p R_p(t)
//   log L     = sum_n log lambda(t_n) - mu (end - start) - sum_p a_p (R_p(start) + n - R_p(end))
// Derivatives are in the order mu, a_1..a_P, then w_1..w_P if the decays are free.
#pragma once

#include "univariate/recursion.hpp"

namespace cohawkes {

// kScales = 0 leaves the number of time scales to run time.
template <int kScales, bool kFree>
struct Shape {
  static constexpr bool kFreeDecay = kFree;
  static constexpr int kScaleRoom = kScales ? kScales : kMaxScales;
  static constexpr int kRoom = 1 + kScaleRoom * (kFree ? 2 : 1);

  int n_scales;
  const double* fixed_decay;

  int scales() const { return kScales ? kScales : std::clamp(n_scales, 1, kMaxScales); }
  int size() const { return 1 + scales() * (kFree ? 2 : 1); }
};

template <class F>
void with_free_shape(int n_scales, F&& run) {
  n_scales == 1 ? run(Shape<1, true>{1, nullptr}) : run(Shape<0, true>{n_scales, nullptr});
}

// Calls run(shape) with the fastest shape that fits; null fixed decays are free.
// kUnrolled compiles more of them, for the kernel that takes most of a fit's time.
template <bool kUnrolled = false, class F>
void with_shape(int n_scales, const double* fixed_decay, F&& run) {
  if constexpr (kUnrolled) {
    if (fixed_decay && n_scales == 1) return run(Shape<1, false>{1, fixed_decay});
    if (fixed_decay && n_scales == 2) return run(Shape<2, false>{2, fixed_decay});
    if (fixed_decay && n_scales == 3) return run(Shape<3, false>{3, fixed_decay});
    if (fixed_decay && n_scales == 4) return run(Shape<4, false>{4, fixed_decay});
  }
  if (fixed_decay) return run(Shape<0, false>{n_scales, fixed_decay});
  with_free_shape(n_scales, run);
}

template <class S>
struct Derivatives {
  Vec value, gradient[S::kRoom], hessian[S::kRoom][S::kRoom];
};

// A window with more scored events than this is spread over all the lanes.
inline constexpr Index kLongWindow = 512;

// What a gap does to the memory.
struct Fade {
  Vec x, factor;

  Fade() = default;
  [[gnu::always_inline]] Fade(Vec decay, Vec gap)
      : x(min(decay * gap, splat(kUnderflow))), factor(exp(-x)) {}

  template <int kOrder>
  [[gnu::always_inline]] void apply(Memory<Vec>& memory) const {
    memory.pass<kOrder>(x, factor);
  }
};

template <class S>
class Bundle {
 public:
  Bundle(const S& shape, std::span<const double> times) : shape_(shape), times_(times) {}

  // Lane l takes window(l). Spare lanes should repeat a window.
  template <class WindowOf>
  void load_lanes(WindowOf window) {
    for (int l = 0; l < kLanes; ++l) windows_[l] = window(l);
    spread_ = false;
    pack();
  }

  // All lanes share one window, and must be given equal parameters. `opening` is the memory at
  // its start for each scale, or null to look it up in the window's history.
  void load_spread(const Window& window, const Memory<double>* opening = nullptr) {
    for (int l = 0; l < kLanes; ++l) windows_[l] = piece(times_.data(), window, l, kLanes);
    windows_[0].begin = window.begin;
    spread_ = true;
    opening_ = opening;
    pack();
  }

  bool spread() const { return spread_; }
  Vec n_scored() const { return spread_ ? splat(sum(count_)) : count_; }

  // parameters has shape.size() entries; kOrder counts the derivatives wanted.
  template <int kOrder>
  void evaluate(const Vec* parameters, Derivatives<S>& out) const {
    scan<kOrder>(parameters, out);
    if (!spread_) return;
    out.value = splat(sum(out.value));
    for (int i = 0; kOrder >= 1 && i < shape_.size(); ++i) {
      out.gradient[i] = splat(sum(out.gradient[i]));
      for (int j = 0; kOrder >= 2 && j < shape_.size(); ++j) {
        out.hessian[i][j] = splat(sum(out.hessian[i][j]));
      }
    }
    if (steps_ > 4096) poll_interrupt();
  }

 private:
  static constexpr Index kInline = 40;

  // gaps_ holds each step's gap. With fixed decays w R follows, by step and scale, so that
  // no evaluation takes another exponential.
  void pack() {
    steps_ = 0;
    plain_history_ = !spread_;
    Index n_history = 0;
    for (const Window& w : windows_)
      steps_ = std::max(steps_, w.n_scored()), n_history += w.first - w.begin;
    count_ = lanes([&](int l) { return windows_[l].n_scored(); }), history_ = Vec{};
    if (n_history > 0) {
      history_ = lanes([&](int l) { return windows_[l].first - windows_[l].begin; });
      for (const Window& w : windows_)
        plain_history_ &= w.begin == w.first || times_[w.begin] == w.start;
    }
    const Vec start = lanes([&](int l) { return windows_[l].start; });
    const Vec end = lanes([&](int l) { return windows_[l].end; });
    const Index needed = steps_ * (S::kFreeDecay ? 1 : 1 + shape_.scales()) + kLanes;
    if (needed > capacity_) {
      capacity_ = needed;
      heap_.clear();
      heap_.resize(needed);
      gaps_ = heap_.data();
    }
    Vec previous = start, left = count_;
    for (Index step = 0; step < steps_; step += kLanes) {
      Vec tile[kLanes];
      for (int l = 0; l < kLanes; ++l) tile[l] = times_from(windows_[l].first + step);
      transpose(tile);
      for (int j = 0; j < kLanes; ++j, left -= 1.0) {
        const Vec time = left > 0.0 ? tile[j] : previous;
        gaps_[step + j] = time - std::exchange(previous, time);
      }
    }
    tail_ = end - previous;
    duration_ = end - start;
    if constexpr (!S::kFreeDecay) cache_recursion();
  }

  // A vector of consecutive times, which may run past the last.
  [[gnu::always_inline]] Vec times_from(Index n) const {
    const Index size = std::ssize(times_);
    if (n + 5 * kLanes < size) __builtin_prefetch(times_.data() + n + 5 * kLanes);
    if (n + kLanes <= size) [[likely]]
      return load(times_.data() + n);
    Vec padded{};
    for (int l = 0; n + l < size; ++l) padded[l] = times_[n + l];
    return padded;
  }

  void cache_recursion() {
    const int n = shape_.scales();
    for (int p = 0; p < n; ++p) {
      const Vec decay = splat(shape_.fixed_decay[p]);
      Memory<Vec> memory = opening(p, decay);
      const Vec opening_r = memory.r;
      Vec before = memory.r, left = count_;
      for (Index step = 0; step < steps_; ++step, left -= 1.0) {
        arrive<0>(memory, before, Fade(decay, gaps_[step]), gaps_[step], left > 0.0);
        gaps_[steps_ + step * n + p] = decay * before;
      }
      Fade(decay, tail_).apply<0>(memory);
      offspring_[p] = opening_r + count_ - memory.r;
    }
  }

  Memory<Vec> opening(int scale, Vec decay) const {
    return plain_history_ ? Memory<Vec>{history_, Vec{}, Vec{}} : look_up_opening(scale, decay);
  }

  [[gnu::noinline]] Memory<Vec> look_up_opening(int scale, Vec decay) const {
    Memory<Vec> result;
    Memory<double> lane;
    for (int l = 0; l < kLanes; ++l) {
      const Window& w = windows_[l];
      if (spread_ && l > 0) {
        const Window& before = windows_[l - 1];
        lane = carry_over(lane, w.start - before.start, decay[0],
                          look_back(times_.data(), before.first, before.stop, w.start, decay[0]));
      } else {
        lane = spread_ && opening_ ? opening_[scale]
                                   : look_back(times_.data(), w.begin, w.first, w.start, decay[l]);
      }
      result.r[l] = lane.r, result.r1[l] = lane.r1, result.r2[l] = lane.r2;
    }
    return result;
  }

  // `before` is R without the events of this instant, so that ties do not excite each other.
  template <int kOrder>
  [[gnu::always_inline]] static void arrive(Memory<Vec>& memory, Vec& before, Fade fade, Vec gap,
                                            Mask live) {
    fade.apply<kOrder>(memory);
    before = gap > 0.0 ? memory.r : before;
    memory.r += live ? splat(1) : Vec{};
  }

  template <int kOrder>
  [[gnu::always_inline]] void scan(const Vec* parameters, Derivatives<S>& out) const {
    constexpr bool kFree = S::kFreeDecay;
    const int n = shape_.scales(), size = shape_.size();
    const Vec mu = parameters[0], *a = parameters + 1, *w = parameters + 1 + n;
    Memory<Vec> first[S::kScaleRoom * kFree + !kFree], memory[S::kScaleRoom * kFree + !kFree];
    Vec before[S::kScaleRoom], bend[S::kScaleRoom], kernel[S::kScaleRoom];
    Vec slope[S::kRoom], total[S::kRoom], outer[S::kRoom][S::kRoom];
    for (int p = 0; kFree && p < n; ++p) {
      memory[p] = first[p] = opening(p, w[p]);
      before[p] = first[p].r;
      bend[p] = Vec{};
    }
    for (int i = 0; kOrder >= 1 && i < size; ++i) {
      total[i] = Vec{};
      for (int j = 0; kOrder >= 2 && j <= i; ++j) outer[i][j] = Vec{};
    }

    constexpr Index kBatch = 16;
    Fade fades[kBatch][S::kScaleRoom];
    LogSum logs;
    Vec left = count_;
    for (Index step = 0; step < steps_; ++step, left -= 1.0) {
      // The exponentials have a loop of their own, in which their long latencies overlap.
      if (kFree && step % kBatch == 0) {
        for (Index j = 0; j < std::min(kBatch, steps_ - step); ++j) {
          for (int p = 0; p < n; ++p) fades[j][p] = Fade(w[p], gaps_[step + j]);
        }
      }
      const Mask live = left > 0.0;
      Vec rate = mu;
      for (int p = 0; p < n; ++p) {
        if constexpr (kFree)
          arrive<kOrder>(memory[p], before[p], fades[step % kBatch][p], gaps_[step], live);
        kernel[p] = kFree ? w[p] * before[p] : gaps_[steps_ + step * n + p];
        rate += a[p] * kernel[p];
      }
      logs.add(live ? rate : splat(1));
      if constexpr (kOrder >= 1) {
        // The slopes in w lack their factor a until the end, which keeps them finite at a = 0.
        const Vec inverse = slope[0] = live ? 1.0 / rate : Vec{};
        for (int p = 0; p < n; ++p) {
          slope[1 + p] = kernel[p] * inverse;
          if constexpr (kFree) slope[1 + n + p] = (before[p] - memory[p].r1) * inverse;
          if constexpr (kFree && kOrder >= 2)
            bend[p] += (memory[p].r2 - 2.0 * memory[p].r1) * inverse;
        }
        for (int i = 0; i < size; ++i) {
          total[i] += slope[i];
          for (int j = 0; kOrder >= 2 && j <= i; ++j) outer[i][j] += slope[i] * slope[j];
        }
      }
    }

    Vec value = logs.total() - mu * duration_;
    if constexpr (kOrder >= 1) out.gradient[0] = total[0] - duration_;
    for (int p = 0; p < n; ++p) {
      if constexpr (kFree) Fade(w[p], tail_).apply<kOrder>(memory[p]);
      const Vec offspring = kFree ? first[p].r + count_ - memory[p].r : offspring_[p];
      value -= a[p] * offspring;
      if constexpr (kOrder >= 1) out.gradient[1 + p] = total[1 + p] - offspring;
      if constexpr (kFree && kOrder >= 1) {
        total[1 + n + p] -= (memory[p].r1 - first[p].r1) / w[p];
        out.gradient[1 + n + p] = a[p] * total[1 + n + p];
      }
    }
    out.value = value;
    if constexpr (kOrder >= 2) {
      const auto factor = [&](int i) { return kFree && i > n ? a[i - 1 - n] : splat(1); };
      for (int i = 0; i < size; ++i) {
        for (int j = 0; j <= i; ++j) {
          Vec entry = -outer[i][j] * factor(i) * factor(j);
          if (const int p = i - 1 - n; kFree && p >= 0) {
            if (j == 1 + p) entry += total[i];
            if (j == i) entry += a[p] * (bend[p] + (memory[p].r2 - first[p].r2) / w[p]) / w[p];
          }
          out.hessian[i][j] = out.hessian[j][i] = entry;
        }
      }
    }
  }

  S shape_;
  std::span<const double> times_;
  const Memory<double>* opening_ = nullptr;
  Window windows_[kLanes];
  bool spread_ = false, plain_history_ = true;
  Index steps_ = 0, capacity_ = kInline;
  Vec count_, history_, tail_, duration_, offspring_[S::kScaleRoom], inline_[kInline];
  Vec* gaps_ = inline_;
  Buffer<Vec> heap_;
};

}  // namespace cohawkes
