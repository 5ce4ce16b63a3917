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
#include <Eigen/LU>
#pragma GCC diagnostic pop

#include <numeric>
#include <span>

#include "core/parallel.hpp"

namespace cohawkes {

class PoissonFit {
 public:
  using Rows = Eigen::MatrixXd;
  using Vector = Eigen::VectorXd;
  using Column = Eigen::Ref<const Vector>;

  using Set = std::span<const Index>;  // Eigen would copy a vector into every expression

  struct Result {
    double value;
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
    if (!make_feasible(x)) return {-kInfinity, kInfinity, 0};
    std::vector<Index> known;  // the coordinates of the last Hessian
    Eigen::MatrixXd last;
    for (Index iteration = 0;; ++iteration) {
      const Vector slope = pull(x) - cost_ - ridge_.cwiseProduct(x);
      const std::vector<Index> members = working_set(x, slope);
      const Set set(members);
      // While the rates have hardly moved, the last Hessian is as good as a new one.
      if (drift_ > 0.02 || !std::ranges::includes(known, members))
        last = curvature(set), known = members, drift_ = 0;
      std::vector<Index> places;
      for (const Index j : set)
        places.push_back(std::ranges::lower_bound(known, j) - known.begin());
      const Eigen::MatrixXd hessian = last(Set(places), Set(places));
      const Vector step = bounded_newton_step(hessian, slope(set), x(set));
      const double rise = step.dot(slope(set)), gain = rise - 0.5 * step.dot(hessian * step);
      if (!(gain > tolerance) || iteration >= max_iter || !line_search(x, set, step, rise)) {
        return {value(x), std::max(gain, 0.0), iteration};
      }
      poll_interrupt();
    }
  }

 private:
  static constexpr Index kRows = 1024;  // a block whose columns stay in the cache

  // Adds rows * x from row `from` on, reading only the columns in use, several at a time.
  void add_product(Set set, const Vector& x, Index from, Eigen::Ref<Vector> total) const {
    const auto term = [&](Index k) {
      return x[set[k]] * rows_.col(set[k]).segment(from, total.size());
    };
    Index k = 0;
    for (; k + 4 <= std::ssize(set); k += 4)
      total += term(k) + term(k + 1) + term(k + 2) + term(k + 3);
    for (; k < std::ssize(set); ++k) total += term(k);
  }

  Vector times(const Vector& x) const {
    std::vector<Index> set;
    for (Index j = 0; j < x.size(); ++j) {
      if (x[j] != 0) set.push_back(j);
    }
    Vector total = Vector::Zero(rows_.rows());
    for (Index from = 0; from < total.size(); from += kRows)
      add_product(set, x, from, total.segment(from, std::min<Index>(kRows, total.size() - from)));
    return total;
  }

  // Weighted. Eigen's logarithm takes longer.
  double sum_logs(const Vector& values) const {
    Vec total{};
    Index n = 0;
    for (; n + kLanes <= values.size(); n += kLanes)
      total += load(weight_.data() + n) * log(load(values.data() + n));
    for (; n < values.size(); ++n) total[0] += weight_[n] * std::log(values[n]);
    return sum(total);
  }

  double value(const Vector& x) const {
    const double spent =
        (x.array() > 0).select(x.array() * (cost_ + 0.5 * ridge_.cwiseProduct(x)).array(), 0).sum();
    return sum_logs(rate_) - spent;
  }

  // Adds the columns' products with `factors`, from row `from` on.
  void add_pulls(Set set, Index from, const Vector& factors, Vector& pulls) const {
    const Index size = std::ssize(set), whole = factors.size() / kLanes * kLanes;
    for (Index k = 0; k < size; k += kLanes) {
      const double* columns[kLanes];
      for (int l = 0; l < kLanes; ++l)
        columns[l] = rows_.col(set[std::min(k + l, size - 1)]).data() + from;
      Vec sums[kLanes] = {}, total{};
      for (Index n = 0; n < whole; n += kLanes) {
        for (int l = 0; l < kLanes; ++l) sums[l] += load(columns[l] + n) * load(factors.data() + n);
      }
      transpose(sums);
      for (const Vec part : sums) total += part;
      for (Index n = whole; n < factors.size(); ++n)
        total += factors[n] * lanes([&](int l) { return columns[l][n]; });
      for (int l = 0; l < kLanes && k + l < size; ++l) pulls[set[k + l]] += total[l];
    }
  }

  // The slope of the sum of logs. An unused coordinate keeps its upper bound while that is below
  // its cost, so the last steps read few columns.
  const Vector& pull(const Vector& x) {
    std::vector<Index> set;
    for (Index j = 0; j < x.size(); ++j) {
      if (x[j] > 0 || pull_[j] > cost_[j]) set.push_back(j), pull_[j] = 0;
    }
    Vector block;
    for (Index from = 0; from < rows_.rows(); from += kRows) {
      const Index count = std::min<Index>(kRows, rows_.rows() - from);
      block = weight_.segment(from, count).cwiseQuotient(rate_.segment(from, count));
      add_pulls(set, from, block, pull_);
    }
    return pull_;
  }

  // A few EM steps over the promising coordinates: they find the right magnitudes far sooner than
  // Newton's method, which at best doubles a rate in each step.
  void start(Vector& x) {
    const double total = weight_.sum();
    x[0] = total / cost_[0];
    if (!make_feasible(x)) return;
    const std::vector<Index> set = working_set(x, pull(x) - cost_);
    x *= 0.5;
    for (const Index j : set) x[j] += 0.5 * total / double(set.size()) / cost_[j];
    for (int step = 0; step < 3; ++step) {
      Vector pulls = Vector::Zero(x.size()), block;
      for (Index from = 0; from < rows_.rows(); from += kRows) {
        const Index count = std::min<Index>(kRows, rows_.rows() - from);
        block = offset_.segment(from, count);
        add_product(set, x, from, block);
        block = weight_.segment(from, count).cwiseQuotient(block);
        add_pulls(set, from, block, pulls);
      }
      for (const Index j : set) x[j] *= pulls[j] / (cost_[j] + ridge_[j] * x[j]);
    }
  }

  // An event with next to no rate gets some from the coordinate that explains it most cheaply.
  bool make_feasible(Vector& x) {
    pull_ = cost_.array().isFinite().select(kInfinity, Vector::Zero(x.size()));
    rate_ = offset_ + times(x);
    bool changed = false;
    for (Index n = 0; n < rate_.size(); ++n) {
      if (rate_[n] > 1e-100) continue;
      Index j = 0;
      if (!(rows_.row(n).transpose().cwiseQuotient(cost_).maxCoeff(&j) > 1e-100)) return false;
      x[j] += weight_[n] / cost_[j];
      changed = true;
    }
    if (changed) rate_ = offset_ + times(x);
    return true;
  }

  std::vector<Index> working_set(const Vector& x, const Vector& slope) const {
    std::vector<Index> set, entering;
    for (Index j = 0; j < x.size(); ++j) {
      if (x[j] > 0 || slope[j] > 0) (x[j] > 0 ? set : entering).push_back(j);
    }
    // A solution uses fewer coordinates than there are events, and usually far fewer.
    const Index room =
        std::min<Index>(std::ssize(entering), std::clamp<Index>(rows_.rows() / 8, 8, 128));
    const Vector wish = slope.cwiseQuotient(cost_);
    std::nth_element(
        entering.begin(), entering.begin() + room, entering.end(),
        [&](Index i, Index j) { return wish[i] > wish[j] || (wish[i] == wish[j] && i < j); });
    set.insert(set.end(), entering.begin(), entering.begin() + room);
    std::sort(set.begin(), set.end());
    return set;
  }

  Eigen::MatrixXd curvature(Set set) const {
    // Tiles of dot products over short blocks of columns: no packing, which for the usual few
    // columns would take Eigen's rank update longer than the products.
    constexpr Index kBlock = 256, kTile = kLanes == 8 ? 4 : 3, kVectors = kBlock / kLanes + 1;
    const Index size = std::ssize(set), padded = n_chunks(size, kTile) * kTile;
    std::vector<Vec> block(padded * kVectors), sums(padded * padded);
    const Vector scale = weight_.cwiseSqrt().cwiseQuotient(rate_);
    for (Index from = 0; from < rows_.rows(); from += kBlock) {
      const Index count = std::min<Index>(kBlock, rows_.rows() - from),
                  used = n_chunks(count, kLanes);
      for (Index j = 0; j < size; ++j) {
        block[j * kVectors + used - 1] = Vec{};
        Eigen::Map<Vector>(reinterpret_cast<double*>(&block[j * kVectors]), count) =
            rows_.col(set[j]).segment(from, count).cwiseProduct(scale.segment(from, count));
      }
      for (Index i = 0; i < padded; i += kTile) {
        for (Index j = 0; j <= i; j += kTile) {
          Vec tile[kTile][kTile] = {};
          for (Index n = 0; n < used; ++n) {
            for (Index a = 0; a < kTile; ++a) {
              for (Index b = 0; b < kTile; ++b)
                tile[a][b] += block[(i + a) * kVectors + n] * block[(j + b) * kVectors + n];
            }
          }
          for (Index a = 0; a < kTile; ++a) {
            for (Index b = 0; b < kTile; ++b) sums[(i + a) * padded + j + b] += tile[a][b];
          }
        }
      }
      if (from % (64 * kBlock) == 0) poll_interrupt();
    }
    Eigen::MatrixXd hessian = ridge_(set).asDiagonal();
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j <= i; ++j) hessian(i, j) += sum(sums[i * padded + j]);
    }
    hessian.diagonal() = hessian.diagonal().array() * (1 + 1e-10) + 1e-250;
    return hessian.selfadjointView<Eigen::Lower>();
  }

  // Climbs the quadratic model with step >= -x, fixing coordinates as they reach their bound.
  static Vector bounded_newton_step(const Eigen::MatrixXd& hessian, const Vector& slope,
                                    const Vector& x) {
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
    Vector change = times(full);
    change.array() /= rate_.array();
    const double linear = step.dot(cost_(set) + ridge_(set).cwiseProduct(x(set)));
    const double quadratic = 0.5 * step.dot(ridge_(set).cwiseProduct(step));
    // No rate may collapse in one step, as it would take many to recover.
    const double fall = std::max(-change.minCoeff(), 1e-9);
    double length = std::min(1.0, 0.9 / fall);
    for (int attempt = 0; attempt < 40; ++attempt, length *= 0.5) {
      const Vector ratio = 1 + length * change.array();
      const double gained = sum_logs(ratio) - length * (linear + length * quadratic);
      if (!(gained >= 1e-3 * length * rise)) continue;
      x = (x + length * full).cwiseMax(0);
      rate_.array() *= ratio.array();
      pull_ /= 1 - length * fall;
      drift_ += length * change.cwiseAbs().maxCoeff();
      return true;
    }
    return false;
  }

  Eigen::Ref<const Rows> rows_;
  Column weight_, offset_, cost_, ridge_;
  Vector rate_;
  Vector pull_;               // by coordinate, at least its pull at these rates
  double drift_ = kInfinity;  // how far any rate has moved, relatively, since the last Hessian
};

}  // namespace cohawkes
