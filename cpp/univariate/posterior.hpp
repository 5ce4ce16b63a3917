// Bayesian adaptation, for every sequence and identity. A subject's parameters are
//   theta = m + L z,   z ~ N(0, I).
// Newton's method finds the mode of z; fixed standard points e, placed by the curvature there
// (z = mode + U e), are then weighted by posterior over proposal. Along a decay the posterior can
// have further modes, so the last few points are placed by the prior instead (z = e), and the
// proposal is the mixture of the two.
#pragma once

#include "univariate/coordinates.hpp"
#include "univariate/schedule.hpp"

namespace cohawkes {

struct Priors {
  const double* mean;    // m, (K, D)
  const double* factor;  // L, (K, D, D), lower triangular
  Index n_identities;
  const double* points;  // e, (S, D); with none, the mode stands for the posterior
  Index n_points, n_prior_points;
};

// Null arrays are not wanted.
struct PosteriorResult {
  double* evidence;    // (K, N); without points, log L - |z|^2 / 2 at the mode
  double* first;       // (K, N, D): the mean of z
  double* second;      // (K, N, D, D): the mean of z z'
  double* log_weight;  // (N, K, S): the exponentials sum over S to that of the evidence
  double* particles;   // (N, K, S, 1 + 2 P): baseline, excitations, decays
};

template <class S>
class Posterior {
 public:
  static void run(const Coordinates<S>& map, const Sequences& data, const Schedule& schedule,
                  const Priors& priors, const PosteriorResult& out) {
    for_each_bundle(map.shape, data, schedule, priors.n_identities,
                    [&](const Bundle<S>& bundle, LaneIds ids, Index k) {
                      Posterior posterior(map, bundle, priors, k);
                      posterior.find_mode();
                      posterior.weigh_points(ids, data.size(), out);
                    });
  }

 private:
  using Vector = Vec[S::kRoom];
  using Matrix = Vec[S::kRoom][S::kRoom];

  Posterior(const Coordinates<S>& map, const Bundle<S>& bundle, const Priors& priors, Index k)
      : map_(map), bundle_(bundle), priors_(priors), k_(k) {}

  int size() const { return map_.shape.size(); }
  double factor(int i, int j) const { return priors_.factor[(k_ * size() + i) * size() + j]; }

  // Returns -|z|^2 / 2.
  Vec to_theta(const Vector& z, Vector& theta) const {
    Vec log_prior{};
    for (int i = 0; i < size(); ++i) {
      theta[i] = splat(priors_.mean[k_ * size() + i]);
      for (int j = 0; j <= i; ++j) theta[i] += factor(i, j) * z[j];
      log_prior -= 0.5 * z[i] * z[i];
    }
    return log_prior;
  }

  // root root' = I - L' H L, with the diagonal of root inverted. Pivots are kept positive and
  // away from 0, so that the step climbs and the proposal is not much wider than the prior.
  void factorise(Matrix& hessian, Matrix& root) const {
    for (int i = 0; i < size(); ++i) {
      for (int j = 0; j < size(); ++j) {
        Vec entry{};
        for (int m = j; m < size(); ++m) entry += hessian[i][m] * factor(m, j);
        hessian[i][j] = entry;
      }
    }
    for (int i = 0; i < size(); ++i) {
      for (int j = 0; j <= i; ++j) {
        Vec entry = splat(i == j);
        for (int m = i; m < size(); ++m) entry -= factor(m, i) * hessian[m][j];
        for (int m = 0; m < j; ++m) entry -= root[i][m] * root[j][m];
        root[i][j] = i == j ? 1.0 / sqrt(max(abs(entry), splat(0.5))) : entry * root[j][j];
      }
    }
  }

  // x <- root'^-1 x
  void solve_upper(const Matrix& root, Vector& x) const {
    for (int i = size() - 1; i >= 0; --i) {
      for (int m = i + 1; m < size(); ++m) x[i] -= root[m][i] * x[m];
      x[i] *= root[i][i];
    }
  }

  // Each lane stops by itself, so that its result does not depend on its neighbours.
  void find_mode() {
    constexpr double kLongestStep = 2;
    const double tolerance = priors_.n_points ? 1e-2 : 1e-9;
    const int max_iterations = priors_.n_points ? 40 : 200;
    Vector z, theta, step, trial_step;
    Matrix root;
    Derivatives<S> found;
    Mask active = Vec{} == Vec{};
    Vec length{}, remaining{};
    peak_ = splat(-kInfinity);
    for (int i = 0; i < size(); ++i) {
      mode_[i] = step[i] = Vec{};
      for (int j = 0; j <= i; ++j) root_[i][j] = splat(i == j);
    }
    for (int iteration = 0; iteration < max_iterations && any(active); ++iteration) {
      for (int i = 0; i < size(); ++i) z[i] = mode_[i] + length * step[i];
      const Vec log_prior = to_theta(z, theta);
      map_.template evaluate<2>(bundle_, theta, found);
      factorise(found.hessian, root);
      Vec decrement{}, longest{};
      for (int i = 0; i < size(); ++i) {
        Vec entry = -z[i];
        for (int m = i; m < size(); ++m) entry += factor(m, i) * found.gradient[m];
        for (int m = 0; m < i; ++m) entry -= root[i][m] * trial_step[m];
        trial_step[i] = entry * root[i][i];
        decrement += trial_step[i] * trial_step[i];
      }
      solve_upper(root, trial_step);
      for (int i = 0; i < size(); ++i) {
        Vec move{};
        for (int j = 0; j <= i; ++j) move += factor(i, j) * trial_step[j];
        longest = max(longest, abs(move));
      }
      const Mask better = active & (found.value + log_prior > peak_) & (decrement < kInfinity);
      peak_ = better ? found.value + log_prior : peak_;
      remaining = better ? decrement : remaining;
      length = better ? kLongestStep / max(longest, splat(kLongestStep)) : 0.25 * length;
      for (int i = 0; i < size(); ++i) {
        mode_[i] = better ? z[i] : mode_[i];
        step[i] = better ? trial_step[i] : step[i];
        for (int j = 0; j <= i; ++j) root_[i][j] = better ? root[i][j] : root_[i][j];
      }
      active &= better ? remaining > tolerance : remaining * length > tolerance;
    }
    // The last step is too small to need checking, and makes the mode smooth in the prior.
    for (int i = 0; i < size(); ++i) mode_[i] += remaining <= tolerance ? step[i] : Vec{};
  }

  // Sets z and the natural parameters of point s; returns the log of proposal over prior there.
  [[gnu::always_inline]] Vec place_point(Index s, Vector& z, Vector& natural) const {
    for (int i = 0; i < size(); ++i)
      z[i] = splat(priors_.n_points ? priors_.points[s * size() + i] : 0);
    if (s < priors_.n_points - priors_.n_prior_points || !priors_.n_points) {
      solve_upper(root_, z);
      for (int i = 0; i < size(); ++i) z[i] += mode_[i];
    }
    Vector theta;
    Vec log_ratio = -to_theta(z, theta) - log_width_;
    map_.to_natural(theta, natural);
    for (int i = 0; i < size(); ++i) {
      Vec e = diagonal_[i] * (z[i] - mode_[i]);
      for (int m = i + 1; m < size(); ++m) e += root_[m][i] * (z[m] - mode_[m]);
      log_ratio -= 0.5 * e * e;
    }
    return log_ratio;
  }

  // Sums of weight, weight z and weight z z', with weights relative to exp(top).
  struct Moments {
    Vec top, total{};
    Vector first;
    Matrix second;
  };

  // Each stage runs over a batch of points, so that their long chains of arithmetic overlap.
  void weigh_points(LaneIds ids, Index n_sequences, const PosteriorResult& out) {
    constexpr Index kBatch = 16;
    const Index n_points = std::max<Index>(priors_.n_points, 1);
    const double log_scale = -std::log(double(n_points));
    const double prior_share = double(priors_.n_prior_points) / double(n_points);
    LogSum determinant;
    for (int i = 0; i < size(); ++i) {
      if (priors_.n_points) determinant.add(root_[i][i]);
      diagonal_[i] = 1.0 / root_[i][i];
    }
    log_width_ = determinant.total();
    Moments sums;
    sums.top = splat(-1e300);
    for (int i = 0; i < size(); ++i) {
      sums.first[i] = Vec{};
      for (int j = 0; j <= i; ++j) sums.second[i][j] = Vec{};
    }

    Vector z[kBatch], natural[kBatch];
    Vec log_weight[kBatch], blend[kBatch];  // a weight is exp(log_weight) / blend
    Derivatives<S> found;
    for (Index from = 0; from < n_points; from += kBatch) {
      const Index count = std::min(kBatch, n_points - from);
      for (Index s = 0; s < count; ++s) log_weight[s] = place_point(from + s, z[s], natural[s]);
      for (Index s = 0; s < count; ++s) {
        const Mask near_mode = (log_weight[s] > 0.0) | (splat(prior_share) == 0.0);
        const Vec smaller = prior_share > 0 ? exp(-abs(log_weight[s])) : Vec{};
        blend[s] = near_mode ? 1 - prior_share + prior_share * smaller
                             : prior_share + (1 - prior_share) * smaller + 1e-290;
        log_weight[s] = near_mode ? -log_weight[s] : Vec{};
      }
      Vec top = sums.top;
      for (Index s = 0; s < count; ++s) {
        bundle_.template evaluate<0>(natural[s], found);
        top = max(top, log_weight[s] += found.value);
      }
      rescale(sums, top);
      for (Index s = 0; s < count; ++s) {
        const Vec weight = exp(log_weight[s] - top) / blend[s];
        sums.total += weight;
        for (int i = 0; i < size(); ++i) {
          sums.first[i] += weight * z[s][i];
          for (int j = 0; j <= i; ++j) sums.second[i][j] += weight * z[s][i] * z[s][j];
        }
      }
      for (Index s = 0; out.particles && s < count; ++s) {
        write_particle(ids, from + s, n_points, log_weight[s] - log(blend[s]) + log_scale,
                       natural[s], out);
      }
    }

    if (!out.evidence) return;
    const Index row = k_ * n_sequences, square = size() * size();
    const Vec inverse = 1.0 / max(sums.total, splat(kSmallest));
    ids.scatter(sums.top + log(sums.total) + log_scale, out.evidence + row);
    for (int i = 0; i < size(); ++i) {
      ids.scatter(sums.first[i] * inverse, out.first + row * size() + i, size());
      for (int j = 0; j < size(); ++j) {
        ids.scatter(sums.second[std::max(i, j)][std::min(i, j)] * inverse,
                    out.second + row * square + i * size() + j, square);
      }
    }
  }

  void rescale(Moments& sums, Vec top) const {
    const Vec scale = exp(std::exchange(sums.top, top) - top);
    sums.total *= scale;
    for (int i = 0; i < size(); ++i) {
      sums.first[i] *= scale;
      for (int j = 0; j <= i; ++j) sums.second[i][j] *= scale;
    }
  }

  void write_particle(LaneIds ids, Index s, Index n_points, Vec log_weight, const Vector& natural,
                      const PosteriorResult& out) const {
    const Index at = k_ * n_points + s, stride = priors_.n_identities * n_points;
    const int width = 1 + 2 * map_.shape.scales();
    ids.scatter(log_weight, out.log_weight + at, stride);
    for (int i = 0; i < width; ++i) {
      const Vec value = i < size() ? natural[i] : splat(map_.shape.fixed_decay[i - size()]);
      ids.scatter(value, out.particles + at * width + i, stride * width);
    }
  }

  const Coordinates<S>& map_;
  const Bundle<S>& bundle_;
  const Priors& priors_;
  Index k_;
  Vec peak_, log_width_;
  Vector mode_, diagonal_;
  Matrix root_;
};

}  // namespace cohawkes
