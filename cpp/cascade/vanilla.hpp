// The vanilla model under a fixed kernel. It splits by target: each has one concave problem over
// the rows (size, K_1, ..., K_M) of its own events, built when needed and solved in cache.
#pragma once

#include "cascade/design.hpp"
#include "cascade/poisson_fit.hpp"

namespace cohawkes {

// Calls visit(n, state) on each event of a target; state[p * M + u] is R_u just before it.
template <class F>
void walk_target(const Cascades& data, const Shapes& shapes, Index target, F visit) {
  const Index sources = data.n_sources();
  std::vector<double> state(shapes.size() * sources);
  Index absorbed = 0, last = -1;
  for (Index e = data.source_offsets[target]; e < data.source_offsets[target + 1]; ++e) {
    const Index n = data.by_source[e];
    const double now = data.time[n];
    const bool continues = last >= 0 && data.cascade[last] == data.cascade[n];
    if (!continues || now > data.time[last]) {
      if (!continues) absorbed = data.windows[data.cascade[n]].begin;
      Index earlier = n;
      while (data.gap[earlier] == 0) --earlier;
      for (int p = 0; p < shapes.size(); ++p) {
        double* r = &state[p * sources];
        const double decay = shapes.decay[p];
        const double fade = continues ? exp(splat(-decay * (now - data.time[last])))[0] : 0;
        for (Index u = 0; u < sources; ++u) r[u] = r[u] * fade > 1e-150 ? r[u] * fade : 0;
        for (Index j = earlier; j > absorbed && decay * (now - data.lag - data.time[j - 1]) < 60; j -= kLanes) {
          const Index from = std::max<Index>(j - kLanes, 0);
          const Vec times = from + kLanes <= data.n_events()
                                ? load(&data.time[from])
                                : lanes([&](int l) { return data.time[std::min(from + l, n)]; });
          const Vec index = lanes([](int l) { return l; }) + double(from);
          const Vec terms = (index >= double(absorbed)) & (index < double(j)) ? exp(decay * min(times - now, Vec{})) : Vec{};
          for (int l = 0; l < kLanes; ++l) r[data.source[std::min(from + l, n)]] += terms[l];
        }
      }
      absorbed = earlier;
    }
    last = n;
    visit(n, state.data());
    if (e % 1024 == 0) poll_interrupt();
  }
}

struct VanillaOptions {
  const double* allowed;  // (M, M), or null for every pair
  double l1, l2;
  double tolerance;  // in nats per event
  Index max_iter;
  double least_baseline;
};

// baseline (M,) and excitation (M, M) hold the start, or zeros, and receive the result.
inline void fit_vanilla(const Design& design, const VanillaOptions& options, double* baseline,
                        double* excitation, PoissonFit::Result* results) {
  const Cascades& data = design.data();
  const Shapes& shapes = design.shapes();
  const Index m = data.n_sources();
  std::vector<double> offspring(m * m), heights;
  const auto levels = Factors{nullptr, nullptr, nullptr, nullptr, m}.active_receivers(data.timeline);
  for (int p = 0; p < shapes.size(); ++p) {
    heights.push_back(shapes.share[p] * shapes.height(p));
    design.sent_offspring(p, levels, m, [&](Index u, Index v, Fading part) {
      if (u != v) offspring[u * m + v] += shapes.share[p] * part.value;
    });
    for (Index v = 0; v < m; ++v) offspring[v * m + v] += shapes.share[p] * design.own_offspring(p, v).value;
  }
  const auto n_rows = [&](Index v) { return data.source_offsets[v + 1] - data.source_offsets[v]; };
  std::vector<Index> order(m);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index u, Index v) { return n_rows(u) > n_rows(v); });
  std::vector<PoissonFit::Rows> buffers(max_threads());

  parallel_for(m, [&](Index task) {
    const Index v = order[task];
    PoissonFit::Rows& rows = buffers[thread_index()];
    if (rows.rows() < n_rows(v) || rows.cols() == 0) rows.resize(n_rows(v), m + 1);
    PoissonFit::Vector weight(n_rows(v)), cost(m + 1), x(m + 1);
    Index count = 0, last = -1;
    walk_target(data, shapes, v, [&](Index n, const double* state) {
      if (data.weight[n] == 0) return;
      const bool repeat = last == n - 1 && data.gap[n] == 0;
      last = n;
      if (repeat) {
        weight[count - 1] += data.weight[n];
        return;
      }
      weight[count] = data.weight[n];
      double* row = &rows(count++, 0);
      row[0] = data.size[n];
      for (Index u = 0; u < m; ++u) row[1 + u] = heights[0] * state[u];
      for (int p = 1; p < shapes.size(); ++p) {
        for (Index u = 0; u < m; ++u) row[1 + u] += heights[p] * state[p * m + u];
      }
    });
    cost[0] = data.exposure[v] > 0 ? data.exposure[v] : kInfinity;
    x[0] = std::max(baseline[v] - options.least_baseline, 0.0);
    for (Index u = 0; u < m; ++u) {
      // Below this a pair's offspring are lost in rounding, and its excitation means nothing.
      const bool usable = offspring[u * m + v] > 1e-9 && (!options.allowed || options.allowed[u * m + v] != 0);
      cost[1 + u] = usable ? offspring[u * m + v] + options.l1 : kInfinity;
      x[1 + u] = excitation[u * m + v];
    }
    results[v] = {0, 0};
    if (count == 0) {
      x.setZero();
    } else {
      const PoissonFit::Vector offset = options.least_baseline * rows.col(0).head(count);
      PoissonFit::Vector ridge = PoissonFit::Vector::Constant(m + 1, options.l2);
      ridge[0] = 0;
      results[v] = PoissonFit(rows.topRows(count), weight.head(count), offset, cost, ridge)
                       .solve(x, options.tolerance * data.counts[v], options.max_iter);
    }
    baseline[v] = x[0] + options.least_baseline;
    for (Index u = 0; u < m; ++u) excitation[u * m + v] = x[1 + u];
  });
}

}  // namespace cohawkes
