#include "bindings/univariate.hpp"
#include "univariate/forecast.hpp"

namespace cohawkes {
namespace {

using Arg = py::handle;

// Sequences with a weighted set of parameters for each.
struct Uncertain {
  const Sequences& data;
  Input<double> parameters, log_weights;
  Particles particles;

  Uncertain(const HeldSequences& held, Arg particles_in, Arg log_weights_in)
      : data(held.view),
        parameters(read_particles(particles_in, data.size())),
        log_weights(
            Input<double>("log_weights", log_weights_in, {parameters.shape(0), parameters.shape(1)})
                .within(-kInfinity, 1e300)),
        particles{log_weights.data(), parameters.data(), parameters.shape(1),
                  static_cast<int>(parameters.shape(2) / 2), parameters.shape(0) == 1} {}

  // Calls visit(filter, i, window) with the filter at the start of each window.
  template <class F>
  void from_start(Index cost, F visit) const {
    py::gil_scoped_release released;
    for_each_filter(data, particles, cost, [&](Filter& filter, Index i) {
      const Window& w = data.windows[i];
      filter.open(i, w.begin, w.first, w.start);
      visit(filter, i, w);
    });
  }

  // Calls visit(filter, i) with the filter at the end of each window.
  template <class F>
  void from_end(Index cost, F visit) const {
    py::gil_scoped_release released;
    for_each_filter(data, particles, cost, [&](Filter& filter, Index i) {
      const Window& w = data.windows[i];
      filter.open(i, w.begin, w.stop, w.end);
      visit(filter, i);
    });
  }
};

py::tuple event_terms(const HeldSequences& held, Arg particles, Arg log_weights) {
  const Uncertain model(held, particles, log_weights);
  std::vector<Index> rows{0};
  for (const Window& w : model.data.windows) rows.push_back(rows.back() + w.n_scored());
  Output<> rate({rows.back()}), hazard({rows.back()}), background({rows.back()});
  Output<> tail({model.data.size()});
  model.from_start(16, [&](Filter& filter, Index i, const Window& w) {
    for (Index j = w.first, row = rows[i]; j < w.stop; ++j, ++row) {
      const Outlook outlook = filter.observe(model.data.times[j]);
      rate.data[row] = outlook.rate;
      hazard.data[row] = outlook.hazard;
      background.data[row] = outlook.background;
      if (row % 4096 == 4095) poll_interrupt();
    }
    tail.data[i] = filter.look_at(w.end).hazard;
  });
  return py::make_tuple(rate.array, hazard.array, background.array, tail.array);
}

py::array intensity(const HeldSequences& held, Arg particles, Arg log_weights, Arg grid_in) {
  const Uncertain model(held, particles, log_weights);
  const Input<double> grid("grid", grid_in, {kAny});
  check_sorted("grid", grid.span(), std::array{Index{0}, grid.size()});
  Output<> rates({model.data.size(), grid.size()});
  model.from_start(16 + grid.size(), [&](Filter& filter, Index i, const Window& w) {
    for (Index g = 0, j = w.first; g < grid.size(); ++g) {
      while (j < w.stop && model.data.times[j] < grid[g]) filter.observe(model.data.times[j++]);
      rates.data[i * grid.size() + g] = grid[g] < w.start ? NAN : filter.look_at(grid[g]).rate;
    }
  });
  return rates.array;
}

py::tuple outlook(const HeldSequences& held, Arg particles, Arg log_weights, Arg wait_in) {
  const Uncertain model(held, particles, log_weights);
  const Numbers given("wait", wait_in);
  const PerSequence wait = given.within(0, kLargest).per_sequence(model.data.size());
  Output<> hazard({model.data.size()}), rate({model.data.size()});
  model.from_end(16, [&](Filter& filter, Index i) {
    const Outlook ahead = filter.look(wait[i]);
    hazard.data[i] = ahead.hazard;
    rate.data[i] = ahead.rate;
  });
  return py::make_tuple(hazard.array, rate.array);
}

py::array waiting_times(const HeldSequences& held, Arg particles, Arg log_weights, Arg levels_in) {
  const Uncertain model(held, particles, log_weights);
  const auto levels = Input<double>("levels", levels_in, {kAny}).within(0, 1 - 1e-12);
  Output<> waits({model.data.size(), levels.size()});
  model.from_end(64, [&](Filter& filter, Index i) {
    for (Index q = 0; q < levels.size(); ++q) {
      waits.data[i * levels.size() + q] =
          waiting_time([&](double wait) { return filter.look(wait); }, -std::log1p(-levels[q]));
    }
  });
  return waits.array;
}

py::tuple forecast(const HeldSequences& held, Arg particles, Arg log_weights, double horizon,
                   Arg levels_in, Index n_paths, std::uint64_t seed, Index max_events) {
  const Uncertain model(held, particles, log_weights);
  const auto levels = Input<double>("levels", levels_in, {kAny}).within(0, 1);
  if (!(0 <= horizon && horizon <= kLargest))
    fail("horizon=", horizon, " must be finite and not negative");
  check_simulation(1, n_paths, max_events);
  Output<> expected({model.data.size()});
  Output<Index> quantiles({model.data.size(), levels.size()});
  const double highest = levels.size() ? std::ranges::max(levels.span()) : 0;
  model.from_end(n_paths, [&](Filter& filter, Index i) {
    expected.data[i] = expected_count(filter, horizon);
    Index* out = quantiles.data + i * levels.size();
    std::fill_n(out, levels.size(), 0);
    if (std::exp(-filter.look(horizon).hazard) >= highest) return;
    Random random(seed, i);
    Simulator simulator(filter, max_events);
    std::vector<Index> counts(n_paths);
    const double shift = random.uniform();
    for (Index path = 0; path < n_paths; ++path) {
      simulator.choose((double(path) + shift) / double(n_paths));
      counts[path] = std::ssize(simulator.draw(random, horizon));
      if (counts[path] > 1000) poll_interrupt();
    }
    for (Index q = 0; q < levels.size(); ++q) out[q] = quantile(counts, n_paths, levels[q]);
  });
  return py::make_tuple(expected.array, quantiles.array);
}

py::tuple simulate_future(const HeldSequences& held, Arg particles, Arg log_weights, Arg horizon_in,
                          Index n_paths, std::uint64_t seed, Index max_events) {
  const Uncertain model(held, particles, log_weights);
  const Sequences& data = model.data;
  const Numbers given("horizon", horizon_in);
  const PerSequence horizon = given.within(0, kLargest).per_sequence(data.size());
  check_simulation(data.size(), n_paths, max_events);
  const Index n_groups = data.size() * n_paths;
  Output<Index> offsets({n_groups + 1});
  PathSet<double> paths(n_groups, max_events, offsets.data);
  {
    py::gil_scoped_release released;
    paths.draw([&](Index from, Index to) {
      Filter filter(data.times.data(), model.particles);
      Simulator simulator(filter, max_events);
      for (Index group = from; group < to; ++group) {
        const Index i = group / n_paths;
        if (group == from || group % n_paths == 0) {
          filter.open(i, data.windows[i].begin, data.windows[i].stop, data.windows[i].end);
          simulator.forget_weights();
        }
        Random random(seed, group);
        simulator.choose(random.uniform());
        paths.add(group, simulator.draw(random, horizon[i]), horizon[i], std::identity());
      }
    });
  }
  Output<> times({paths.size()});
  paths.drain([&](Index group, Index row, double wait) {
    times.data[row] = data.windows[group / n_paths].end + wait;
  });
  return py::make_tuple(times.array, offsets.array);
}

}  // namespace

void bind_prediction(py::module_& module) {
  const auto define = [&](const char* name, auto function, auto... more) {
    module.def(name, function, "sequences"_a, "particles"_a, "log_weights"_a, more...);
  };
  define("event_terms", &event_terms,
         "(intensity, hazard since the event before, background share) of each scored event, and "
         "each window's hazard after its last event.");
  define("intensity", &intensity, "grid"_a, "The (N, grid) intensities at sorted times.");
  define("outlook", &outlook, "wait"_a,
         "(hazard, intensity) after `wait` without events from each window's end.");
  define("waiting_times", &waiting_times, "levels"_a,
         "The (N, levels) quantiles of the wait from each window's end to the next event.");
  define("forecast", &forecast, "horizon"_a, "levels"_a, "n_paths"_a, "seed"_a, "max_events"_a,
         "(exact means, simulated quantiles) of the counts after each window's end.");
  define("simulate_future", &simulate_future, "horizon"_a, "n_paths"_a, "seed"_a, "max_events"_a,
         "(times, offsets) of n_paths continuations of each sequence.");
}

}  // namespace cohawkes
