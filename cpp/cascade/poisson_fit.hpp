// Maximises  sum_n weight_n log(offset_n + X_n . x) - cost . x - sum_j ridge_j x_j^2 / 2,  x >= 0.
// Newton steps on a working set: the coordinates in use, and those whose slope most wants them in.
#pragma once

// GCC 12 warns about its own AVX-512 headers (its bug 105593).
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <Eigen/Cholesky>
#include <Eigen/Core>
#pragma GCC diagnostic pop

#include <numeric>
#include <span>

#include "core/parallel.hpp"

namespace cohawkes {

class PoissonFit {
 public:
  using Rows = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Vector = Eigen::VectorXd;
  using Column = Eigen::Ref<const Vector>;

  using Set = std::span<const Index>;  // Eigen would copy a vector into every expression

  struct Result {
    double gain;  // what one more step is expected to bring; infinite if an event is impossible
    Index iterations;
  };

  // A coordinate whose cost is infinite stays at 0.
  PoissonFit(Eigen::Ref<const Rows> rows, Column weight, Column offset, Column cost, Column ridge)
      : rows_(rows), weight_(weight), offset_(offset), cost_(cost), ridge_(ridge) {}

  // Improves x in place; from x = 0 it finds its own start.
  Result solve(Vector& x, double tolerance, Index max_iter) {
    x = cost_.array().isFinite().select(x, 0);
    if (x.isZero(0)) start(x);
    if (!make_feasible(x)) return {kInfinity, 0};
    for (Index iteration = 0;; ++iteration) {
      const Vector slope = pull() - cost_ - ridge_.cwiseProduct(x);
      const std::vector<Index> members = working_set(x, slope);
      const Set set(members);
      const Eigen::MatrixXd hessian = curvature(set);
      const Vector step = bounded_newton_step(hessian, slope(set), x(set));
      const double rise = step.dot(slope(set)), gain = rise - 0.5 * step.dot(hessian * step);
      const bool stop = !(gain > tolerance) || iteration >= max_iter;
      if (!line_search(x, set, step, rise) || stop) return {std::max(gain, 0.0), iteration};
      poll_interrupt();
    }
  }

 private:
  Vector pull() const { return rows_.transpose() * weight_.cwiseQuotient(rate_); }

  // A few EM steps over the promising coordinates: they find the right magnitudes far sooner than
  // Newton's method, which at best doubles a rate in each step.
  void start(Vector& x) {
    const double total = weight_.sum();
    x[0] = total / cost_[0];
    if (!make_feasible(x)) return;
    const std::vector<Index> set = working_set(x, pull() - cost_);
    x *= 0.5;
    for (const Index j : set) x[j] += 0.5 * total / double(set.size()) / cost_[j];
    for (int step = 0; step < 3; ++step) {
      rate_ = offset_ + rows_ * x;
      x = x.cwiseProduct(pull()).cwiseQuotient(cost_ + ridge_.cwiseProduct(x));
    }
  }

  // An event with next to no rate gets some from the coordinate that explains it most cheaply.
  bool make_feasible(Vector& x) {
    rate_ = offset_ + rows_ * x;
    bool changed = false;
    for (Index n = 0; n < rate_.size(); ++n) {
      if (rate_[n] > 1e-100) continue;
      Index j = 0;
      if (!(rows_.row(n).transpose().cwiseQuotient(cost_).maxCoeff(&j) > 1e-100)) return false;
      x[j] += weight_[n] / cost_[j];
      changed = true;
    }
    if (changed) rate_ = offset_ + rows_ * x;
    return true;
  }

  std::vector<Index> working_set(const Vector& x, const Vector& slope) const {
    std::vector<Index> set, entering;
    for (Index j = 0; j < x.size(); ++j) {
      if (x[j] > 0 || slope[j] > 0) (x[j] > 0 ? set : entering).push_back(j);
    }
    // A solution uses fewer coordinates than there are events, and usually far fewer.
    const Index room = std::min(std::ssize(entering), std::clamp<Index>(rows_.rows() / 8, 8, 128));
    std::partial_sort(entering.begin(), entering.begin() + room, entering.end(),
                      [&](Index i, Index j) { return slope[i] / cost_[i] > slope[j] / cost_[j]; });
    set.insert(set.end(), entering.begin(), entering.begin() + room);
    std::sort(set.begin(), set.end());
    return set;
  }

  Eigen::MatrixXd curvature(Set set) const {
    constexpr Index kBlock = 256;
    const Index size = std::ssize(set);
    Eigen::MatrixXd hessian = ridge_(set).asDiagonal(), block(size, kBlock);
    const Vector scale = weight_.cwiseSqrt().cwiseQuotient(rate_);
    for (Index from = 0; from < rows_.rows(); from += kBlock) {
      const Index count = std::min(kBlock, rows_.rows() - from);
      for (Index n = 0; n < count; ++n) {
        for (Index j = 0; j < size; ++j) block(j, n) = scale[from + n] * rows_(from + n, set[j]);
      }
      hessian.selfadjointView<Eigen::Lower>().rankUpdate(block.leftCols(count));
      if (from % (64 * kBlock) == 0) poll_interrupt();
    }
    hessian.diagonal() = hessian.diagonal().array() * (1 + 1e-10) + 1e-250;
    return hessian.selfadjointView<Eigen::Lower>();
  }

  // Climbs the quadratic model with step >= -x, fixing coordinates as they reach their bound.
  static Vector bounded_newton_step(const Eigen::MatrixXd& hessian, const Vector& slope, const Vector& x) {
    const auto model = [&](const Vector& s) { return s.dot(slope - 0.5 * (hessian * s)); };
    Vector step = Vector::Zero(x.size());
    std::vector<Index> free(x.size());
    std::iota(free.begin(), free.end(), 0);
    while (!free.empty()) {
      const Vector residual = slope - hessian * step;
      Vector move = Vector::Zero(x.size());
      const Set set(free);
      move(set) = Vector(hessian(set, set).llt().solve(Vector(residual(set))));
      if (!move.allFinite()) break;
      double safe = 1;
      for (const Index j : free) {
        if (move[j] < 0) safe = std::min(safe, (x[j] + step[j]) / -move[j]);
      }
      if (safe == 1) return step + move;
      // A longer, projected step usually fixes many coordinates at once.
      double length = 1;
      const auto projected = [&] { return Vector((step + length * move).cwiseMax(-x)); };
      for (const double now = model(step); length > safe && !(model(projected()) > now);) {
        length = length > 1e-3 ? std::max(0.5 * length, safe) : safe;
      }
      Vector next = projected();
      std::erase_if(free, [&](Index j) {
        const bool reached = move[j] < 0 && (x[j] + step[j]) / -move[j] <= length;
        if (reached) next[j] = -x[j];
        return reached;
      });
      step = next;
    }
    return step;
  }

  bool line_search(Vector& x, Set set, const Vector& step, double rise) {
    Vector full = Vector::Zero(x.size());
    full(set) = step;
    const Vector change = (rows_ * full).cwiseQuotient(rate_);
    const double linear = step.dot(cost_(set) + ridge_(set).cwiseProduct(x(set)));
    const double quadratic = 0.5 * step.dot(ridge_(set).cwiseProduct(step));
    // No rate may collapse in one step, as it would take many to recover.
    double length = std::min(1.0, 0.9 / std::max(-change.minCoeff(), 1e-9));
    for (int attempt = 0; attempt < 40; ++attempt, length *= 0.5) {
      const Eigen::ArrayXd ratio = 1 + length * change.array();
      const double gained = weight_.dot(ratio.log().matrix()) - length * (linear + length * quadratic);
      if (!(gained >= 1e-3 * length * rise)) continue;
      x = (x + length * full).cwiseMax(0);
      rate_.array() *= ratio;
      return true;
    }
    return false;
  }

  Eigen::Ref<const Rows> rows_;
  Column weight_, offset_, cost_, ridge_;
  Vector rate_;
};

}  // namespace cohawkes
