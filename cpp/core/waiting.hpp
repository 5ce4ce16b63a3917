#pragma once

#include "core/error.hpp"
#include "core/simd.hpp"

namespace cohawkes {

// When look(wait).hazard, whose slope is look(wait).rate, reaches the target; or infinity. It must
// be concave, so that Newton's method rises to the answer from below.
template <class Look>
double waiting_time(Look look, double target) {
  double wait = kSmallest;
  for (int iteration = 0; iteration < 500; ++iteration) {
    const auto outlook = look(wait);
    if (target - outlook.hazard <= 1e-11 * target) return wait;
    wait += (target - outlook.hazard) / outlook.rate;
    if (!(wait < kLargest)) break;
  }
  return kInfinity;
}

}  // namespace cohawkes
