// A vector of doubles as wide as the instruction set, with the few functions the kernels need.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>

namespace cohawkes {

using Index = std::int64_t;

#if defined(__AVX512F__)
inline constexpr int kLanes = 8;
#elif defined(__AVX2__)
inline constexpr int kLanes = 4;
#else
inline constexpr int kLanes = 2;
#endif

using Vec = double __attribute__((vector_size(8 * kLanes)));
using Mask = decltype(Vec{} < Vec{});
using Bits = std::uint64_t __attribute__((vector_size(8 * kLanes)));

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kSmallest = std::numeric_limits<double>::min();
inline constexpr double kLog2 = 0.6931471805599453;
// exp(-x) is taken as 0 from here on, just before it would turn denormal.
inline constexpr double kUnderflow = 700.0;

inline Vec splat(double x) { return x - Vec{}; }
inline Vec min(Vec a, Vec b) { return a < b ? a : b; }
inline Vec max(Vec a, Vec b) { return a > b ? a : b; }
inline Vec abs(Vec a) { return max(a, -a); }

// The vector whose lane l is value(l).
template <class F>
[[gnu::always_inline]] inline Vec lanes(F value) {
  return [&]<int... l>(std::integer_sequence<int, l...>) __attribute__((always_inline)) {
    return Vec{static_cast<double>(value(l))...};
  }(std::make_integer_sequence<int, kLanes>{});
}

inline Vec load(const double* from) {
  Vec v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

inline void store(double* to, Vec v) { std::memcpy(to, &v, sizeof v); }

// Swaps rows[i][j] with rows[j][i], by swapping ever smaller blocks.
template <int kHalf = kLanes / 2>
[[gnu::always_inline]] inline void transpose(Vec (&rows)[kLanes]) {
#pragma GCC unroll 8
  for (int i = 0; i < kLanes; ++i) {
    if (i & kHalf) continue;
    const Vec a = rows[i], b = rows[i + kHalf];
    rows[i] = lanes([&](int l) { return l & kHalf ? b[l ^ kHalf] : a[l]; });
    rows[i + kHalf] = lanes([&](int l) { return l & kHalf ? b[l] : a[l ^ kHalf]; });
  }
  if constexpr (kHalf > 1) transpose<kHalf / 2>(rows);
}

inline double sum(Vec v) {
  double total = 0;
  for (int l = 0; l < kLanes; ++l) total += v[l];
  return total;
}

inline double largest(Vec v) {
  double result = v[0];
  for (int l = 1; l < kLanes; ++l) result = std::max(result, v[l]);
  return result;
}

inline bool any(Mask m) {
  Index found = 0;
  for (int l = 0; l < kLanes; ++l) found |= m[l];
  return found != 0;
}

inline Vec sqrt(Vec v) {
  return lanes([&](int l) { return std::sqrt(v[l]); });
}

// exp(x) to about 2 ulp, for x up to 700; 0 below -700. Eigen's takes twice as long, as it
// divides and guards both ends of the range.
[[gnu::always_inline]] inline Vec exp(Vec x) {
  constexpr double kRound = 0x1.8p52;
  const Vec bounded = max(x, splat(-kUnderflow));
  const Vec shifted = bounded * 1.4426950408889634 + kRound;
  const Vec power = shifted - kRound;
  const Vec r = (bounded - power * 0x1.62e42feep-1) - power * 0x1.a39ef35793c76p-33;
  const Vec r2 = r * r, r4 = r2 * r2;
  const Vec low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120));
  const Vec middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880));
  const Vec high = (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600);
  const Vec series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
  const Vec result =
      std::bit_cast<Vec>(std::bit_cast<Bits>(series) + (std::bit_cast<Bits>(shifted) << 52));
  return x > -kUnderflow ? result : Vec{};
}

// A sum of logarithms kept as a product, so that it costs one logarithm in all. A factor below
// the smallest normal double makes the sum -inf.
class LogSum {
 public:
  [[gnu::always_inline]] void add(Vec factor) {
    constexpr std::uint64_t kOne = std::uint64_t{1023} << 52;
    lowest_ = min(lowest_, factor);
    const Bits bits = std::bit_cast<Bits>(mantissa_ * factor);
    exponent_ += (bits >> 52) - 1023;
    mantissa_ = std::bit_cast<Vec>((bits & ((std::uint64_t{1} << 52) - 1)) | kOne);
  }

  [[gnu::always_inline]] Vec total() const {
    constexpr double kRound = 0x1.8p52;
    const Vec power = std::bit_cast<Vec>(exponent_ + std::bit_cast<std::uint64_t>(kRound)) - kRound;
    const Mask halve = mantissa_ > 1.4142135623730951;
    const Vec m = halve ? 0.5 * mantissa_ : mantissa_;
    // log m = 2 atanh s
    const Vec s = (m - 1.0) / (m + 1.0), s2 = s * s, s4 = s2 * s2, s8 = s4 * s4;
    const Vec low = (1.0 / 3 + s2 * (1.0 / 5)) + s4 * (1.0 / 7 + s2 * (1.0 / 9));
    const Vec high = (1.0 / 11 + s2 * (1.0 / 13)) + s4 * (1.0 / 15 + s2 * (1.0 / 17));
    const Vec series = s + s * s2 * (low + s8 * (high + s8 * (1.0 / 19)));
    const Vec result = (halve ? power + 1.0 : power) * kLog2 + 2.0 * series;
    return lowest_ >= kSmallest ? result : splat(-kInfinity);
  }

 private:
  Vec mantissa_ = splat(1), lowest_ = splat(1);
  Bits exponent_{};
};

[[gnu::always_inline]] inline Vec log(Vec x) {
  LogSum one;
  one.add(x);
  return one.total();
}

}  // namespace cohawkes
