#pragma once

#include "core/simd.hpp"

namespace cohawkes {

// SplitMix64. Each (seed, stream) has its own numbers, whichever thread draws them.
class Random {
 public:
  Random(std::uint64_t seed, std::uint64_t stream) : state_(mix(mix(seed) + kStride * stream)) {}

  // In (0, 1).
  double uniform() { return to_unit(mix(state_ += kStride)); }

  // With mean 1.
  [[gnu::always_inline]] double exponential() {
    if (used_ == kPool) refill();
    return pool_[used_++];
  }

  // With mean 1 and this variance, by the method of Marsaglia and Tsang.
  double gamma(double variance) {
    if (variance < 1e-9) return 1;
    const double d = 1 / variance + (variance > 1) - 1.0 / 3, c = 1 / std::sqrt(9 * d);
    const double scale = d * variance * (variance > 1 ? std::exp(-exponential() * variance) : 1);
    while (true) {
      const double x = normal(), root = 1 + c * x, cube = root * root * root, slack = exponential();
      if (root <= 0) continue;
      const double squeeze = 0.0331 * x * x * x * x;
      if (slack * (1 - squeeze) > squeeze || -slack < x * x / 2 + d * (1 - cube + std::log(cube)))
        return scale * cube;
    }
  }

 private:
  double normal() {
    while (true) {
      const double x = exponential();
      if (2 * exponential() > (x - 1) * (x - 1)) return std::copysign(x, uniform() - 0.5);
    }
  }

  static constexpr std::uint64_t kStride = 0x9e3779b97f4a7c15;
  static constexpr int kPool = 32;

  template <class T>
  static T mix(T z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  template <class Real = double, class T>
  static Real to_unit(T bits) {
    return std::bit_cast<Real>((bits >> 12) | (std::uint64_t{1023} << 52)) - (1.0 - 0x1p-53);
  }

  void refill() {
    Bits states;
    for (int l = 0; l < kLanes; ++l) states[l] = state_ + kStride * (l + 1);
    for (int j = 0; j < kPool; j += kLanes, states += kStride * kLanes) {
      store(pool_ + j, -log(to_unit<Vec>(mix(states))));
    }
    state_ += kStride * kPool;
    used_ = 0;
  }

  std::uint64_t state_;
  int used_ = kPool;
  double pool_[kPool];
};

}  // namespace cohawkes
