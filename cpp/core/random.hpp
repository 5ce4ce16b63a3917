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

 private:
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
