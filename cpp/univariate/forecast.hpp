// What follows a filter's present: expected counts, waiting times and simulated paths.
#pragma once

#include "core/paths.hpp"
#include "core/random.hpp"
#include "core/waiting.hpp"
#include "univariate/filter.hpp"

namespace cohawkes {

// The pending offspring m and the count N follow a linear equation,
//   lambda = mu + sum_p w_p m_p,   m_p' = a_p lambda - w_p m_p,   N' = lambda,
// solved by scaling and squaring exp(A h) - I. Rows stand for (m, N), columns for (m, 1).
inline double expected_count(Filter& filter, double horizon) {
  using Matrix = Vec[kMaxScales + 1][kMaxScales + 1];
  Vec total{};
  for (Index b = 0; b < filter.n_blocks(); ++b) {
    const auto scales = filter.scales(b);
    const int n = static_cast<int>(scales.size());
    Vec fastest{}, growth = splat(1);
    for (const auto& scale : scales)
      fastest = max(fastest, scale.decay), growth += scale.excitation;
    int squarings = 0;
    for (int l = 0; l < kLanes; ++l) {
      squarings = std::max(squarings, std::ilogb(1 + horizon * fastest[l] * growth[l]) + 5);
    }
    const double step = std::ldexp(horizon, -squarings);
    Matrix generator, buffers[2];
    Matrix *e = &buffers[0], *next = &buffers[1];
    for (int i = 0; i <= n; ++i) {
      for (int j = 0; j <= n; ++j) {
        const Vec source = step * (j < n ? scales[j].decay : filter.baseline(b));
        generator[i][j] = i < n ? (scales[i].excitation - double(i == j)) * source : source;
        (*e)[i][j] = Vec{};
      }
    }
    // e <- scale (own * left + left e)
    const auto multiply = [&](const Matrix& left, double own, double scale) {
      for (int i = 0; i <= n; ++i) {
        for (int j = 0; j <= n; ++j) {
          Vec entry = own * left[i][j];
          for (int m = 0; m < n; ++m) entry += left[i][m] * (*e)[m][j];
          (*next)[i][j] = scale * entry;
        }
      }
      std::swap(e, next);
    };
    for (int term = 8; term >= 1; --term) multiply(generator, 1, 1.0 / term);
    for (int s = 0; s < squarings; ++s) multiply(*e, 2, 1);
    Vec count = (*e)[n][n];
    for (int p = 0; p < n; ++p) count += (*e)[n][p] * filter.pending(scales[p]);
    count = count < kInfinity ? count : splat(kInfinity);  // overflow can leave NaN
    total += filter.weight(b) > 0.0 ? filter.weight(b) * count : Vec{};
  }
  return sum(total);
}

// Exact simulation by generations: immigrants and the past's offspring first, then each event's
// children. A unit Poisson process laid along the events' excitations deals out the children.
class Simulator {
 public:
  Simulator(Filter& filter, Index max_events) : filter_(filter), max_events_(max_events) {}

  // Chooses the particle at this point of the cumulative weights.
  void choose(double share) {
    if (weights_.empty()) {
      double total = 0;
      for (Index b = 0; b < filter_.n_blocks(); ++b) {
        const Vec weight = filter_.weight(b);
        for (int l = 0; l < kLanes; ++l) weights_.push_back(total += weight[l]);
      }
    }
    const Index s = std::lower_bound(weights_.begin(), weights_.end(), share * weights_.back()) -
                    weights_.begin();
    baseline_ = filter_.baseline(s / kLanes)[s % kLanes];
    n_ = 0;
    double total = 0;
    for (const auto& scale : filter_.scales(s / kLanes)) {
      mean_delay_[n_] = 1 / scale.decay[s % kLanes];
      pending_[n_] = filter_.pending(scale)[s % kLanes];
      cumulative_[n_++] = total += scale.excitation[s % kLanes];
    }
  }

  // Call once the filter has moved to another sequence.
  void forget_weights() { weights_.clear(); }

  // Unsorted waits in (0, horizon].
  std::span<const double> draw(Random& random, double horizon) {
    Births<double> births(buffer_, max_events_);
    const double spacing = 1 / baseline_;
    for (double t = random.exponential() * spacing; t <= horizon;
         t += random.exponential() * spacing) {
      births.add(t, true);
    }
    for (int p = 0; p < n_; ++p) {
      for (double x = random.exponential(); x < pending_[p]; x += random.exponential()) {
        const double t = random.exponential() * mean_delay_[p];
        births.add(t, t <= horizon);
      }
    }
    const double excitation = cumulative_[n_ - 1], stride = 1 / excitation;
    for (double x = random.exponential() * stride; x < double(births.size());
         x += random.exponential() * stride) {
      const Index parent = Index(x);
      int p = 0;
      for (int q = 0; q + 1 < n_; ++q) p += (x - double(parent)) * excitation >= cumulative_[q];
      const double t = births[parent] + random.exponential() * mean_delay_[p];
      births.add(t, t <= horizon);
    }
    return births.all();
  }

 private:
  Filter& filter_;
  Index max_events_;
  int n_ = 0;
  double baseline_ = 0, cumulative_[kMaxScales], mean_delay_[kMaxScales], pending_[kMaxScales];
  std::vector<double> weights_;
  Buffer<double> buffer_;
};

}  // namespace cohawkes
