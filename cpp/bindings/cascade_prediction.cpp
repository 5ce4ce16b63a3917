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
        excitation(read_excitation(*data, read_pairs(data->n_sources(), pairs), given, 1)),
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

}  // namespace

void bind_cascade_prediction(py::module_& module) {
  using Tuple = const py::tuple&;
  py::class_<Predictor>(module, "CascadePredictor", py::module_local(),
                        "What one model says about cascades and their futures.")
      .def(py::init<std::shared_ptr<Cascades>, Tuple, Arg, Arg>(), py::arg("cascades").none(false),
           "factors"_a, "decay"_a, "shares"_a = py::none())
      .def(py::init<std::shared_ptr<Cascades>, Tuple, Tuple, Tuple, const py::object&, Tuple, bool,
                    bool, Arg>(),
           py::arg("cascades").none(false), py::kw_only(), "pairs"_a, "steps"_a, "baseline"_a,
           "popularity"_a, "excitation"_a, "once"_a, "binned_future"_a, "memory"_a)
      .def("event_terms", &event_terms, "since"_a = -kInfinity,
           "Rows (intensity, hazard since the time before, background share) by event, NaN where "
           "it is not scored; and each window's hazard after its last event.")
      .def("residuals", &residuals, "since"_a, "seed"_a,
           "Rescaled gaps by event, NaN where it is not scored; and each window's last gap.")
      .def("intensity", &intensity, "times"_a, "(N, times, M) intensities at sorted times.")
      .def("summarise", &summarise, "The (N, width) memory with which later windows continue.")
      .def("outlook", &outlook, "time"_a,
           "(hazard from each window's end, intensity) of all sources at a later time.")
      .def("next_times", &next_time_quantiles, "levels"_a,
           "Quantiles of the time of the next event.")
      .def("count_quantiles", &count_quantiles, "horizon"_a, "levels"_a, "n_paths"_a, "seed"_a,
           "max_events"_a, "The (N, M, levels) quantiles of simulated counts.")
      .def("counts", &counts, "edges"_a, "levels"_a, "by_source"_a, "n_paths"_a, "seed"_a,
           "max_events"_a,
           "(N, cells) means and (N, cells, levels) quantiles, by period and source.")
      .def("totals", &totals, "edges"_a, "by_source"_a, "n_paths"_a, "seed"_a, "max_events"_a,
           "(paths, cells) simulated counts by period and source, summed over the cascades.")
      .def("simulate", &simulate, "horizon"_a, "n_paths"_a, "seed"_a, "max_events"_a,
           "(times, offsets, sources) of n_paths continuations of each cascade.");
}

}  // namespace cohawkes
