// Cascades packed into one stream of events, with all that does not depend on the parameters.
//
// In discrete time, times are bin numbers and a window scores the bins in [start, end). An event
// then gives later bins just what a continuous kernel would if it happened at the end of its own
// bin, so both kinds of time share one compensator, with a lag of 0 or 1.
#pragma once

#include "cascade/timeline.hpp"
#include "core/grouping.hpp"

namespace cohawkes {

struct Cascades {
  using Id = std::int32_t;

  // The events of one source whose offspring start, or stop, being counted in one segment.
  struct Cell {
    Source source;
    Id segment;
  };

  Timeline timeline;
  double lag;
  std::vector<Window> windows;
  std::vector<double> window_weight;

  // By event. gap is the time since the event before: infinite at the start of a cascade, and
  // once more after the last event. weight is 0 for history.
  Buffer<double> time, gap, weight, size;
  Buffer<Source> source;
  Buffer<Id> cascade;
  // By event: 1 if its source is inactive, so that only the ungated terms explain it. Empty when
  // there is no such event, as always under gate "all".
  std::vector<char> shut;

  // By event: its source's last earlier instant in the cascade, as the last event there (or -1)
  // and the number of the source's events there.
  struct Predecessor {
    Id event, multiplicity;
  };
  Buffer<Predecessor> predecessor;

  std::vector<Index> cell_offsets;  // by source
  std::vector<Cell> cells;
  Buffer<Id> opening_cell, closing_cell;  // by event; without gates, cell v is source v

  std::vector<Index> chunk_bounds;  // never between tied events
  std::vector<Index> n_by_source;
  std::vector<double> counts;    // by source: weighted scored events
  std::vector<double> exposure;  // by source: the weighted integral of its size over the windows
  double log_factorials = 0;

  // weights is null, or has one entry for each sequence.
  Cascades(const Sequences& data, std::span<const Source> sources, Timeline sources_timeline,
           bool discrete, const double* weights)
      : timeline(std::move(sources_timeline)),
        lag(discrete ? 1 : 0),
        n_by_source(n_sources()),
        counts(n_sources()) {
    pack(data, sources, weights);
    make_cells();
    integrate_sizes();
    // Each chunk has its own copy of the gradient, so chunks must not be short beside it.
    const Index chunk = std::max({Index{50'000}, 4 * n_sources(), n_events() / 64});
    const Index count = n_chunks(n_events(), chunk);
    chunk_bounds.push_back(0);
    for (Index c = 1, n = 0; c <= count; ++c) {
      for (n = std::max(n, n_events() * c / count); gap[n] == 0;) ++n;
      if (n > chunk_bounds.back()) chunk_bounds.push_back(n);
    }
  }

  Index n_events() const { return std::ssize(time); }
  Index n_sources() const { return timeline.n_sources(); }
  Index n_tasks() const { return std::ssize(chunk_bounds) - 1; }
  // The gate of event n's source.
  double gate(Index n) const { return shut.empty() || !shut[n]; }
  // When the offspring of event n begin to count.
  double opening(Index n) const { return std::max(time[n] + lag, windows[cascade[n]].start); }

 private:
  void pack(const Sequences& data, std::span<const Source> sources, const double* weights) {
    Index total = 0;
    for (const Window& w : data.windows) total += w.stop - w.begin;
    if (std::max(total, data.size()) > INT32_MAX / 2) fail("cascades are limited to 2^30 events");
    for (auto* column : {&time, &weight, &size}) column->resize(total);
    gap.resize(total + 1), source.resize(total), cascade.resize(total), predecessor.resize(total);
    gap[total] = kInfinity;
    std::vector<Predecessor> latest(n_sources(), {-1, 0});
    Index n = 0;
    for (Index i = 0; i < data.size(); ++i) {
      const Window w = data.windows[i];
      windows.push_back({n, n + w.first - w.begin, n + w.stop - w.begin, w.start, w.end});
      if (lag > 0 && (w.start != std::floor(w.start) || w.end != std::floor(w.end) ||
                      (w.first > w.begin && data.times[w.first - 1] >= w.start))) {
        fail("in discrete time, sequence ", i,
             " needs a whole start and end, and its history before its start");
      }
      window_weight.push_back(weights ? weights[i] : 1);
      copy_window(data.times, sources, w, i);
      for (Index j = w.begin, instant = n, begin = n; j < w.stop; ++j, ++n) {
        const Source v = source[n];
        if (gap[n] > 0) instant = n;
        const auto [last, repeats] = latest[v];
        const bool tied = last >= instant;
        predecessor[n] = tied ? predecessor[last] : Predecessor{last >= begin ? last : -1, repeats};
        latest[v] = {Id(n), tied ? repeats + 1 : 1};
        ++n_by_source[v];
        const Timeline::Row& row = timeline.n_segments() > 1
                                       ? timeline.row_at(v, timeline.segment_at(time[n]))
                                       : timeline.rows(v)[0];
        size[n] = row.size;
        if (j < w.first) continue;
        if (!row.active) {
          if (timeline.gate_all()) fail("source ", v, " is inactive at times[", j, "]=", time[n]);
          shut.resize(total), shut[n] = 1;
        }
        counts[v] += weight[n];
        if (lag > 0 && tied) log_factorials += weight[n] * std::log(repeats + 1.0);
      }
      if (i % 4096 == 0) poll_interrupt();
    }
  }

  // Fills the columns that do not depend on the sources' own pasts.
  void copy_window(std::span<const double> times, std::span<const Source> sources, const Window& w,
                   Index i) {
    const Index at = windows[i].begin, count = w.stop - w.begin, n_history = w.first - w.begin;
    if (count == 0) return;
    const double *from = &times[w.begin], latest = w.end - lag;
    std::copy_n(from, count, &time[at]), std::copy_n(&sources[w.begin], count, &source[at]);
    std::fill_n(&cascade[at], count, Id(i));
    std::fill_n(std::fill_n(&weight[at], n_history, 0.0), count - n_history, window_weight[i]);
    std::adjacent_difference(from, from + count, &gap[at]);
    gap[at] = kInfinity;
    const auto is_faulty = [&, binned = lag > 0](Index j) {
      return Index{!(gap[at + j] >= 0)} | Index{from[j] > latest} |
             Index{binned && from[j] != std::floor(from[j])};
    };
    Index faults = 0;
    for (Index j = 0; j < count; ++j) faults += is_faulty(j);
    for (Index j = 0; faults > 0; ++j) {
      if (is_faulty(j)) {
        fail("times[", w.begin + j, "]=", from[j],
             " must be in order and in its window; in discrete time, a whole number below end");
      }
    }
  }

  void make_cells() {
    const bool gated = timeline.n_segments() > 1;
    std::vector<Index> source_offsets(n_sources() + 1);
    Buffer<Id> by_source(gated ? n_events() : 0);
    opening_cell.resize(by_source.size()), closing_cell.resize(by_source.size());
    sort_into_groups(
        std::ssize(by_source), n_sources(), [&](Index n) { return source[n]; },
        [](Index n) { return Id(n); }, source_offsets.data(), by_source.data());
    std::vector<Id> closing_segment, cell_of(timeline.n_segments(), -1);
    for (const Window& w : windows) closing_segment.push_back(Id(timeline.segment_at(w.end)));
    for (Index v = 0; v < n_sources(); ++v) {
      cell_offsets.push_back(std::ssize(cells));
      const auto cell = [&](Index segment) {
        if (cell_of[segment] < cell_offsets.back()) {
          cell_of[segment] = Id(cells.size());
          cells.push_back({Source(v), Id(segment)});
        }
        return cell_of[segment];
      };
      if (!gated) cell(0);
      for (Index e = source_offsets[v]; e < source_offsets[v + 1]; ++e) {
        const Index n = by_source[e];
        opening_cell[n] = cell(timeline.segment_at(opening(n)));
        closing_cell[n] = cell(closing_segment[cascade[n]]);
      }
    }
    cell_offsets.push_back(std::ssize(cells));
  }

  // The weighted time that windows spend in each segment, summed up, serves every source.
  void integrate_sizes() {
    const Index n = timeline.n_segments();
    std::vector<double> spent(n + 1), spanning(n + 1);
    for (Index i = 0; i < std::ssize(windows); ++i) {
      const Window& w = windows[i];
      const Index first = timeline.segment_at(w.start), last = timeline.segment_at(w.end);
      spent[first + 1] += window_weight[i] * (std::min(w.end, timeline.knot(first + 1)) - w.start);
      if (first == last) continue;
      spent[last + 1] += window_weight[i] * (w.end - timeline.knot(last));
      spanning[first + 1] += window_weight[i], spanning[last] -= window_weight[i];
    }
    for (Index j = 1; j + 1 < n; ++j) {
      spanning[j] += spanning[j - 1];
      spent[j + 1] += std::max(spanning[j], 0.0) * (timeline.knot(j + 1) - timeline.knot(j));
    }
    std::partial_sum(spent.begin(), spent.end(), spent.begin());
    exposure.resize(n_sources());
    timeline.for_each_row([&](Index v, const Timeline::Row& row, Index stop) {
      exposure[v] += row.size * (spent[stop] - spent[row.segment]);
    });
  }
};

// lambda_v = baseline_v g_v + sum_u (f_v sender_u . receiver_v + [u = v] own_v) K_u, where K_u is
// the kernel summed over u's past events. Without receiver the rank is M and the sender is the
// vanilla matrix. Under gate "all" the baseline and own terms are gated too.
struct Factors {
  const double *baseline, *sender, *receiver, *own;
  Index rank;

  double received(Index v, const double* state) const {
    if (!receiver) return state[v];
    double total = 0;
    for (Index r = 0; r < rank; ++r) total += receiver[v * rank + r] * state[r];
    return total;
  }

  // (segments, rank): the receivers summed over the active sources.
  std::vector<double> active_receivers(const Timeline& timeline) const {
    return timeline.sum_by_segment(
        rank, [&](Index v, const Timeline::Row& row, double sign, double* sums) {
          if (row.active && !receiver) sums[v] += sign;
          for (Index r = 0; row.active && receiver && r < rank; ++r)
            sums[r] += sign * receiver[v * rank + r];
        });
  }
};

// The kernel sum_p share_p w_p exp(-w_p t).
struct Kernel {
  std::vector<double> decay, share;
  bool discrete;

  Kernel(std::span<const double> decays, std::span<const double> shares, bool in_bins)
      : decay(decays.begin(), decays.end()),
        share(shares.begin(), shares.end()),
        discrete(in_bins) {
    // From here on the next bin takes all, to the last bit; exp(w) must stay finite.
    for (double& w : decay) w = discrete ? std::min(w, 40.0) : w;
  }

  int size() const { return static_cast<int>(decay.size()); }
  // What multiplies R at an event, and its slope in the decay.
  double height(int p) const { return discrete ? std::expm1(decay[p]) : decay[p]; }
  double height_slope(int p) const { return discrete ? std::exp(decay[p]) : 1; }
};

}  // namespace cohawkes
