// The value and gradient of bundle.hpp for one sequence of a few events and one time scale. Here
// the lanes hold consecutive gaps, as a bundle with one busy lane would cost more than the call.
#pragma once

#include "univariate/recursion.hpp"

namespace cohawkes {

inline constexpr Index kTinyWindow = 63;

inline bool is_tiny(const double* times, const Window& w, double baseline) {
  const bool plain_history = w.begin == w.first || times[w.begin] == w.start;
  return w.n_scored() <= kTinyWindow && plain_history && baseline >= 1 / kLargest;
}

// out is the value, then the gradient if kOrder is 1.
template <int kOrder>
void evaluate_tiny(const double* times, const Window& window, double mu, double a, double w,
                   double* out) {
  const Index n = window.n_scored();
  const auto time = [&](Index j) { return j < n ? times[window.first + j] : window.end; };
  Vec x[kTinyWindow / kLanes + 1], fade[kTinyWindow / kLanes + 1];
  for (Index b = 0; b <= n / kLanes; ++b) {
    const Index j = b * kLanes;
    const Vec gap =
        lanes([&](int l) { return time(j + l) - (j + l ? time(j + l - 1) : window.start); });
    x[b] = min(w * gap, splat(kUnderflow));
    fade[b] = exp(-x[b]);
  }
  const auto at = [](const Vec* values, std::size_t j) { return values[j / kLanes][j % kLanes]; };
  const double history = double(window.first - window.begin);
  Memory<double> memory{history};
  double before = history, product = 1, logs = 0, slopes[3] = {};
  for (Index j = 0; j < n; ++j) {
    memory.pass<kOrder>(at(x, j), at(fade, j));
    if (at(x, j) > 0) before = memory.r;
    memory.r += 1;
    const double rate = mu + a * w * before;
    product *= rate;
    if (!(product > 1 / kLargest && product < kLargest))
      logs += std::log(std::exchange(product, 1));
    if constexpr (kOrder == 1) {
      const double inverse = 1 / rate;
      slopes[0] += inverse, slopes[1] += before * inverse,
          slopes[2] += (before - memory.r1) * inverse;
    }
  }
  memory.pass<kOrder>(at(x, n), at(fade, n));
  const double duration = window.end - window.start, offspring = history + double(n) - memory.r;
  out[0] = logs + std::log(product) - mu * duration - a * offspring;
  if constexpr (kOrder == 1) {
    out[1] = slopes[0] - duration;
    out[2] = w * slopes[1] - offspring;
    out[3] = a * (slopes[2] - memory.r1 / w);
  }
}

}  // namespace cohawkes
