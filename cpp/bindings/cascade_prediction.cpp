#include "bindings/cascade.hpp"
#include "cascade/predict/future.hpp"

namespace cohawkes {
namespace {

using Arg = py::handle;

// A model with the arrays that it reads.
struct Predictor {
  std::shared_ptr<const Cascades> data;
  Excitation excitation;
  std::vector<double> baseline;
  GivenPopularity popularity;
  Input<double> memory;
  std::optional<CascadeIntensity> model;

  Predictor(std::shared_ptr<Cascades> cascades, const py::tuple& factors, Arg decay, Arg shares)
      : data(std::move(cascades)), popularity(*data, py::none()) {
    const GivenFactors given(*data, factors);
    excitation = as_excitation(given.view(), read_kernel(*data, decay, shares), data->n_sources());
    const double ones[] = {1, 1};
    start(given.baseline.span(), Profile({}, ones, {ones, 1}), false, data->lag > 0);
  }

  Predictor(std::shared_ptr<Cascades> cascades, const py::tuple& pairs, const py::tuple& steps_in,
            const py::tuple& rates_in, const py::object& prior, const py::tuple& given, bool once,
            bool binned_future, Arg memory_in)
      : data(std::move(cascades)),
        excitation(read_excitation(*data, read_pairs(data->n_sources(), pairs), given,
                                   read_steps(steps_in).n_age_steps(), 1)),
        popularity(*data, prior) {
    ProfileSteps steps = read_steps(steps_in);
    const GivenRates rates(rates_in, data->n_sources(), steps, 0);
    start(rates.by_source.span(),
          Profile(std::move(steps), rates.by_age.span(), rates.by_beat.span()), once,
          binned_future && data->lag > 0);
    if (memory_in.is_none()) return;
    memory =
        Input<double>("memory", memory_in, {size(), model->summary_width()}).within(-1, kLargest);
    model->memory = memory.span();
  }

  Index size() const { return std::ssize(data->windows); }

  template <class F>
  void run(F work) const {
    py::gil_scoped_release released;
    work(*model);
  }

 private:
  void start(std::span<const double> rates, Profile profile, bool once, bool binned_future) {
    baseline.assign(rates.begin(), rates.end());
    model.emplace(CascadeIntensity{*data,
                                   excitation,
                                   baseline,
                                   std::move(profile),
                                   once,
                                   binned_future,
                                   popularity.shape.span(),
                                   popularity.rate,
                                   {}});
    model->prepare();
  }
};

Output<> by_event(const Predictor& self, Index n_rows) {
  Output<> rows({n_rows, self.data->n_events()});
  std::fill_n(rows.data, n_rows * self.data->n_events(), NAN);
  return rows;
}

py::tuple event_terms(const Predictor& self, double since) {
  const Output<> terms = by_event(self, 3), tail({self.size()});
  const Index n = self.data->n_events();
  self.run([&](auto& model) {
    score_events(model, since, terms.data, terms.data + n, terms.data + 2 * n, tail.data);
  });
  return py::make_tuple(terms.array, tail.array);
}

py::tuple residuals(const Predictor& self, double since, std::uint64_t seed) {
  const Output<> gaps = by_event(self, 1), tail({self.size()});
  self.run([&](auto& model) { rescale_gaps(model, since, seed, gaps.data, tail.data); });
  return py::make_tuple(gaps.array[py::int_(0)], tail.array);
}

py::array intensity(const Predictor& self, Arg times_in) {
  const auto times = Input<double>("times", times_in, {kAny}).within(-kLargest, kLargest);
  if (!std::is_sorted(times.span().begin(), times.span().end())) fail("times must be sorted");
  const Output<> rates({self.size(), times.size(), self.data->n_sources()});
  self.run([&](auto& model) { rates_on_grid(model, times.span(), rates.data); });
  return rates.array;
}

py::array summarise(const Predictor& self) {
  const Output<> rows({self.size(), self.model->summary_width()});
  self.run([&](auto& model) { summarise_cascades(model, rows.data); });
  return rows.array;
}

py::tuple outlook(const Predictor& self, Arg time_in) {
  const Numbers given("time", time_in);
  const PerSequence time = given.within(-kLargest, kLargest).per_sequence(self.size());
  const Output<> hazard({self.size()}), rate({self.size()});
  self.run([&](auto& model) { look_ahead(model, time, hazard.data, rate.data); });
  return py::make_tuple(hazard.array, rate.array);
}

py::array next_time_quantiles(const Predictor& self, Arg levels_in) {
  const auto levels = Input<double>("levels", levels_in, {kAny}).within(0, 1 - 1e-12);
  const Output<> times({self.size(), levels.size()});
  self.run([&](auto& model) { next_times(model, levels.span(), times.data); });
  return times.array;
}

Input<double> read_edges(Arg given) {
  auto edges = Input<double>("edges", given, {kAny}).within(0, kLargest);
  if (edges.size() < 1 || !std::is_sorted(edges.span().begin(), edges.span().end()))
    fail("edges must be sorted, and not empty");
  return edges;
}

constexpr double kOne = 1;

py::tuple count_by_cascade(const Counting& counting, Index n_cascades, Arg levels_in) {
  const auto levels = Input<double>("levels", levels_in, {kAny}).within(0, 1);
  check_simulation(1, counting.n_paths, counting.max_events);
  const Output<> mean({n_cascades, counting.n_cells()});
  const Output<Index> quantiles({n_cascades, counting.n_cells(), levels.size()});
  {
    py::gil_scoped_release released;
    counting.by_cascade(levels.span(), mean.data, quantiles.data);
  }
  return py::make_tuple(mean.array, quantiles.array);
}

py::tuple counts(const Predictor& self, Arg edges_in, Arg levels, bool by_source, Index n_paths,
                 std::uint64_t seed, Index max_events) {
  const auto edges = read_edges(edges_in);
  return count_by_cascade(
      {*self.model, edges.span(), {&kOne, 0}, by_source, n_paths, seed, max_events}, self.size(),
      levels);
}

py::object count_quantiles(const Predictor& self, Arg horizon_in, Arg levels, Index n_paths,
                           std::uint64_t seed, Index max_events) {
  const Numbers given("horizon", horizon_in);
  const PerSequence horizon = given.within(0, kLargest).per_sequence(self.size());
  return count_by_cascade({*self.model, {&kOne, 1}, horizon, true, n_paths, seed, max_events},
                          self.size(), levels)[1];
}

py::array totals(const Predictor& self, Arg edges_in, bool by_source, Index n_paths,
                 std::uint64_t seed, Index max_events) {
  const auto edges = read_edges(edges_in);
  check_simulation(1, n_paths, max_events);
  const Counting counting{*self.model, edges.span(), {&kOne, 0}, by_source,
                          n_paths,     seed,         max_events};
  const Output<Index> out({n_paths, counting.n_cells()});
  self.run([&](auto&) { counting.in_total(out.data); });
  return out.array;
}

py::tuple simulate(const Predictor& self, Arg horizon_in, Index n_paths, std::uint64_t seed,
                   Index max_events) {
  const Numbers given("horizon", horizon_in);
  const PerSequence horizon = given.within(0, kLargest).per_sequence(self.size());
  check_simulation(self.size(), n_paths, max_events);
  const Output<Index> offsets({self.size() * n_paths + 1});
  PathSet<Birth> paths(self.size() * n_paths, max_events, offsets.data);
  self.run([&](auto& model) { draw_paths(model, horizon, n_paths, seed, max_events, paths); });
  const Output<> times({paths.size()});
  const Output<Source> sources({paths.size()});
  paths.drain([&](Index group, Index row, const Birth& birth) {
    times.data[row] = self.data->windows[group / n_paths].end + birth.wait;
    sources.data[row] = birth.source;
  });
  return py::make_tuple(times.array, offsets.array, sources.array);
}

constexpr const char* kPredictor = R"(
What one model says about N cascades over M sources, and about their futures.

Parameters
----------
cascades : Cascades
    The events so far.
factors : tuple
    (baseline, sender, receiver, own), as `CascadeLikelihood` takes them.
decay : float or (P,) array
    One over the mean delay of an offspring, for each time scale.
shares : (P,) array, optional
    The share of offspring on each time scale.
)";

constexpr const char* kEventTerms = R"(
What each event contributes to the log-likelihood.

Parameters
----------
since : float
    Only events from this time on are scored.

Returns
-------
terms : (3, events) array
    The intensity, the hazard since the time before and the baseline's share; NaN if not scored.
tail : (N,) array
    Each window's hazard after its last event.
)";

constexpr const char* kOutlook = R"(
All sources together at a later time, if no event comes before it.

Parameters
----------
time : float or (N,) array
    At or after each window's end.

Returns
-------
hazard, intensity : (N,) arrays
    The intensity's integral from the window's end, and its value at that time.
)";

constexpr const char* kNextTimes = R"(
When each cascade's next event falls.

Parameters
----------
levels : array
    The levels of the quantiles, between 0 and 1.

Returns
-------
(N, levels) array
    Quantiles of its time.
)";

constexpr const char* kCountQuantiles = R"(
Quantiles of the future counts, from simulated paths.

Parameters
----------
horizon : float or (N,) array
    How far to look from each window's end.
levels : array
    The levels of the quantiles, between 0 and 1.
n_paths : int
    How many futures to draw for each cascade.
seed : int
    The same seed gives the same futures.
max_events : int
    More events than this raise an error.

Returns
-------
(N, M, levels) array
    Whole counts.
)";

constexpr const char* kSimulate = R"(
Draw continuations of each cascade.

Parameters
----------
horizon : float or (N,) array
    How far to look from each window's end.
n_paths : int
    How many futures to draw for each cascade.
seed : int
    The same seed gives the same futures.
max_events : int
    More events than this raise an error.

Returns
-------
times, offsets, sources : arrays
    Path p of cascade i is group ``i * n_paths + p`` of the offsets.
)";

}  // namespace

void bind_cascade_prediction(py::module_& module) {
  using Tuple = const py::tuple&;
  py::class_<Predictor>(module, "CascadePredictor", py::module_local(), kPredictor)
      .def(py::init<std::shared_ptr<Cascades>, Tuple, Arg, Arg>(), py::arg("cascades").none(false),
           "factors"_a, "decay"_a, "shares"_a = py::none())
      .def(py::init<std::shared_ptr<Cascades>, Tuple, Tuple, Tuple, const py::object&, Tuple, bool,
                    bool, Arg>(),
           py::arg("cascades").none(false), py::kw_only(), "pairs"_a, "steps"_a, "baseline"_a,
           "popularity"_a, "excitation"_a, "once"_a, "binned_future"_a, "memory"_a)
      .def("event_terms", &event_terms, "since"_a = -kInfinity, kEventTerms)
      .def("residuals", &residuals, "since"_a, "seed"_a,
           "Rescaled gaps by event, NaN where it is not scored; and each window's last "
           "gap.\n\n:meta private:")
      .def("intensity", &intensity, "times"_a,
           "(N, times, M) intensities at sorted times.\n\n:meta private:")
      .def("summarise", &summarise,
           "The (N, width) memory with which later windows continue.\n\n:meta private:")
      .def("outlook", &outlook, "time"_a, kOutlook)
      .def("next_times", &next_time_quantiles, "levels"_a, kNextTimes)
      .def("count_quantiles", &count_quantiles, "horizon"_a, "levels"_a, "n_paths"_a, "seed"_a,
           "max_events"_a, kCountQuantiles)
      .def("counts", &counts, "edges"_a, "levels"_a, "by_source"_a, "n_paths"_a, "seed"_a,
           "max_events"_a,
           "(N, cells) means and (N, cells, levels) quantiles, by period and source.\n\n:meta "
           "private:")
      .def("totals", &totals, "edges"_a, "by_source"_a, "n_paths"_a, "seed"_a, "max_events"_a,
           "(paths, cells) simulated counts by period and source, summed over the "
           "cascades.\n\n:meta private:")
      .def("simulate", &simulate, "horizon"_a, "n_paths"_a, "seed"_a, "max_events"_a, kSimulate);
}

}  // namespace cohawkes
