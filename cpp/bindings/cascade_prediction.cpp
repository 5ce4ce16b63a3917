#include "bindings/cascade.hpp"
#include "cascade/simulate.hpp"

namespace cohawkes {
namespace {

using Arg = py::handle;

// A model with the arrays that it reads.
struct Predictor {
  std::shared_ptr<const Cascades> data;
  GivenFactors factors;
  CascadeModel model;

  Predictor(std::shared_ptr<Cascades> cascades, const py::tuple& given, Arg decay, Arg shares)
      : data(std::move(cascades)),
        factors(*data, given),
        model(*data, factors.view(), read_shapes(*data, decay, shares)) {}

  Index size() const { return std::ssize(data->windows); }

  template <class F>
  void for_each_cascade(F visit) const {
    py::gil_scoped_release released;
    parallel_ranges(size(), std::max<Index>(1, size() / 256), [&](Index from, Index to) {
      Walker walker(model);
      for (Index i = from; i < to; ++i, poll_interrupt()) visit(walker, i, data->windows[i]);
    });
  }

  CascadeSimulator simulator(PerSequence horizon, Index max_events) const {
    double earliest = kInfinity, latest = -kInfinity;
    for (Index i = 0; i < size(); ++i) {
      earliest = std::min(earliest, data->windows[i].end);
      latest = std::max(latest, data->windows[i].end + horizon[i]);
    }
    return {model, earliest, latest, max_events};
  }
};

py::tuple event_terms(const Predictor& self) {
  const Cascades& data = *self.data;
  Output<> terms({4, data.n_events()}), tail({self.size()});
  std::fill_n(terms.data, 4 * data.n_events(), NAN);
  double *rate = terms.data, *hazard = rate + data.n_events(),
         *background = hazard + data.n_events(), *in_bin = background + data.n_events();
  self.for_each_cascade([&](Walker& walker, Index i, const Window& w) {
    walker.open(w);
    for (Index first = w.first, stop = first; first < w.stop; first = stop) {
      const double quiet = walker.advance(data.time[first]);
      for (; stop < w.stop && (stop == first || data.gap[stop] == 0); ++stop) {
        const double baseline = self.model.factors.baseline[data.source[stop]] * data.size[stop];
        rate[stop] = baseline + walker.excited(data.source[stop], data.gate(stop));
        background[stop] = baseline / rate[stop];
      }
      const double during = data.lag > 0 ? walker.advance(data.time[first] + data.lag) : 0;
      for (Index n = first; n < stop; ++n) {
        hazard[n] = n == first ? quiet + during : 0;
        in_bin[n] = during;
        walker.add(data.source[n]);
        if (n % 4096 == 0) poll_interrupt();
      }
    }
    tail.data[i] = walker.advance(w.end);
  });
  return py::make_tuple(terms.array, tail.array);
}

py::tuple outlook(const Predictor& self, Arg time_in) {
  const Numbers given("time", time_in);
  const PerSequence time = given.within(-kLargest, kLargest).per_sequence(self.size());
  Output<> hazard({self.size()}), rate({self.size()});
  self.for_each_cascade([&](Walker& walker, Index i, const Window& w) {
    if (time[i] < w.end) fail("time=", time[i], " is before the end of sequence ", i);
    walker.open({w.begin, w.stop, w.stop, w.end, w.end}, time[i]);
    hazard.data[i] = walker.advance(time[i]);
    rate.data[i] = self.data->lag > 0 ? walker.look(1).hazard : walker.look(0).rate;
  });
  return py::make_tuple(hazard.array, rate.array);
}

py::array next_times(const Predictor& self, Arg levels_in) {
  const auto levels = Input<double>("levels", levels_in, {kAny}).within(0, 1 - 1e-12);
  Output<> times({self.size(), levels.size()});
  self.for_each_cascade([&](Walker& walker, Index i, const Window& w) {
    for (Index q = 0; q < levels.size(); ++q) {
      walker.open({w.begin, w.stop, w.stop, w.end, w.end});
      times.data[i * levels.size() + q] = walker.advance_by_hazard(-std::log1p(-levels[q]));
    }
  });
  return times.array;
}

py::array count_quantiles(const Predictor& self, Arg horizon_in, Arg levels_in, Index n_paths,
                          std::uint64_t seed, Index max_events) {
  const Numbers given("horizon", horizon_in);
  const PerSequence horizon = given.within(0, kLargest).per_sequence(self.size());
  const auto levels = Input<double>("levels", levels_in, {kAny}).within(0, 1);
  check_simulation(1, n_paths, max_events);
  const Index m = self.data->n_sources();
  const CascadeSimulator simulator = self.simulator(horizon, max_events);
  Output<Index> quantiles({self.size(), m, levels.size()});
  self.for_each_cascade([&](Walker&, Index i, const Window& w) {
    const Choices legacy = simulator.legacy(w);
    Random random(seed, i);
    Buffer<Birth> buffer;
    // Most sources are silent on most paths, so only the other counts are kept.
    std::vector<std::vector<Index>> counts(m);
    std::vector<Index> last_path(m, -1);
    for (Index path = 0; path < n_paths; ++path) {
      const auto births = simulator.draw(random, w, legacy, horizon[i], buffer);
      for (const Birth& birth : births) {
        if (std::exchange(last_path[birth.source], path) < path) counts[birth.source].push_back(0);
        ++counts[birth.source].back();
      }
      if (births.size() > 1000) poll_interrupt();
    }
    for (Index j = 0; j < m * levels.size(); ++j) {
      quantiles.data[i * m * levels.size() + j] =
          quantile(counts[j / levels.size()], n_paths, levels[j % levels.size()]);
    }
  });
  return quantiles.array;
}

py::tuple simulate(const Predictor& self, Arg horizon_in, Index n_paths, std::uint64_t seed,
                   Index max_events) {
  const Numbers given("horizon", horizon_in);
  const PerSequence horizon = given.within(0, kLargest).per_sequence(self.size());
  check_simulation(self.size(), n_paths, max_events);
  const CascadeSimulator simulator = self.simulator(horizon, max_events);
  const auto& windows = self.data->windows;
  Output<Index> offsets({self.size() * n_paths + 1});
  PathSet<Birth> paths(self.size() * n_paths, max_events, offsets.data);
  {
    py::gil_scoped_release released;
    paths.draw([&](Index from, Index to) {
      Buffer<Birth> buffer;
      for (Index group = from; group < to;) {
        const Index i = group / n_paths;
        const Choices legacy = simulator.legacy(windows[i]);
        for (; group < std::min(to, (i + 1) * n_paths); ++group) {
          Random random(seed, group);
          paths.add(group, simulator.draw(random, windows[i], legacy, horizon[i], buffer),
                    horizon[i], [](const Birth& birth) { return birth.wait; });
        }
      }
    });
  }
  Output<> times({paths.size()});
  Output<Source> sources({paths.size()});
  paths.drain([&](Index group, Index row, const Birth& birth) {
    times.data[row] = windows[group / n_paths].end + birth.wait;
    sources.data[row] = birth.source;
  });
  return py::make_tuple(times.array, offsets.array, sources.array);
}

}  // namespace

void bind_cascade_prediction(py::module_& module) {
  py::class_<Predictor>(module, "CascadePredictor", py::module_local(),
                        "What one model says about cascades and their futures.")
      .def(py::init<std::shared_ptr<Cascades>, const py::tuple&, Arg, Arg>(),
           py::arg("cascades").none(false), "factors"_a, "decay"_a, "shares"_a = py::none())
      .def("event_terms", &event_terms,
           "Rows (intensity, hazard since the time before, background share, hazard of its bin) "
           "by event, NaN for history; and each window's hazard after its last event.")
      .def("outlook", &outlook, "time"_a,
           "(hazard from each window's end, intensity) of all sources at a later time.")
      .def("next_times", &next_times, "levels"_a, "Quantiles of the time of the next event.")
      .def("count_quantiles", &count_quantiles, "horizon"_a, "levels"_a, "n_paths"_a, "seed"_a,
           "max_events"_a, "The (N, M, levels) quantiles of simulated counts.")
      .def("simulate", &simulate, "horizon"_a, "n_paths"_a, "seed"_a, "max_events"_a,
           "(times, offsets, sources) of n_paths continuations of each cascade.");
}

}  // namespace cohawkes
