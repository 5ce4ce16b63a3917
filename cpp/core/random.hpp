#pragma once

#include <algorithm>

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
    if (used_ == filled_) refill();
    return pool_[used_++];
  }

  // Up to 40 at once; `to` needs room for whole vectors. Which numbers are used up does not depend
  // on the vectors' width.
  void exponentials(double* to, Index count) {
    if (used_ + count > filled_) refill();
    for (Index j = 0; j < count; j += kLanes) store(to + j, load(pool_ + used_ + j));
    used_ += int(count);
  }

  // With mean 1 and this variance.
  double gamma(double variance) {
    double drawn[kLanes] = {};
    gammas(variance, 1, drawn);
    return drawn[0];
  }

  // By the method of Marsaglia and Tsang; `to` needs room for whole vectors.
  [[gnu::always_inline]] void gammas(double variance, Index count, double* to) {
    if (variance < 1e-9) return void(std::fill_n(to, count, 1.0));
    const double d = 1 / variance + (variance > 1) - 1.0 / 3, c = 1 / std::sqrt(9 * d);
    for (Index j = 0; j < count;) {
      const double x = normal(), root = 1 + c * x, cube = root * root * root, slack = exponential();
      if (root <= 0) continue;
      const double squeeze = 0.0331 * x * x * x * x;
      if (slack * (1 - squeeze) > squeeze || -slack < x * x / 2 + d * (1 - cube + std::log(cube)))
        to[j++] = d * variance * cube;
    }
    for (Index j = 0; variance > 1 && j < count; j += 8) {
      double drawn[8];
      exponentials(drawn, std::min<Index>(8, count - j));
      for (Index l = 0; l < 8 && j + l < count; l += kLanes)
        store(to + j + l, load(to + j + l) * exp(-variance * load(drawn + l)));
    }
  }

 private:
  // By rejection from exponentials, a batch at a time so that no branch is mispredicted.
  [[gnu::always_inline]] double normal() {
    while (n_normals_ == 0) {
      double sizes[kNormals], slacks[kNormals];
      exponentials(sizes, kNormals), exponentials(slacks, kNormals);
      std::uint64_t signs = mix(state_ += kStride);
      for (int j = 0; j < kNormals; ++j, signs >>= 1) {
        normals_[n_normals_] = sizes[j] * (double(signs & 1) * 2 - 1);
        n_normals_ += 2 * slacks[j] > (sizes[j] - 1) * (sizes[j] - 1);
      }
    }
    return normals_[--n_normals_];
  }

  static constexpr std::uint64_t kStride = 0x9e3779b97f4a7c15;
  static constexpr int kPool = 160, kNormals = 16;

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
    // Long batches hide the logarithm's latency, but most streams need few numbers.
    filled_ = std::min(filled_ + 40, kPool);
    for (int j = 0; j < filled_; j += kLanes, states += kStride * kLanes)
      store(pool_ + j, to_unit<Vec>(mix(states)));
    for (int j = 0; j < filled_; j += kLanes) store(pool_ + j, -log(load(pool_ + j)));
    store(pool_ + filled_, Vec{});
    state_ += kStride * filled_;
    used_ = 0;
  }

  std::uint64_t state_;
  int used_ = 0, filled_ = 0, n_normals_ = 0;
  double pool_[kPool + kLanes], normals_[kNormals];
};

}  // namespace cohawkes
