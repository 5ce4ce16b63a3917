// What a model says of the time after each window's end.
#pragma once

#include "cascade/predict/past.hpp"
#include "cascade/predict/simulate.hpp"

namespace cohawkes {

// The hazard of all sources from each window's end to a later time, and their intensity then; in
// discrete time, the hazard of that bin.
inline void look_ahead(const CascadeIntensity& model, PerSequence time, double* hazard,
                       double* rate) {
  for_each_cascade(model, [&](CascadeState& state, Index i) {
    if (time[i] < model.data.windows[i].end)
      fail("time=", time[i], " is before the end of sequence ", i);
    state.finish(i, time[i]);
    hazard[i] = state.advance(time[i]).hazard;
    rate[i] = model.binned_future ? state.look(1).hazard : state.total_rate();
  });
}

// Moves on until this much hazard has passed. False if it never does.
inline bool advance_by_hazard(CascadeState& state, double hazard) {
  while (state.segment_end() < kInfinity &&
         state.look(state.segment_end() - state.now()).hazard < hazard) {
    hazard -= state.advance(state.segment_end()).hazard;
  }
  double low = kSlowestDecay, high = std::min(state.segment_end() - state.now(), kLargest);
  if (!(state.look(high).hazard >= hazard)) return false;
  // The hazard has any shape, so this bisects the log of the wait.
  while (high > low * (1 + 1e-11)) {
    const double middle = std::sqrt(low * high);
    (state.look(middle).hazard < hazard ? low : high) = middle;
  }
  state.advance(state.now() + high);
  return true;
}

// (cascades, levels) quantiles of the time of the next event.
inline void next_times(const CascadeIntensity& model, std::span<const double> levels, double* out) {
  std::vector<Index> order(levels.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](Index a, Index b) { return levels[a] < levels[b]; });
  for_each_cascade(model, [&](CascadeState& state, Index i) {
    state.finish(i);
    double passed = 0;
    bool reached = true;
    for (const Index q : order) {
      const double hazard = -std::log1p(-levels[q]);
      reached = reached && advance_by_hazard(state, hazard - std::exchange(passed, hazard));
      out[i * levels.size() + q] = reached ? state.now() : kInfinity;
    }
  });
}

inline CascadeSimulator make_simulator(const CascadeIntensity& model, PerSequence horizon,
                                       Index max_events) {
  double earliest = kInfinity, latest = -kInfinity, longest = 0;
  for (Index i = 0; const Window& w : model.data.windows) {
    earliest = std::min(earliest, w.end), latest = std::max(latest, w.end + horizon[i]);
    longest = std::max(longest, horizon[i++]);
  }
  return {model, earliest, latest, longest, max_events};
}

// Path p of cascade i is group i * n_paths + p.
inline void draw_paths(const CascadeIntensity& model, PerSequence horizon, Index n_paths,
                       std::uint64_t seed, Index max_events, PathSet<Birth>& paths) {
  const CascadeSimulator simulator = make_simulator(model, horizon, max_events);
  paths.draw([&](Index from, Index to) {
    CascadeState state(model);
    CascadeSimulator::Scratch scratch;
    for (Index group = from; group < to;) {
      const Index i = group / n_paths;
      state.finish(i);
      const auto legacy = simulator.legacy(state);
      for (; group < std::min(to, (i + 1) * n_paths); ++group) {
        Random random(seed, group);
        paths.add(group, simulator.draw(random, state, legacy, horizon[i], scratch), horizon[i],
                  [](const Birth& birth) { return birth.wait; });
      }
    }
  });
}

// Simulated counts in cells: the periods that close at `edges`, and perhaps the sources.
struct Counting {
  const CascadeIntensity& model;
  std::span<const double> edges;
  PerSequence stretch;  // of the edges
  bool by_source;
  Index n_paths;
  std::uint64_t seed;
  Index max_events;

  Index n_cells() const { return std::ssize(edges) * (by_source ? model.data.n_sources() : 1); }

  // (cascades, cells) means and (cascades, cells, levels) quantiles.
  void by_cascade(std::span<const double> levels, double* mean, Index* quantiles) const {
    // Most cells are empty on most paths, so only the other counts are kept.
    struct Cell {
      std::vector<Index> counts;
      Index last_path = -1;
    };
    std::vector<std::vector<Cell>> by_thread(max_threads());
    run([&](Index i, auto draw) {
      std::vector<Cell>& cells = by_thread[thread_index()];
      cells.resize(n_cells());
      draw([&](Index path, Index c) {
        if (std::exchange(cells[c].last_path, path) < path) cells[c].counts.push_back(0);
        ++cells[c].counts.back();
      });
      for (Index place = i * n_cells(); Cell& cell : cells) {
        mean[place] =
            std::accumulate(cell.counts.begin(), cell.counts.end(), 0.0) / double(n_paths);
        for (std::size_t q = 0; q < levels.size(); ++q)
          quantiles[place * levels.size() + q] = quantile(cell.counts, n_paths, levels[q]);
        cell.counts.clear(), cell.last_path = -1, ++place;
      }
    });
  }

  // (paths, cells) counts, summed over the cascades.
  void in_total(Index* totals) const {
    std::fill_n(totals, n_paths * n_cells(), 0);
    run([&](Index, auto draw) {
      draw([&](Index path, Index c) {
        __atomic_fetch_add(totals + path * n_cells() + c, 1, __ATOMIC_RELAXED);
      });
    });
  }

 private:
  // Calls visit(cascade, draw), where draw(count) calls count(path, cell) on each simulated event.
  template <class F>
  void run(F visit) const {
    std::vector<double> horizons(model.data.windows.size());
    for (std::size_t i = 0; i < horizons.size(); ++i) horizons[i] = stretch[i] * edges.back();
    const CascadeSimulator simulator = make_simulator(model, {horizons.data(), 1}, max_events);
    std::vector<CascadeSimulator::Scratch> scratch(max_threads());
    for_each_cascade(model, [&](CascadeState& state, Index i) {
      state.finish(i);
      const auto legacy = simulator.legacy(state);
      Random random(seed, i);
      visit(i, [&](auto count) {
        for (Index path = 0; path < n_paths; ++path) {
          const auto births =
              simulator.draw(random, state, legacy, horizons[i], scratch[thread_index()]);
          for (const Birth& birth : births) {
            const Index period =
                std::upper_bound(edges.begin(), edges.end() - 1, birth.wait / stretch[i]) -
                edges.begin();
            count(path, by_source ? period * model.data.n_sources() + birth.source : period);
          }
          if (births.size() > 1000) poll_interrupt();
        }
      });
    });
  }
};

}  // namespace cohawkes
