#include "bindings/intensity.hpp"
#include "bindings/univariate.hpp"
#include "predict/predictor.hpp"

namespace cohawkes {
namespace sequence {
namespace {

using Arg = py::handle;

// From (knots, left values, right values, periodic), or None.
Curve read_curve(const char* name, Arg given) {
  if (given.is_none()) return {};
  const py::tuple parts(py::reinterpret_borrow<py::object>(given));
  if (parts.size() != 4) fail(name, " must be (knots, left, right, periodic)");
  const auto knots = Input<double>(name, parts[0], {kAny}).within(-kLargest, kLargest);
  const auto span = knots.span();
  if (knots.size() < 2 || std::ranges::adjacent_find(span, std::greater_equal()) != span.end()) {
    fail(name, " needs two or more knots, in rising order");
  }
  const auto side = [&](int j) {
    return Input<double>(name, parts[j], {knots.size() - 1}).within(1e-30, 1e30);
  };
  return {span, side(1).data(), side(2).data(), py::bool_(parts[3])};
}

std::shared_ptr<HeldIntensity> make_intensity(Arg baseline_in, Arg columns_in, Index n_received,
                                              Arg paced_in, Arg ages_in, Arg leaving_in,
                                              bool leaves, bool catch_all, Arg drift, Arg gap,
                                              Arg shared, Arg days, double own_weight, double day,
                                              double midnight) {
  auto held = std::make_shared<HeldIntensity>();
  Intensity& model = held->view;
  const auto table = [&](const char* name, Arg given, std::initializer_list<Index> shape) {
    const auto& array =
        held->arrays.emplace_back(Input<double>(name, given, shape).within(0, kLargest));
    const Index width = array.shape(int(array.ndim()) - 1);
    return Field{array.data(), 0, array.size() / std::max<Index>(array.shape(0), 1), width};
  };
  const auto check_decays = [&](const char* name, const Field& decay, Index count) {
    for (Index j = 0; j < model.n_components * count; ++j) {
      if (decay(0, j / count, j % count) < kSlowestDecay) fail(name, " holds a decay below 1e-100");
    }
  };
  model.baseline = table("baseline", baseline_in, {kAny, 2});
  const Index k = model.n_components = held->arrays.back().shape(0);
  model.excitation = table("columns", columns_in, {k, kAny, 3});
  const Index d = model.n_columns = held->arrays.back().shape(1);
  model.n_own = d - n_received;
  if (k < 1 || std::min(model.n_own, n_received) < 0 ||
      std::max(model.n_own, n_received) > kMaxScales) {
    fail("an intensity needs a component, and at most ", kMaxScales, " own and received columns");
  }
  check_decays("columns", model.decay = model.excitation.shifted(1), d);
  bool adapts = false;
  for (Index j = 0; j < k; ++j) adapts |= model.baseline.shifted(1)(0, j) > 0;
  for (Index j = 0; j < k * d; ++j) adapts |= model.excitation.shifted(2)(0, j / d, j % d) > 0;
  if (adapts)
    model.baseline_spread = model.baseline.shifted(1), model.spread = model.excitation.shifted(2);
  if (!paced_in.is_none()) model.paced = {table("paced", paced_in, {d}).data, 0, 0, 1};
  if (!ages_in.is_none()) {
    model.age_height = table("ages", ages_in, {k, kAny, 2});
    if ((model.n_ages = held->arrays.back().shape(1)) > kMaxAges)
      fail("ages has more than ", kMaxAges, " terms");
    check_decays("ages", model.age_decay = model.age_height.shifted(1), model.n_ages);
  }
  if (!drift.is_none()) model.drift = table("drift", drift, {k, 1});
  model.catch_all = catch_all;
  if (!leaving_in.is_none()) {
    model.loyalty = (model.leave_odds = table("leaving", leaving_in, {k, 3})).shifted(1);
    model.attrition = model.leave_odds.shifted(2);
    model.leaves = leaves;
  }
  if (!(0 <= own_weight && own_weight <= kLargest && 1e-30 < day && day < 1e30 &&
        std::abs(midnight) <= kLargest)) {
    fail("own_weight, day and midnight must be finite, and the first two not negative");
  }
  model.pacing = {read_curve("gap", gap),
                  read_curve("shared", shared),
                  read_curve("days", days),
                  own_weight,
                  day,
                  midnight};
  if (model.pacing.days && !model.pacing.shared) fail("days needs a shared rhythm too");
  return held;
}

std::shared_ptr<HeldIntensity> of_particles(Arg particles_in, Index n_sequences) {
  auto held = std::make_shared<HeldIntensity>();
  const auto& values = held->arrays.emplace_back(read_particles(particles_in, n_sequences));
  Intensity& model = held->view;
  model.n_components = values.shape(1);
  model.n_columns = model.n_own = values.shape(2) / 2;
  if (values.shape(0) != 1) held->n_subjects = n_sequences;
  model.baseline = {values.data(), values.shape(0) == 1 ? 0 : values.shape(1) * values.shape(2),
                    values.shape(2), 1};
  model.excitation = model.baseline.shifted(1);
  model.decay = model.excitation.shifted(model.n_own);
  return held;
}

std::shared_ptr<HeldStreams> make_predictor(std::shared_ptr<HeldIntensity> intensity,
                                            const HeldSequences& sequences, Arg log_weights,
                                            const HeldSequences* received, Arg log_scale,
                                            Arg memory, std::shared_ptr<HeldStreams> mail) {
  auto held = std::make_shared<HeldStreams>();
  const Intensity& model = intensity->view;
  const Index n = sequences.view.size();
  if ((intensity->n_subjects != kAny && intensity->n_subjects != n) ||
      (received && received->view.size() != n) || (mail && mail->size() != n)) {
    fail("the particles, received and mail must each be for the ", n, " sequences");
  }
  held->intensity = intensity, held->mail = mail, held->own = sequences;
  held->view.own = &held->own.view;
  if (received) held->view.received = &(held->received = *received).view;
  const auto rows = [&](const char* name, Arg given, Index width, double low,
                        double high) -> Field {
    if (given.is_none()) return {};
    const auto& array =
        held->arrays.emplace_back(Input<double>(name, given, {kAny, width}).within(low, high));
    if (array.shape(0) != n && array.shape(0) != 1)
      fail(name, " has ", array.shape(0), " rows for ", n, " sequences");
    return {array.data(), array.shape(0) == 1 ? 0 : width, 1, 0};
  };
  held->view.log_weight = rows("log_weights", log_weights, model.n_components, -kInfinity, 1e200);
  held->view.log_scale = rows("log_scale", log_scale, 1, -100, 100);
  held->view.memory = rows("memory", memory, State::memory_size(model), -kInfinity, 1e200);
  return held;
}

// Calls use(predictor) without the GIL.
template <class F>
void run(const HeldStreams& self, F use) {
  py::gil_scoped_release released;
  std::optional<Predictor> mail;
  if (self.mail) mail.emplace(self.mail->intensity->view, self.mail->view, nullptr);
  use(Predictor(self.intensity->view, self.view, mail ? &*mail : nullptr));
}

struct HeldDrawing {
  Input<Index> streams;
  Drawing view;

  HeldDrawing(Index n_paths, std::uint64_t seed, Index max_events, Arg streams_in, double effort,
              double precision)
      : streams(streams_in.is_none() ? Input<Index>()
                                     : Input<Index>("streams", streams_in, {kAny})),
        view{seed, streams.data(), n_paths, max_events, effort, precision} {
    check_simulation(1, n_paths, max_events);
  }

  const Drawing& of(const HeldStreams& self) const {
    if (view.streams && streams.size() != self.size())
      fail("streams needs one number for each sequence");
    return view;
  }
};

Input<double> read_sorted(const char* name, Arg given, double low) {
  auto values = Input<double>(name, given, {kAny}).within(low, kLargest);
  check_sorted(name, values.span(), std::array{Index{0}, values.size()});
  return values;
}

Input<double> read_edges(Arg given) {
  auto edges = read_sorted("horizon", given, 0);
  if (!edges.size()) fail("horizon holds no period");
  return edges;
}

PerSequence read_since(const HeldStreams& self, const Numbers& since) {
  return since.size() ? since.within(-kInfinity, kInfinity).per_sequence(self.size())
                      : PerSequence{};
}

py::array log_likelihoods(const HeldStreams& self, Arg since_in) {
  const Numbers since("since", since_in);
  Output<> values({self.size()});
  run(self, [&, from = read_since(self, since)](const Predictor& p) {
    p.log_likelihoods(from, values.data);
  });
  return values.array;
}

py::tuple event_terms(const HeldStreams& self, Arg since_in) {
  const Numbers since("since", since_in);
  std::vector<Index> rows(self.size() + 1);
  for (Index i = 0; i < self.size(); ++i) {
    rows[i + 1] = rows[i] + self.own.view.windows[i].n_scored();
  }
  const Index n = rows.back();
  Output<> terms({3, n}), tail({self.size()});
  std::fill_n(terms.data, 3 * n, NAN);
  run(self, [&, from = read_since(self, since)](const Predictor& p) {
    p.event_terms(from, rows.data(), terms.data, terms.data + n, terms.data + 2 * n, tail.data);
  });
  return py::make_tuple(terms.array, tail.array);
}

py::array intensity(const HeldStreams& self, Arg grid_in) {
  const auto grid = read_sorted("grid", grid_in, -kLargest);
  Output<> rates({self.size(), grid.size()});
  run(self, [&](const Predictor& p) { p.intensity(grid.span(), rates.data); });
  return rates.array;
}

py::tuple outlook(const HeldStreams& self, Arg waits_in, const HeldDrawing* drawing) {
  const auto waits = Input<double>("wait", waits_in, {kAny, kAny}).within(0, kLargest);
  const Index count = waits.shape(1);
  if ((waits.shape(0) != 1 && waits.shape(0) != self.size()) || count < 1) {
    fail("wait has ", waits.shape(0), " rows of ", count, " for ", self.size(), " sequences");
  }
  Output<> hazard({self.size(), count}), rate({self.size(), count});
  run(self, [&, how = drawing ? drawing->of(self) : Drawing{}](const Predictor& p) {
    p.outlook({waits.data(), waits.shape(0) == 1 ? 0 : count, 0, 1}, count, how, hazard.data,
              rate.data);
  });
  return py::make_tuple(hazard.array, rate.array);
}

py::array waiting_times(const HeldStreams& self, Arg levels_in) {
  const auto levels = Input<double>("levels", levels_in, {kAny}).within(0, 1 - 1e-12);
  Output<> waits({self.size(), levels.size()});
  run(self, [&](const Predictor& p) { p.waiting_times(levels.span(), waits.data); });
  return waits.array;
}

py::array remember(const HeldStreams& self) {
  Output<> memory({self.size(), State::memory_size(self.intensity->view)});
  run(self, [&](const Predictor& p) { p.remember(memory.data); });
  return memory.array;
}

py::tuple describe(const HeldStreams& self) {
  const Intensity& model = self.intensity->view;
  Output<> chances({self.size(), model.n_components}), alive({self.size()}),
      parameters({self.size(), 1 + 2 * model.n_own});
  run(self, [&](const Predictor& p) { p.describe(chances.data, alive.data, parameters.data); });
  return py::make_tuple(chances.array, alive.array, parameters.array);
}

py::tuple counts(const HeldStreams& self, Arg edges_in, Arg levels_in, const HeldDrawing& drawing) {
  const auto edges = read_edges(edges_in);
  const auto levels = Input<double>("levels", levels_in, {kAny}).within(0, 1);
  Output<> expected({self.size(), edges.size()});
  Output<Index> quantiles({self.size(), edges.size(), levels.size()});
  run(self, [&, how = drawing.of(self)](const Predictor& p) {
    p.counts(edges.span(), levels.span(), how, expected.data, quantiles.data);
  });
  return py::make_tuple(expected.array, quantiles.array);
}

py::array totals(const HeldStreams& self, Arg edges_in, const HeldDrawing& drawing) {
  const auto edges = read_edges(edges_in);
  Output<> sums({1 + drawing.view.n_paths, edges.size()});
  run(self,
      [&, how = drawing.of(self)](const Predictor& p) { p.totals(edges.span(), how, sums.data); });
  return sums.array;
}

py::tuple simulate(const HeldStreams& self, Arg horizon_in, const HeldDrawing& drawing) {
  const Numbers given("horizon", horizon_in);
  const PerSequence horizon = given.within(0, kLargest).per_sequence(self.size());
  const Drawing& how = drawing.of(self);
  check_simulation(self.size(), how.n_paths, how.max_events);
  Output<Index> offsets({self.size() * how.n_paths + 1});
  PathSet<double> paths(self.size() * how.n_paths, how.max_events, offsets.data);
  run(self, [&](const Predictor& p) { p.simulate(horizon, how, paths); });
  Output<> times({paths.size()});
  paths.drain([&](Index group, Index row, double wait) {
    times.data[row] = self.own.view.windows[group / how.n_paths].end + wait;
  });
  return py::make_tuple(times.array, offsets.array);
}

}  // namespace
}  // namespace sequence

void bind_prediction(py::module_& module) {
  using namespace sequence;
  const auto none = py::none();
  py::class_<HeldIntensity, std::shared_ptr<HeldIntensity>>(
      module, "Intensity", py::module_local(),
      "A mixture of intensities for sequences without sources. See cpp/intensity/intensity.hpp.")
      .def(py::init(&make_intensity), "baseline"_a, "columns"_a, py::kw_only(), "n_received"_a = 0,
           "paced"_a = none, "ages"_a = none, "leaving"_a = none, "leaves"_a = true,
           "catch_all"_a = false, "drift"_a = none, "gap"_a = none, "shared"_a = none,
           "days"_a = none, "own_weight"_a = 0.0, "day"_a = 1.0, "midnight"_a = 0.0)
      .def_static("of_particles", &of_particles, "particles"_a, "n_sequences"_a,
                  "A plain intensity whose components are particles.")
      .def_property_readonly(
          "memory_size", [](const HeldIntensity& self) { return State::memory_size(self.view); });
  py::class_<HeldDrawing>(module, "Drawing", py::module_local(),
                          "How many paths to draw, and from which random numbers.")
      .def(py::init<Index, std::uint64_t, Index, Arg, double, double>(), "n_paths"_a, "seed"_a,
           "max_events"_a, "streams"_a = none, "effort"_a = kInfinity, "precision"_a = 0.0);
  PredictorClass predictor(module, "SequencePredictor", py::module_local(),
                           "What an intensity says about sequences and their futures.");
  predictor
      .def(py::init(&make_predictor), py::arg("intensity").none(false), "sequences"_a,
           "log_weights"_a = none, py::kw_only(), "received"_a = none, "log_scale"_a = none,
           "memory"_a = none, "mail"_a = none)
      .def("log_likelihoods", &log_likelihoods, "since"_a = none,
           "By sequence, given the events before `since`.")
      .def("event_terms", &event_terms, "since"_a = none,
           "Rows (intensity, hazard since the event before, background share) by scored event, NaN "
           "before `since`; and each window's hazard after its last event.")
      .def("intensity", &sequence::intensity, "grid"_a,
           "The (N, grid) intensities at sorted times.")
      .def("outlook", &outlook, "waits"_a, "drawing"_a = none,
           "(hazard, intensity) after each of the sorted (N or 1, G) waits from each window's end.")
      .def("waiting_times", &waiting_times, "levels"_a,
           "The (N, levels) quantiles of the wait from each window's end to the next event.")
      .def("remember", &remember, "The (N, memory_size) states at the windows' ends.")
      .def("describe", &describe,
           "At the windows' ends: (chances of the components, of being alive, mean parameters).")
      .def("counts", &counts, "edges"_a, "levels"_a, "drawing"_a,
           "Means (N, periods) and quantiles (N, periods, levels) of the counts up to each wait in "
           "`edges`.")
      .def("totals", &totals, "edges"_a, "drawing"_a,
           "Those counts summed over the sequences: their mean, and then each path's.")
      .def("simulate", &simulate, "horizon"_a, "drawing"_a,
           "(times, offsets) of the paths that continue each sequence.");
  bind_gradient(predictor);
}

}  // namespace cohawkes
