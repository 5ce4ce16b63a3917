// Maximises  sum_n weight_n log(offset_n + X_n . x) - cost . x - sum_j ridge_j x_j^2 / 2,  x >= 0.
// Newton steps on a working set: the coordinates in use, and those whose slope most wants them in.
#pragma once

#include <numeric>

#include "cascade/poisson_rows.hpp"

namespace cohawkes {

class PoissonFit {
 public:
  using Vector = PoissonRows::Vector;
  using Set = PoissonRows::Set;

  struct Result {
    double value;
    double gain;  // what one more step is expected to bring; infinite if an event is impossible
    Index iterations;
  };

  // A coordinate whose cost is infinite stays at 0.
  PoissonFit(const PoissonRows& rows, Vector cost, Vector ridge)
      : rows_(rows), cost_(std::move(cost)), ridge_(std::move(ridge)) {}

  // Improves x in place; from x = 0 it finds its own start.
  Result solve(Vector& x, double tolerance, Index max_iter) {
    x = cost_.array().isFinite().select(x, 0);
    if (x.isZero(0)) start(x);
    if (!stand_at(x)) return {-kInfinity, kInfinity, 0};
    std::vector<Index> known;  // the coordinates of the last Hessian
    Eigen::MatrixXd last;
    Index thinning = std::clamp<Index>(rows_.size() / (1024 * x.size()), 1, 8);
    double last_gain = kInfinity;
    for (Index iteration = 0;; ++iteration) {
      const Vector slope = pull() - cost_ - ridge_.cwiseProduct(x);
      const std::vector<Index> members = working_set(x, slope);
      const Set set(members);
      // While the rates have hardly moved, the last Hessian is as good as a new one. One from
      // a share of the rows is cheap, and so is renewed sooner.
      if (drift_ * double(thinning) > 0.2 || !std::ranges::includes(known, members)) {
        last = rows_.curvature(set, now_, thinning), known = members, drift_ = 0;
        last.diagonal() += ridge_(set);
      }
      std::vector<Index> places;
      for (const Index j : set)
        places.push_back(std::ranges::lower_bound(known, j) - known.begin());
      const Eigen::MatrixXd hessian = last(Set(places), Set(places));
      const Vector step = bounded_newton_step(hessian, slope(set), x(set));
      const double rise = step.dot(slope(set)), gain = rise - 0.5 * step.dot(hessian * step);
      if (!(gain > tolerance) || iteration >= max_iter || !line_search(x, set, step, rise)) {
        const auto spent = x.array() * (cost_ + 0.5 * ridge_.cwiseProduct(x)).array();
        return {sum_logs_ - (x.array() > 0).select(spent, 0).sum(), std::max(gain, 0.0), iteration};
      }
      // Slow progress shows that the Hessian is stale, or that its rows were too few.
      if (gain > 0.1 * std::exchange(last_gain, gain) && (thinning > 1 || drift_ > 0.02))
        thinning = 1, drift_ = kInfinity;
      poll_interrupt();
    }
  }

 private:
  static std::vector<Index> in_use(const Vector& x) {
    std::vector<Index> set;
    for (Index j = 0; j < x.size(); ++j) {
      if (x[j] > 0) set.push_back(j);
    }
    return set;
  }

  // The slope of the sum of logs. An unused coordinate keeps its upper bound while that is below
  // its cost, so the last steps read few columns.
  const Vector& pull() {
    std::vector<Index> doubtful;
    for (Index j = 0; j < cost_.size(); ++j) {
      if (!std::ranges::binary_search(exact_, j) && now_.pull[j] > cost_[j]) doubtful.push_back(j);
    }
    rows_.find_pulls(doubtful, now_);
    return now_.pull;
  }

  // Newton's method at best doubles a rate in each step, so it needs the right magnitudes. Many
  // rows get them from the fit to a sample, and few from EM steps over the promising coordinates.
  void start(Vector& x) {
    const double total = rows_.total_weight();
    if (rows_.size() > 256 * x.size()) {
      const PoissonRows::Sample sample(rows_);
      const PoissonRows some = sample.rows();
      const double share = some.total_weight() / total;
      PoissonFit(some, share * cost_, share * ridge_).solve(x, 0.1, 20);
      x[0] += 1e-3 * total / cost_[0];  // for events unlike any in the sample
      return;
    }
    x[0] = total / cost_[0];
    if (!stand_at(x)) return;
    const std::vector<Index> set = working_set(x, pull() - cost_);
    x *= 0.5;
    for (const Index j : set) x[j] += 0.5 * total / double(set.size()) / cost_[j];
    for (int step = 0; step < 3; ++step) {
      rows_.evaluate(set, x, nullptr, now_);
      for (const Index j : set) x[j] *= now_.pull[j] / (cost_[j] + ridge_[j] * x[j]);
    }
  }

  // An event with next to no rate gets some from the coordinate that explains it most cheaply.
  // False if none does.
  bool stand_at(Vector& x) {
    now_.pull = cost_.array().isFinite().select(kInfinity, Vector::Zero(x.size()));
    PoissonRows::Change found = rows_.evaluate(exact_ = in_use(x), x, nullptr, now_);
    if (!(found.lowest > 1e-100)) {
      for (Index n = 0; n < rows_.size(); ++n) {
        if (now_.reciprocal[n] < 1e100) continue;
        Index j = 0;
        if (!(rows_.row(n).cwiseQuotient(cost_).maxCoeff(&j) > 1e-100)) return false;
        x[j] += rows_.weight(n) / cost_[j];
      }
      found = rows_.evaluate(exact_ = in_use(x), x, nullptr, now_);
    }
    sum_logs_ = found.sum_logs;
    return true;
  }

  std::vector<Index> working_set(const Vector& x, const Vector& slope) const {
    std::vector<Index> set, entering;
    for (Index j = 0; j < x.size(); ++j) {
      if (x[j] > 0 || slope[j] > 0) (x[j] > 0 ? set : entering).push_back(j);
    }
    // A solution uses fewer coordinates than there are events, and usually far fewer.
    const Index room =
        std::min<Index>(std::ssize(entering), std::clamp<Index>(rows_.size() / 8, 8, 128));
    const Vector wish = slope.cwiseQuotient(cost_);
    std::nth_element(
        entering.begin(), entering.begin() + room, entering.end(),
        [&](Index i, Index j) { return wish[i] > wish[j] || (wish[i] == wish[j] && i < j); });
    set.insert(set.end(), entering.begin(), entering.begin() + room);
    std::sort(set.begin(), set.end());
    return set;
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
    const double linear = step.dot(cost_(set) + ridge_(set).cwiseProduct(x(set)));
    const double quadratic = 0.5 * step.dot(ridge_(set).cwiseProduct(step));
    Vector moved = x;
    tried_.pull.resize(x.size());
    double length = 1;
    for (int attempt = 0; attempt < 40; ++attempt) {
      moved(set) = (x(set) + length * step).cwiseMax(0);
      const PoissonRows::Change change = rows_.evaluate(set, moved, &now_, tried_);
      const double gained = change.sum_logs - length * (linear + length * quadratic);
      if (change.lowest < 0.05) {
        // No rate may collapse in one step, as it would take many to recover.
        length *= 0.9 / (1 - change.lowest);
      } else if (!(gained >= 1e-3 * length * rise)) {
        length *= 0.5;
      } else {
        x = moved, sum_logs_ += change.sum_logs, exact_.assign(set.begin(), set.end());
        now_.reciprocal.swap(tried_.reciprocal);
        now_.pull /= std::min(change.lowest, 1.0), now_.pull(set) = tried_.pull(set);
        drift_ += std::max(1 - change.lowest, change.highest - 1);
        return true;
      }
    }
    return false;
  }

  const PoissonRows& rows_;
  const Vector cost_, ridge_;
  PoissonRows::Rates now_, tried_;
  std::vector<Index> exact_;  // the coordinates whose pull is known; the others' is a bound
  double sum_logs_ = 0;
  double drift_ = kInfinity;  // how far any rate has moved, relatively, since the last Hessian
};

}  // namespace cohawkes
