// Which sources excite a target? With the kernels, the popularities and the other targets held at
// a fit, the target's events are a Poisson regression on its baseline, on the low-rank background,
// on its own past and on each sender's kernel. Pairs enter and leave by their likelihood ratio,
// with all of the target's other coefficients refitted.
#pragma once

#include "cascade/parts/likelihood.hpp"
#include "cascade/parts/regression.hpp"

namespace cohawkes {

struct PairResult {
  Source from, to;
  double gain, estimate, variance;
};

struct PairOptions {
  // By target: the fit's slopes in the logs of its baseline and of its background.
  const double* slopes;
  // The kernel of each sender: an excitation's layout of `own`, whose rows sum to 1.
  const Excitation& kernels;
  const double* allowed;  // (M, M), or null for every pair
  double price;           // what a pair must gain to have a coefficient
  // If positive, the result is each pair that gains this much over no excitation at all, not even
  // the background's. Otherwise it is the pairs that have a coefficient.
  double least_gain;
};

class PairTests {
 public:
  // The likelihood must have been evaluated at this excitation last.
  PairTests(PartsLikelihood& likelihood, const Excitation& e, const PairOptions& options)
      : fit_(likelihood),
        stops_(likelihood.stops),
        data_(*likelihood.data),
        e_(e),
        options_(options),
        kernels_(likelihood.kernel_lanes(options.kernels)),
        offspring_(likelihood.offspring(options.kernels)),
        n_scales_(options.kernels.at.n_scales),
        sources_(stops_.stops.size()),
        trail_(stops_.stops.size() * (1 + n_scales_)),
        cascades_(data_.n_sources()),
        surplus_(data_.n_sources()),
        bin_of_(stops_.occurrences.size()) {
    std::vector<Vec> left(data_.n_sources() * kernels_.size());  // R after each source's last stop
    for (Index i = 0; i < std::ssize(data_.windows); ++i) {
      for (Index s = stops_.offsets[i].stop; s < stops_.offsets[i + 1].stop; ++s) {
        const Stop& stop = stops_.stops[s];
        if (auto& seen = cascades_[stop.source]; seen.empty() || seen.back() != i)
          seen.push_back(i);
        double* trail = &trail_[s * (1 + n_scales_)];
        sources_[s] = stop.source, *trail++ = stop.time;
        const double gap =
            stop.previous < 0 ? kInfinity : stop.time - stops_.stops[stop.previous].time;
        for (std::size_t b = 0; b < kernels_.size(); ++b) {
          Vec& level = left[stop.source * kernels_.size() + b];
          level = mass(stop) + (gap < kInfinity ? level * exp(-kernels_[b].decay * gap) : Vec{});
          const Vec rate = shares(stop.source, b) * kernels_[b].height * level;
          for (int l = 0; l < kLanes && Index(b) * kLanes + l < n_scales_; ++l) *trail++ = rate[l];
          if (e.fertility.empty()) continue;
          const Vec share = released(kernels_[b], stop, data_.windows[i], data_.lag).first;
          surplus_[stop.source] += data_.window_weight[i] * (mass(stop) - stop.count) *
                                   sum(shares(stop.source, b) * share);
        }
      }
    }
    for (int p = 0; p < options.kernels.at.n_scales; ++p)
      same_bin_ |= options.kernels.same_bin(p) > 0;
    for (int p = 0; p < options.kernels.at.n_scales; ++p)
      memory_ = std::max(memory_, data_.lag + 20 / options.kernels.decay(p));
    if (same_bin_) weigh_ties();
  }

  std::vector<PairResult> run() const {
    std::vector<std::vector<PairResult>> by_target(data_.n_sources());
    parallel_for(data_.n_sources(), [&](Index v) {
      if (data_.counts[v] > 0) by_target[v] = test_target(Source(v));
    });
    std::vector<PairResult> all;
    for (const auto& some : by_target) all.insert(all.end(), some.begin(), some.end());
    return all;
  }

 private:
  double mass(const Stop& stop) const { return stop.count * e_.fertility_at(stop.age_step); }

  // The rates that the sources of these stops give at a later time.
  template <class F>
  Vec rates_from(F stop, double time) const {
    const double* trails[kLanes];
    for (int l = 0; l < kLanes; ++l) trails[l] = &trail_[stop(l) * (1 + n_scales_)];
    const Vec age = time - lanes([&](int l) { return trails[l][0]; });
    Vec total{};
    for (int p = 0; p < n_scales_; ++p)
      total +=
          lanes([&](int l) { return trails[l][1 + p]; }) * exp(-options_.kernels.decay(p) * age);
    return ((age <= memory_) & (total > 1e-100)) ? total : Vec{};
  }

  Vec shares(Source u, std::size_t b) const {
    return options_.kernels.lanes_at(options_.kernels.at.own(u) + b * kLanes);
  }

  // An event in the target's own bin may be its parent only if it is not its descendant. The
  // likelihood is linear in a target's column of A, and these weights are its coefficients.
  void weigh_ties() {
    const SameBin a(e_, fit_.own_is_gated());
    parents_.resize(stops_.bins.size());
    parallel_ranges(std::ssize(parents_), 256, [&](Index from, Index to) {
      for (Index b = from; b < to; ++b) {
        const Bin& bin = stops_.bins[b];
        const Index size = std::ssize(bin.occurrences);
        Eigen::MatrixXd g = Eigen::MatrixXd::Zero(size, size);
        Eigen::VectorXd rate(size);
        for (Index v = 0; const Occurrence& one : bin.occurrences) {
          bin_of_[&one - stops_.occurrences.data()] = b;
          for (Index u = 0; u < size; ++u) {
            for (Index k = 0; k < a.at.rank; ++k)
              g(u, v) -= a.sender(bin.occurrences[u], k) * a.receiver(one, k);
          }
          rate[v] = baseline(one) + one.excited;
          g(v, v) += rate[v] / one.count - a.own(one);
          ++v;
        }
        for (const TiedPair& tied : bin.pairs) g(tied.from, tied.to) -= a.pair(bin, tied);
        parents_[b] = g.inverse();
        for (Index v = 0; v < size; ++v) {
          const double n = bin.occurrences[v].count;
          const double pull = (n - 1) / rate[v] + parents_[b](v, v) / n;
          for (Index u = 0; u < size; ++u)
            parents_[b](v, u) = std::fmax(bin.occurrences[u].count - parents_[b](v, u) / pull, 0);
        }
      }
    });
  }

  // At the popularity that gives the same slopes as the integral over it.
  static double baseline(const Occurrence& one) {
    return one.baseline * one.by_baseline / one.by_excited;
  }

  std::vector<PairResult> test_target(Source v) const {
    std::vector<Source> senders{v};
    std::vector<Index> column(data_.n_sources(), -1);
    column[v] = Regression::kFixed - 1;
    Index n_rows = 0;
    for (const Index i : cascades_[v]) {
      for (Index s = stops_.offsets[i].stop; s < stops_.offsets[i + 1].stop; ++s) {
        const Source u = sources_[s];
        n_rows += u == v && stops_.stops[s].occurrence >= 0;
        if (column[u] >= 0) continue;
        column[u] = Regression::kFixed - 1 + std::ssize(senders);
        senders.push_back(u);
      }
    }
    const Index n_columns = Regression::kFixed - 1 + std::ssize(senders);
    Regression problem;
    problem.rows.setZero(n_rows, n_columns), problem.weight.resize(n_rows);
    for (auto* vector : {&problem.cost, &problem.start, &problem.background})
      vector->setZero(n_columns);
    const Eigen::VectorXd extra_pull = fill_rows(v, column, problem);

    for (const Source u : senders) {
      const Index j = column[u];
      const auto& kernels = options_.kernels;
      problem.cost[j] += surplus_[u];
      for (int p = 0; p < kernels.at.n_scales; ++p) {
        if (const double share = kernels[kernels.at.own(u) + p]; share > 0)
          problem.cost[j] += share * offspring_.of_pair(p, u, v, u != v || fit_.own_is_gated());
      }
      for (int p = 0; p < e_.at.n_scales; ++p) {
        (u == v ? problem.start[j] : problem.background[j]) += e_.product(u, v, p);
        if (u == v) problem.start[j] += e_[e_.at.own(v) + p];
      }
    }
    for (const Index j : e_.pairs->received_by(v)) {
      for (int p = 0; column[e_.pairs->from[j]] >= 0 && p < e_.at.n_scales; ++p)
        problem.start[column[e_.pairs->from[j]]] += e_[e_.at.pair(j) + p];
    }
    problem.start = problem.start.cwiseMax(0);
    problem.rows.col(1) = problem.rows * problem.background;
    problem.start[0] = problem.start[1] = 1;
    problem.cost -= problem.rows.transpose() * extra_pull;
    const Eigen::VectorXd pull = problem.weight.cwiseQuotient(problem.rows * problem.start);
    for (const Index j : {0, 1})
      problem.cost[j] = problem.rows.col(j).dot(pull) - options_.slopes[2 * v + j];
    for (const Source u : senders) {
      const bool barred = options_.allowed && options_.allowed[u * data_.n_sources() + v] == 0;
      if (barred || (u == v && stops_.once)) problem.cost[column[u]] = 0;
    }
    problem.cost = (problem.cost.array() > 1e-9).select(problem.cost, kInfinity);
    problem.select(options_.price);

    std::vector<PairResult> results;
    for (Index k = Regression::kFixed; options_.least_gain <= 0 && k < problem.now.x.size(); ++k)
      results.push_back(
          {senders[problem.chosen[k] - Regression::kFixed + 1], v, 0, problem.now.x[k], 0});
    for (Index j = Regression::kFixed; options_.least_gain > 0 && j < n_columns; ++j) {
      if (const auto found = problem.test(j, options_.least_gain))
        results.push_back(
            {senders[j - Regression::kFixed + 1], v, (*found)[0], (*found)[1], (*found)[2]});
    }
    return results;
  }

  // Also takes from the costs what the target is spared once closed. Returns by row the slope that
  // a single adoption in a bin has beyond a Poisson count's.
  Eigen::VectorXd fill_rows(Source v, const std::vector<Index>& column, Regression& problem) const {
    Eigen::VectorXd extra_pull = Eigen::VectorXd::Zero(problem.rows.rows());
    std::vector<Index> latest(problem.rows.cols(), -1), seen;
    Index row = 0;
    for (const Index i : cascades_[v]) {
      const Index begin = stops_.offsets[i].stop, end = stops_.offsets[i + 1].stop;
      const double weight = data_.window_weight[i];
      seen.clear();
      for (Index s = begin, absorbed = begin; s < end; ++s) {
        if (sources_[s] != v) continue;
        const Stop& stop = stops_.stops[s];
        if (stop.closing != 0) spare(i, stop, column, problem.cost);
        if (stop.occurrence < 0) continue;
        for (; trail_[absorbed * (1 + n_scales_)] < stop.time; ++absorbed) {
          const Index j = column[sources_[absorbed]];
          if (std::exchange(latest[j], absorbed) < begin) seen.push_back(j);
        }
        const Occurrence& one = stops_.occurrences[stop.occurrence];
        for (Index k = 0, last = std::ssize(seen) - 1; k <= last; k += kLanes) {
          const Vec rates =
              rates_from([&](int l) { return latest[seen[std::min(k + l, last)]]; }, stop.time);
          for (int l = 0; l < kLanes && k + l <= last; ++l)
            problem.rows(row, seen[k + l]) = rates[l] * (seen[k + l] == column[v] ? 1 : one.gate);
        }
        if (same_bin_) add_ties(stop.occurrence, column, problem.rows.row(row));
        problem.rows(row, 0) = baseline(one), problem.weight[row] = weight * one.count;
        if (const double m = baseline(one) + one.excited; fit_.single())
          extra_pull[row] = weight * (m < 1e-4 ? 0.5 : -1 / std::expm1(-m) - 1 / m);
        if (++row % 1024 == 0) poll_interrupt();
      }
    }
    return extra_pull;
  }

  void add_ties(Index occurrence, const std::vector<Index>& column,
                Eigen::MatrixXd::RowXpr row) const {
    const Occurrence& one = stops_.occurrences[occurrence];
    const Bin& bin = stops_.bins[bin_of_[occurrence]];
    for (Index u = 0; const Occurrence& parent : bin.occurrences) {
      Vec same{};
      for (std::size_t b = 0; b < kernels_.size(); ++b)
        same += shares(parent.source, b) * (1.0 - kernels_[b].later);
      row[column[parent.source]] +=
          sum(same) * (&parent == &one ? 1 : one.gate) *
          parents_[bin_of_[occurrence]](&one - bin.occurrences.data(), u++);
    }
  }

  void spare(Index i, const Stop& closing, const std::vector<Index>& column,
             Eigen::VectorXd& cost) const {
    for (const Stop& parent : stops_.of(i, stops_.stops, &Stops::Offsets::stop)) {
      Vec spared{};
      for (std::size_t b = 0; parent.count > 0 && b < kernels_.size(); ++b) {
        const auto pending = [&](double time) {
          return kernels_[b].lift * exp(-kernels_[b].decay * (time - parent.time));
        };
        spared += shares(parent.source, b) *
                  ((parent.time < closing.time ? pending(closing.time) : splat(1)) -
                   pending(data_.windows[i].end));
      }
      cost[column[parent.source]] -=
          data_.window_weight[i] * closing.closing * mass(parent) * sum(spared);
    }
  }

  const PartsLikelihood& fit_;
  const Stops& stops_;
  const Cascades& data_;
  const Excitation& e_;
  const PairOptions options_;
  std::vector<KernelLanes> kernels_;
  Offspring offspring_;
  Index n_scales_;
  // By stop, compact as every target reads them: its source; and its time, followed by the rate
  // that its source gives on each time scale just after it.
  Buffer<Source> sources_;
  Buffer<double> trail_;
  std::vector<std::vector<Index>> cascades_;  // by source, those that it appears in
  std::vector<double> surplus_;               // by sender: the cost that the fertility adds
  double memory_ = 0;  // the age from which an event has no offspring to speak of
  bool same_bin_ = false;
  std::vector<Index> bin_of_;             // by occurrence
  std::vector<Eigen::MatrixXd> parents_;  // by bin: (target, parent)
};

}  // namespace cohawkes
