// Adaptation by gradient steps, for every sequence and identity. With Q = log L + nu sum(theta),
//   step:  theta <- theta + s / sqrt(1 + s^2),   s = eta / (1 + eta n) grad Q(theta).
// The bound keeps a step below 1 in each coordinate. The curvature of Q grows with the n scored
// events, so without the divisor a step that suits short sequences would overshoot on long ones.
#pragma once

#include "univariate/coordinates.hpp"
#include "univariate/schedule.hpp"

namespace cohawkes {

enum class MetaRule { kMaml, kFomaml, kReptile };

inline constexpr int kMaxMetaSteps = 32;

struct MetaOptions {
  MetaRule rule;
  int steps;
  double eta, nu;
};

// Shapes (K, N), (K, N, D), (K, N, D) and (K, N, D, D).
struct MetaResult {
  double* value;      // Q at the adapted parameters
  double* adapted;    // those parameters
  double* direction;  // the rule's update of the identity
  double* curvature;  // minus the direction's slope in the identity, to first order in eta
};

template <class S>
class MetaAdapter {
 public:
  MetaAdapter(const S& shape, const MetaOptions& options) : map_{shape, false}, options_(options) {}

  // identities has shape (K, D).
  void run(const Sequences& data, const Schedule& schedule, const double* identities,
           Index n_identities, const MetaResult& out) const {
    const Index size = map_.shape.size();
    for_each_bundle(map_.shape, data, schedule, n_identities,
                    [&](const Bundle<S>& bundle, LaneIds ids, Index k) {
                      const Index row = k * data.size();
                      adapt(bundle, ids, identities + k * size,
                            {out.value + row, out.adapted + row * size, out.direction + row * size,
                             out.curvature + row * size * size});
                    });
  }

 private:
  template <int kOrder>
  void objective(const Bundle<S>& bundle, const Vec* theta, Derivatives<S>& q) const {
    map_.template evaluate<kOrder>(bundle, theta, q);
    for (int i = 0; i < map_.shape.size(); ++i) {
      q.value += options_.nu * theta[i];
      q.gradient[i] += options_.nu;
    }
  }

  void adapt(const Bundle<S>& bundle, LaneIds ids, const double* identity,
             const MetaResult& out) const {
    const int size = map_.shape.size(), steps = options_.steps;
    const Vec eta = options_.eta / (1.0 + options_.eta * bundle.n_scored());
    const auto shrink = [](Vec s) { return 1.0 / sqrt(1.0 + min(s * s, splat(1e300))); };
    Vec path[kMaxMetaSteps + 1][S::kRoom], direction[S::kRoom];
    Derivatives<S> q;
    for (int i = 0; i < size; ++i) path[0][i] = splat(identity[i]);
    for (int step = 0; step < steps; ++step) {
      objective<1>(bundle, path[step], q);
      for (int i = 0; i < size; ++i) {
        const Vec s = eta * q.gradient[i];
        path[step + 1][i] = path[step][i] + s * shrink(s);
      }
    }

    const bool reptile = options_.rule == MetaRule::kReptile;
    const Vec scale = reptile ? eta * double(steps) : splat(1);
    objective<2>(bundle, path[steps], q);
    ids.scatter(q.value, out.value);
    for (int i = 0; i < size; ++i) {
      ids.scatter(path[steps][i], out.adapted + i, size);
      direction[i] = reptile ? path[steps][i] - path[0][i] : q.gradient[i];
      for (int j = 0; j < size; ++j) {
        ids.scatter(-scale * q.hessian[i][j], out.curvature + i * size + j, size * size);
      }
    }

    for (int step = steps - 1; options_.rule == MetaRule::kMaml && step >= 0; --step) {
      objective<2>(bundle, path[step], q);
      Vec through_bound[S::kRoom];
      for (int i = 0; i < size; ++i) {
        const Vec factor = shrink(eta * q.gradient[i]);
        through_bound[i] = eta * factor * factor * factor * direction[i];
      }
      for (int i = 0; i < size; ++i) {
        for (int j = 0; j < size; ++j) direction[i] += q.hessian[i][j] * through_bound[j];
      }
    }
    for (int i = 0; i < size; ++i) ids.scatter(direction[i], out.direction + i, size);
  }

  Coordinates<S> map_;
  MetaOptions options_;
};

}  // namespace cohawkes
