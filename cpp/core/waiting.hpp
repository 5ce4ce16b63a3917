#pragma once

#include "core/error.hpp"
#include "core/simd.hpp"

namespace cohawkes {

// When look(wait).hazard, whose slope is look(wait).rate, reaches the target; or infinity.
// Newton's method, kept between the waits known to be too short and too long.
template <class Look>
double waiting_time(Look look, double target) {
  double wait = kSmallest, low = 0, high = kInfinity;
  for (int iteration = 0; iteration < 500 && wait < kLargest; ++iteration) {
    const auto outlook = look(wait);
    const double miss = target - outlook.hazard, next = wait + miss / outlook.rate;
    (miss > 0 ? low : high) = wait;
    if (std::abs(miss) <= 1e-11 * target || high - low <= 1e-12 * low + kSmallest) return wait;
    wait = next > low && next < high ? next
           : high < 4 * low          ? (low + high) / 2
                                     : std::max(high / 4, std::sqrt(low) * std::sqrt(high));
  }
  return wait < kLargest && high < kInfinity ? wait : kInfinity;
}

}  // namespace cohawkes
