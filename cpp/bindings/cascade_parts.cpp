#include "bindings/cascade.hpp"
#include "cascade/parts/pair_tests.hpp"

namespace cohawkes {
namespace {

using Arg = py::handle;

struct HeldLikelihood {
  ProfileSteps steps;
  PartsLikelihood core;
  std::mutex in_use;

  HeldLikelihood(std::shared_ptr<Cascades> data, const py::tuple& pairs, const py::tuple& given,
                 bool once)
      : steps(read_steps(given)), core(data, read_pairs(data->n_sources(), pairs), steps, once) {}

  Excitation excitation(const py::tuple& given) const {
    return read_excitation(*core.data, core.pairs, given, steps.n_age_steps(), kLanes);
  }

  template <class F>
  auto alone(F work) {
    py::gil_scoped_release released;
    const std::lock_guard lock(in_use);
    return work();
  }
};

// The parameters of one evaluation.
struct GivenModel {
  GivenRates rates;
  GivenPopularity popularity;
  Excitation excitation;

  GivenModel(const HeldLikelihood& self, const py::tuple& baseline, const py::object& prior,
             const py::tuple& given)
      : rates(baseline, self.core.data->n_sources(), self.steps, kSlowestDecay),
        popularity(*self.core.data, prior),
        excitation(self.excitation(given)) {}

  template <bool kSquares>
  std::vector<double> evaluate(PartsLikelihood& core) const {
    return core.evaluate<kSquares>(
        {rates.by_source.span(), rates.by_age.span(), rates.by_beat.span()},
        {popularity.shape.data(), popularity.rate}, excitation);
  }
};

// One member of each record, as an array.
template <class Record, class T, class Allocator>
py::array column(const std::vector<Record, Allocator>& records, T Record::* member) {
  Output<T> out({std::ssize(records)});
  std::transform(records.begin(), records.end(), out.data, std::mem_fn(member));
  return out.array;
}

template <bool kSquares>
py::tuple evaluate(HeldLikelihood& self, const py::tuple& baseline, const py::object& popularity,
                   const py::tuple& excitation) {
  const GivenModel model(self, baseline, popularity, excitation);
  const std::vector<double> out = self.alone([&] { return model.evaluate<kSquares>(self.core); });
  const py::array flat = new_array({std::ssize(out)}, out.data());
  const auto view = [&](Index from, std::vector<Index> shape, std::vector<Index> strides) {
    for (Index& stride : strides) stride *= sizeof(double);
    return py::array_t<double>(std::move(shape), std::move(strides),
                               static_cast<const double*>(flat.data()) + from, flat);
  };
  const auto starts = self.core.layout(model.excitation);
  const auto& b = self.core.integrals.at;
  const ExcitationLayout& at = model.excitation.at;
  const Index m = at.n_sources, n = at.n_scales, width = at.width, e = starts.excitation;
  using Outcome = PartsLikelihood::Outcome;
  const auto& outcomes = self.core.outcomes;
  return py::make_tuple(
      out[0],
      py::make_tuple(view(starts.baseline + b.by_source, {m}, {1}),
                     view(starts.baseline + b.by_age, {self.steps.n_age_steps()}, {1}),
                     view(starts.baseline + b.by_beat, {self.steps.n_beats()}, {1})),
      py::make_tuple(view(e + at.decay(), {n}, {1}), view(e + at.same_bin(), {n}, {1}),
                     view(e + at.sender(0), {m, at.rank, n}, {at.rank * width, width, 1}),
                     view(e + at.receiver(0), {m, at.rank, n}, {at.rank * width, width, 1}),
                     view(e + at.own(0), {m, n}, {width, 1}),
                     view(e + at.pair(0), {at.n_pairs, n}, {width, 1}),
                     view(starts.fertility, {std::ssize(model.excitation.fertility)}, {1})),
      py::make_tuple(column(outcomes, &Outcome::mean), column(outcomes, &Outcome::mean_log),
                     column(outcomes, &Outcome::expected)));
}

py::dict occurrences(const HeldLikelihood& self) {
  const auto& all = self.core.stops.occurrences;
  const auto& settings = self.core.stops.settings;
  return py::dict("count"_a = column(all, &Occurrence::count),
                  "baseline"_a = column(all, &Occurrence::baseline),
                  "by_baseline"_a = column(all, &Occurrence::by_baseline),
                  "by_excited"_a = column(all, &Occurrence::by_excited),
                  "time"_a = column(settings, &Setting::time),
                  "cascade"_a = column(settings, &Setting::cascade),
                  "age_step"_a = column(settings, &Setting::age_step),
                  "beat"_a = column(settings, &Setting::beat));
}

py::array rates_by_scale(HeldLikelihood& self, const py::tuple& excitation) {
  const Excitation e = self.excitation(excitation);
  Output<> out({std::ssize(self.core.stops.occurrences), e.at.n_scales});
  self.alone([&] { self.core.rates_by_scale(e, out.data); });
  return out.array;
}

py::tuple test_pairs(HeldLikelihood& self, const py::tuple& baseline, const py::object& popularity,
                     const py::tuple& excitation, const py::tuple& kernels_in, Arg slopes_in,
                     Arg allowed_in, double price, double least_gain) {
  const GivenModel model(self, baseline, popularity, excitation);
  const Excitation kernels = self.excitation(kernels_in);
  const Index m = kernels.at.n_sources;
  const auto slopes = Input<double>("slopes", slopes_in, {m, 2}).within(-kLargest, kLargest);
  const auto allowed =
      allowed_in.is_none() ? Input<double>() : Input<double>("allowed", allowed_in, {m, m});
  const std::vector<PairResult> found = self.alone([&] {
    model.evaluate<false>(self.core);
    return PairTests(self.core, model.excitation,
                     {slopes.data(), kernels, allowed.data(), price, least_gain})
        .run();
  });
  return py::make_tuple(column(found, &PairResult::from), column(found, &PairResult::to),
                        column(found, &PairResult::gain), column(found, &PairResult::estimate),
                        column(found, &PairResult::variance));
}

}  // namespace

void bind_cascade_parts(py::module_& module) {
  py::class_<HeldLikelihood>(module, "PartsLikelihood", py::module_local(),
                             "The likelihood of cascades with parts, for one list of pairs.")
      .def(py::init<std::shared_ptr<Cascades>, const py::tuple&, const py::tuple&, bool>(),
           py::arg("cascades").none(false), "pairs"_a, "steps"_a, "once"_a)
      .def("gradient", &evaluate<false>, "baseline"_a, "popularity"_a, "excitation"_a,
           "(value without the priors' constants, slopes in the baseline, slopes in the "
           "excitation, by cascade (mean popularity, its mean log, baseline events at 1)).")
      .def("curvature", &evaluate<true>, "baseline"_a, "popularity"_a, "excitation"_a,
           "As `gradient`, with about minus the Hessian's diagonal in place of the slopes.")
      .def("occurrences", &occurrences,
           "Columns by source and instant with scored events, as of the last evaluation.")
      .def("rates_by_scale", &rates_by_scale, "excitation"_a, "(occurrences, scales) rates.")
      .def("test_pairs", &test_pairs, "baseline"_a, "popularity"_a, "excitation"_a, py::kw_only(),
           "kernels"_a, "slopes"_a, "allowed"_a, "price"_a, "least_gain"_a,
           "(senders, targets, gain, estimate, variance) of the pairs that the data support.");
}

}  // namespace cohawkes
