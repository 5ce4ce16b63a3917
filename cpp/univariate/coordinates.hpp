// The log-likelihood in the unit-free coordinates that adaptation works in:
//   theta = (log mu, log a_1..a_P [, log w_1..w_P]).
// With `stable`, a_p = exp(theta_p) / (1 + sum_q exp(theta_q)) instead, which keeps the total
// excitation below 1 for every theta.
#pragma once

#include "univariate/bundle.hpp"

namespace cohawkes {

template <class S>
struct Coordinates {
  S shape;
  bool stable;

  [[gnu::always_inline]] void to_natural(const Vec* theta, Vec* natural) const {
    constexpr double kLargestLog = 230;
    for (int i = 0; i < shape.size(); ++i) {
      natural[i] = exp(min(max(theta[i], splat(-kLargestLog)), splat(kLargestLog)));
    }
    if (!stable) return;
    Vec total = splat(1);
    for (int p = 1; p <= shape.scales(); ++p) total += natural[p];
    const Vec inverse = 1.0 / total;
    for (int p = 1; p <= shape.scales(); ++p) natural[p] *= inverse;
  }

  template <int kOrder>
  void evaluate(const Bundle<S>& bundle, const Vec* theta, Derivatives<S>& out) const {
    const int size = shape.size();
    Vec natural[S::kRoom];
    to_natural(theta, natural);
    bundle.template evaluate<kOrder>(natural, out);
    for (int i = 0; kOrder >= 1 && i < size; ++i) {
      out.gradient[i] *= natural[i];
      for (int j = 0; kOrder >= 2 && j < size; ++j) {
        out.hessian[i][j] = out.hessian[i][j] * natural[i] * natural[j];
      }
      if constexpr (kOrder >= 2) out.hessian[i][i] += out.gradient[i];
    }
    if (kOrder >= 1 && stable) chain_stable<kOrder>(natural, out);
  }

 private:
  // From log a to theta: d log a_p / d theta_q = [p = q] - a_q.
  template <int kOrder>
  void chain_stable(const Vec* natural, Derivatives<S>& out) const {
    const int n = shape.scales(), size = shape.size();
    const auto pull_back = [&](auto entry) {
      Vec total{};
      for (int p = 1; p <= n; ++p) total += entry(p);
      for (int p = 1; p <= n; ++p) entry(p) -= natural[p] * total;
      return total;
    };
    const Vec total = pull_back([&](int p) -> Vec& { return out.gradient[p]; });
    if constexpr (kOrder >= 2) {
      for (int i = 0; i < size; ++i) pull_back([&](int p) -> Vec& { return out.hessian[i][p]; });
      for (int i = 0; i < size; ++i) pull_back([&](int p) -> Vec& { return out.hessian[p][i]; });
      for (int p = 1; p <= n; ++p) {
        out.hessian[p][p] -= total * natural[p];
        for (int q = 1; q <= n; ++q) out.hessian[p][q] += total * natural[p] * natural[q];
      }
    }
  }
};

}  // namespace cohawkes
