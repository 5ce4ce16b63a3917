// Stepwise Poisson regression with coefficients that are not negative, and likelihood-ratio tests.
#pragma once

#include <array>
#include <optional>

#include "cascade/poisson_fit.hpp"

namespace cohawkes {

// The columns are (baseline, background, own, senders...).
class Regression {
 public:
  using Vector = Eigen::VectorXd;
  static constexpr Index kFixed = 3;

  Eigen::MatrixXd rows;
  Vector weight, cost, start;
  Vector background;  // by column: its part in the background, which is the sum of those parts

  // Leaves `chosen` with the columns that pay their price.
  void select(double price) {
    for (Index j = 0; j < rows.cols(); ++j) {
      if (j < kFixed || start[j] > 0) chosen.push_back(j);
    }
    now = solve(chosen, start(chosen), 0);
    prune(price);
    std::vector<std::pair<double, Index>> promising;
    for (Index j = kFixed; j < rows.cols(); ++j) {
      if (const double gain = promise(j, false); place(j) < 0 && gain > 0.6 * price)
        promising.emplace_back(-gain, j);
    }
    std::sort(promising.begin(), promising.end());
    const std::size_t before = chosen.size();
    for (const auto& [unused, j] : promising) {
      if (promise(j, false) < 0.6 * price) continue;
      if (Fit tried = with(j, 0); tried.value - now.value > price)
        chosen.push_back(j), now = std::move(tried);
    }
    if (chosen.size() > before) prune(price);
  }

  // The gain from a column against none of it, with its coefficient and that one's variance.
  std::optional<std::array<double, 3>> test(Index j, double least_gain) const {
    const Index k = place(j);
    if (k < 0 && promise(j, true) < 0.6 * least_gain) return {};
    const bool shared = background[j] * now.x[1] > 0;
    const Fit full = k < 0 ? with(j, j) : shared ? solve(chosen, whole(now.x, k, j), j) : now;
    const double null = k >= 0   ? without(k, j).value
                        : shared ? solve(chosen, now.x, j).value
                                 : now.value;
    const Index at = k < 0 ? std::ssize(chosen) : k;
    if (!(full.value - null > least_gain && full.x[at] > 0)) return {};
    std::vector<Index> columns = chosen, used;
    if (k < 0) columns.push_back(j);
    for (Index c = 0; c < full.x.size(); ++c) {
      if (full.x[c] > 0 && c != at) used.push_back(c);
    }
    used.push_back(at);
    const Eigen::MatrixXd scaled = weight.cwiseSqrt().cwiseQuotient(full.rate).asDiagonal() *
                                   gather(columns, j)(Eigen::all, used);
    const Eigen::MatrixXd information = scaled.transpose() * scaled;
    const Vector unit = Vector::Unit(std::ssize(used), std::ssize(used) - 1);
    return {{full.value - null, full.x[at], unit.dot(information.ldlt().solve(unit))}};
  }

  struct Fit {
    Vector x, rate;
    double value;
  };

  std::vector<Index> chosen;
  Fit now;

 private:
  Index place(Index j) const {
    const auto found = std::find(chosen.begin(), chosen.end(), j);
    return found == chosen.end() ? -1 : found - chosen.begin();
  }

  // The background does without column `apart`, which may be 0 for none.
  Eigen::MatrixXd gather(const std::vector<Index>& columns, Index apart) const {
    Eigen::MatrixXd some = rows(Eigen::all, columns);
    some.col(1) = (some.col(1) - background[apart] * rows.col(apart)).cwiseMax(0);
    return some;
  }

  Fit solve(const std::vector<Index>& columns, Vector x, Index apart) const {
    const Eigen::MatrixXd some = gather(columns, apart);
    Vector costs = cost(columns);
    if (background[apart] > 0) costs[1] -= background[apart] * cost[apart];
    if (!(costs[1] > 1e-6 * cost[1])) costs[1] = kInfinity;
    constexpr double kFloor = 1e-9;
    const PoissonRows events(some, weight, kFloor);
    const double value = PoissonFit(events, costs, Vector::Zero(x.size())).solve(x, 1e-3, 30).value;
    return {x, some * x + kFloor * some.col(0), value};
  }

  // Moves column j's part of the background to its own coefficient, which is x[k].
  Vector whole(Vector x, Index k, Index j) const {
    x[k] += background[j] * x[1];
    return x;
  }

  Fit with(Index j, Index apart) const {
    std::vector<Index> columns = chosen;
    columns.push_back(j);
    Vector x(columns.size());
    x << now.x, climb_alone(j, apart > 0).step;
    return solve(columns, x, apart);
  }

  Fit without(Index k, Index apart) const {
    std::vector<Index> columns = chosen, others(chosen.size());
    std::iota(others.begin(), others.end(), 0);
    columns.erase(columns.begin() + k), others.erase(others.begin() + k);
    Vector x = now.x(others);
    // The baseline takes over the column's events.
    if (cost[0] < kInfinity) x[0] += now.x[k] * cost[chosen[k]] / cost[0];
    return solve(columns, x, apart);
  }

  void prune(double price) {
    std::vector<std::pair<double, Index>> weakest;
    for (Index k = kFixed; k < std::ssize(chosen); ++k) {
      const Eigen::ArrayXd share = now.x[k] * rows.col(chosen[k]).array() / now.rate.array();
      weakest.emplace_back((weight.array() * share.square()).sum() / 2, chosen[k]);
    }
    std::sort(weakest.begin(), weakest.end());
    for (const auto& [rough_loss, j] : weakest) {
      if (rough_loss > 30 * price) break;
      if (Fit tried = without(place(j), 0); now.value - tried.value < price)
        chosen.erase(chosen.begin() + place(j)), now = std::move(tried);
    }
  }

  struct Climb {
    double step = 0, gain = 0;
  };

  // The best coefficient for one more column while the others stay, and about what it would gain
  // if they gave way. The reciprocal of the slope is nearly linear, which suits Newton's method.
  Climb climb_alone(Index j, bool apart) const {
    const auto w = weight.array();
    const double shared = apart ? background[j] * now.x[1] : 0;
    const Eigen::ArrayXd x =
        rows.col(j).array() / (now.rate - shared * rows.col(j)).cwiseMax(1e-9 * now.rate).array();
    const double pull = (w * x).sum(), information = (w * x.square()).sum();
    if (!(pull > cost[j])) return {};
    double step = pull * (pull / cost[j] - 1) / information;
    const double unshared = std::max(1 - pull * pull / (w.sum() * information), 0.01);
    // While no rate moves far, the likelihood is as good as quadratic.
    if (step * x.maxCoeff() < 0.5) return {step, step * (pull - cost[j]) / (2 * unshared)};
    for (int iteration = 0; iteration < 3; ++iteration) {
      const Eigen::ArrayXd share = x / (1 + step * x);
      const double slope = (w * share).sum();
      step += slope * (slope / cost[j] - 1) / (w * share.square()).sum();
    }
    return {step, ((w * (1 + step * x).log()).sum() - step * cost[j]) / unshared};
  }

  double promise(Index j, bool apart) const { return climb_alone(j, apart).gain; }
};

}  // namespace cohawkes
