// The log-likelihood of cascades under any set of parts, and its gradient. For each cascade: a scan
// forward for the rates, an integral over its popularity, and a scan back.
#pragma once

#include <optional>

#include "cascade/parts/baseline.hpp"
#include "cascade/parts/offspring.hpp"
#include "cascade/parts/scan.hpp"
#include "cascade/popularity.hpp"

namespace cohawkes {

// Each cascade's prior. Without shapes, every popularity is 1.
struct Popularities {
  const double* shape = nullptr;
  double rate = 1;
};

// It keeps the last evaluation's results by occurrence and by cascade, so it serves one caller.
class PartsLikelihood {
 public:
  // By cascade: the posterior of its popularity, and its baseline's events at popularity 1.
  struct Outcome {
    double mean, mean_log, expected;
  };

  // Where the slopes begin. `surplus` holds, by sender and scale, the events that the fertility
  // adds.
  struct Layout {
    Index baseline, excitation, fertility, surplus, same_bin;
  };

  PartsLikelihood(std::shared_ptr<const Cascades> cascades, std::shared_ptr<const Pairs> listed,
                  const ProfileSteps& steps, bool once)
      : data(std::move(cascades)),
        pairs(std::move(listed)),
        stops(*data, *pairs, steps, once),
        integrals(*data, stops, steps),
        outcomes(data->windows.size()),
        guesses_(data->windows.size(), Gamma{0, 0}) {
    if (data->lag == 0) return;
    const Sequences windows{data->time, {data->windows.begin(), data->windows.end()}};
    const double fastest[] = {1e6};
    instant_.emplace(std::make_shared<Cascades>(windows, data->source, data->timeline, false,
                                                data->window_weight.data()),
                     Kernel(fastest, fastest, false), false);
  }

  const std::shared_ptr<const Cascades> data;
  const std::shared_ptr<const Pairs> pairs;
  Stops stops;
  BaselineIntegrals integrals;
  std::vector<Outcome> outcomes;

  bool own_is_gated() const { return stops.once || data->timeline.gate_all(); }
  bool single() const { return stops.once && data->lag > 0; }
  Offspring offspring(const Excitation& e) const {
    return {data, instant_ ? &*instant_ : nullptr, e};
  }
  Layout layout(const Excitation& e) const {
    const Index fertility = 1 + integrals.at.size + e.at.size(),
                surplus = fertility + std::ssize(e.fertility);
    return {1, 1 + integrals.at.size, fertility, surplus,
            surplus + (e.fertility.empty() ? 0 : e.at.n_sources * e.at.width)};
  }

  // The value, without the priors' normalising constants, and then the slopes; with kSquares,
  // about minus the Hessian's diagonal.
  template <bool kSquares>
  std::vector<double> evaluate(const BaselineRates& rates, Popularities prior,
                               const Excitation& e) {
    std::optional<SameBin> same_bin;
    if (e.reaches_own_bin()) same_bin.emplace(e, own_is_gated());
    const Model model{rates,     prior,         e, same_bin ? &*same_bin : nullptr, kernel_lanes(e),
                      layout(e), total_reach(e)};
    std::vector<double> out(model.at.same_bin + (same_bin ? same_bin->at.size() : 0));
    integrals.set(rates);
    const Index size = std::ssize(outcomes), chunk = cascades_per_task(std::ssize(out));
    scans_.resize(max_threads());
    parallel_sum(n_chunks(size, chunk), std::ssize(out), out.data(), [&](Index task, double* sums) {
      std::optional<Determinant> determinant;
      if (same_bin) determinant.emplace(*same_bin);
      for (Index i = task * chunk; i < std::min(size, (task + 1) * chunk); ++i)
        add_cascade<kSquares>(i, model, determinant ? &*determinant : nullptr, sums);
    });
    double* slopes = &out[model.at.excitation];
    if (same_bin) {
      same_bin->for_each_entry(e.at, [&](Index entry, Index of, int p, bool shared) {
        const double slope = out[model.at.same_bin + entry], share = shared ? e.same_bin(p) : 1;
        slopes[of] += slope * share * (kSquares ? share : 1);
        if (!shared) return;
        if constexpr (kSquares)
          slopes[e.at.decay() + p] += slope * share * share * e[of] * e[of];
        else
          slopes[e.at.same_bin() + p] += slope * e[of];
      });
    }
    if constexpr (!kSquares) {
      integrals.finish_slopes(&out[model.at.baseline]);
      if (e.at.n_scales > 0) out[0] -= offspring(e).subtract(own_is_gated(), slopes);
      if (!e.fertility.empty()) subtract_surplus(e, &out[model.at.surplus], slopes);
      out[0] -= data->log_factorials;
    }
    return out;
  }

  // (occurrences, scales): the rate that each time scale gives each occurrence.
  void rates_by_scale(const Excitation& e, double* out) {
    const std::vector<KernelLanes> kernels = kernel_lanes(e);
    const int n = e.at.n_scales;
    scans_.resize(max_threads());
    Scan& scan = scans_[0];
    for (Index i = 0; i < std::ssize(outcomes); ++i) {
      scan.open(stops, e, *data, i);
      for (int lane = 0; const KernelLanes& kernel : kernels) {
        scan.forward(lane, kernel, [&](const Stop& stop, Vec read) {
          for (int p = lane; stop.occurrence >= 0 && p < std::min(n, lane + kLanes); ++p)
            out[stop.occurrence * n + p] = kernel.height[p - lane] * read[p - lane];
        });
        lane += kLanes;
      }
    }
    for (int p = 0; p < n && e.reaches_own_bin(); ++p) {
      Excitation alone = e;
      for (int q = 0; q < n; ++q) alone.values[e.at.same_bin() + q] *= q == p;
      Buffer<Occurrence> copies = stops.occurrences;
      for (Occurrence& one : copies) one.excited = 0;
      const SameBin same_bin(alone, own_is_gated());
      for (Bin bin : stops.bins) {
        bin.occurrences = {&copies[bin.occurrences.data() - stops.occurrences.data()],
                           bin.occurrences.size()};
        same_bin.excite(bin);
      }
      for (std::size_t j = 0; j < copies.size(); ++j) out[j * n + p] += copies[j].excited;
    }
  }

  std::vector<KernelLanes> kernel_lanes(const Excitation& e) const {
    std::vector<KernelLanes> kernels;
    for (Index lane = 0; lane < e.at.width; lane += kLanes)
      kernels.emplace_back(e, lane, data->lag);
    return kernels;
  }

 private:
  struct Model {
    BaselineRates rates;
    Popularities prior;
    const Excitation& excitation;
    const SameBin* same_bin;
    std::vector<KernelLanes> kernels;
    Layout at;
    std::vector<double> reach;
  };

  void add_surplus(Index i, const Model& model, Index lane, double* sums) const {
    const Excitation& e = model.excitation;
    Vec by_decay{};
    for (const Stop& stop : stops.of(i, stops.stops, &Stops::Offsets::stop)) {
      const auto [share, slope] =
          released(model.kernels[lane / kLanes], stop, data->windows[i], data->lag);
      const Index row = stop.source * e.at.width + lane;
      const double events = data->window_weight[i] * stop.count,
                   extra = events * (e.fertility[stop.age_step] - 1);
      const Vec offspring = load(&model.reach[row]);
      const double born = sum(offspring * share);
      sums[0] -= extra * born, sums[model.at.fertility + stop.age_step] -= events * born;
      by_decay -= extra * offspring * slope;
      add(sums + model.at.surplus + row, extra * share);
    }
    add(sums + model.at.excitation + e.at.decay() + lane, by_decay);
  }

  // Each task has its own copy of the gradient, so it must not be short beside that.
  Index cascades_per_task(Index gradient_size) const {
    const Index n_stops = std::ssize(stops.stops) + 1;
    const Index per_task = std::max({Index{4096}, gradient_size / 4, n_stops / 32});
    return std::max<Index>(1, std::ssize(outcomes) * per_task / n_stops);
  }

  template <bool kSquares>
  void add_cascade(Index i, const Model& model, Determinant* determinant, double* sums) {
    const auto occurrences = stops.of(i, stops.occurrences, &Stops::Offsets::occurrence);
    const auto settings = stops.of(i, stops.settings, &Stops::Offsets::occurrence);
    const auto bins =
        model.same_bin ? stops.of(i, stops.bins, &Stops::Offsets::bin) : std::span<Bin>();
    const BaselineRates& rates = model.rates;
    const double weight = data->window_weight[i];
    for (std::size_t j = 0; Occurrence& one : occurrences) {
      const Setting& at = settings[j++];
      one.baseline = rates.by_source[one.source] * at.size * rates.by_age[at.age_step] *
                     rates.by_beat[at.beat];
      one.excited = 0;
    }
    Scan& scan = scans_[thread_index()];
    scan.open(stops, model.excitation, *data, i);
    for (Index lane = 0; const KernelLanes& kernel : model.kernels) {
      scan.forward(lane, kernel, [&](const Stop& stop, Vec read) {
        if (stop.occurrence >= 0)
          stops.occurrences[stop.occurrence].excited += std::max(sum(kernel.height * read), 0.0);
      });
      lane += kLanes;
    }
    for (const Bin& bin : bins) model.same_bin->excite(bin);

    const auto log_likelihood = [&](Vec z) {
      LogSum product;
      for (const Bin& bin : bins) determinant->multiply(bin, z, product);
      return log_rates(occurrences, z, single()) + (bins.empty() ? Vec{} : product.total());
    };
    const double expected = integrals.expected(i);
    PopularityIntegral posterior;
    const std::size_t n_blocks = model.prior.shape ? PopularityIntegral::kBlocks : 1;
    if (model.prior.shape) {
      const Gamma prior{model.prior.shape[i], model.prior.rate + expected};
      const auto n = double(data->windows[i].n_scored());
      if (!(guesses_[i].shape > 0)) guesses_[i] = {prior.shape + 0.7 * n, prior.rate};
      posterior.run(prior, n, guesses_[i], log_likelihood);
    } else {
      posterior.z[0] = splat(1), posterior.weight[0] = splat(1.0 / kLanes);
      posterior.mean = 1, posterior.mean_log = 0;
      posterior.log_integral = log_likelihood(splat(1))[0] - expected;
    }
    outcomes[i] = {posterior.mean, posterior.mean_log, expected};
    sums[0] += weight * posterior.log_integral;

    set_rate_slopes(occurrences, {posterior.z, n_blocks}, posterior.weight, single());
    for (const Bin& bin : bins) {
      double* slopes = sums + model.at.same_bin;
      for (std::size_t b = 0; b < n_blocks; ++b)
        determinant->add_slopes(bin, posterior.z[b], posterior.weight[b], kSquares ? 0 : weight,
                                slopes);
      model.same_bin->add_slopes<kSquares>(bin, weight, slopes);
    }
    for (Index lane = 0; const KernelLanes& kernel : model.kernels) {
      sums[0] += weight * scan.backward<kSquares>(lane, kernel, weight, sums + model.at.excitation,
                                                  sums + model.at.fertility);
      if (!kSquares && !model.reach.empty()) add_surplus(i, model, lane, sums);
      lane += kLanes;
    }
    double* slopes = sums + model.at.baseline;
    for (std::size_t j = 0; const Occurrence& one : occurrences) {
      const Setting& at = settings[j++];
      const double share = one.by_baseline * one.baseline;
      const auto pull = [&](Index place, double factor) {
        const double slope = share / factor;
        slopes[place] += weight * (kSquares ? slope * slope / one.count : slope);
      };
      pull(integrals.at.by_source + one.source, rates.by_source[one.source]);
      pull(integrals.at.by_age + at.age_step, rates.by_age[at.age_step]);
      pull(integrals.at.by_beat + at.beat, rates.by_beat[at.beat]);
    }
    if constexpr (!kSquares) integrals.add_slopes(i, -weight * posterior.mean, slopes);
  }

  std::optional<KernelTerms> instant_;
  std::vector<Gamma> guesses_;
  std::vector<Scan> scans_;
};

}  // namespace cohawkes
