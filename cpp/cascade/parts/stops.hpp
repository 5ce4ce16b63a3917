// Cascades as the fit with parts walks them, with all that does not depend on the parameters.
//
// A stop is one source at one instant: it has events there, or under `once` it closes. A source
// closes when it has adopted, and from then on each change of its gate or size is undone by
// another stop. So the likelihood is that of sources that never close, plus terms at stops.
#pragma once

#include "cascade/occurrences.hpp"
#include "cascade/profile.hpp"

namespace cohawkes {

struct Stop {
  double time;
  Source source;
  double count = 0;
  double closing = 0, closing_size = 0;  // how much of the gate and of the size closes
  Index previous = -1;                   // the same source's stop before
  Index occurrence = -1;
  Index age_step = 0;
};

// From the events at one stop to another stop, by a listed pair; by -1 if the source is the same.
struct Link {
  Index from, to, pair;
};

// What a scored occurrence's baseline is made of.
struct Setting {
  double time, size;
  Index cascade, age_step, beat;
};

class Stops {
 public:
  struct Offsets {
    Index stop, link, closing_link, occurrence, bin;
  };

  const bool once;
  Buffer<Stop> stops;
  // To each stop, in order, from the last earlier events of each of its listed parents.
  Buffer<Link> links;
  // To each stop that closes, from all of its parents' events in the cascade.
  Buffer<Link> closing_links;
  Buffer<Occurrence> occurrences;
  Buffer<Setting> settings;
  Buffer<Bin> bins;              // in discrete time
  std::vector<Offsets> offsets;  // by cascade

  Stops(const Cascades& data, const Pairs& pairs, const ProfileSteps& steps, bool adopts_once)
      : once(adopts_once), last_stop_(data.n_sources(), -1), last_events_(last_stop_) {
    stops.reserve(data.n_events() * (1 + (once && data.lag > 0)));
    // Bins point into these, so they must never move.
    occurrences.reserve(data.n_events());
    settings.reserve(data.n_events());
    offsets.push_back({});
    for (Index i = 0; i < std::ssize(data.windows); ++i) {
      add_stops(data, data.windows[i]);
      link_stops(data, i, pairs, steps);
      if (once) link_closings(pairs);
      offsets.push_back({std::ssize(stops), std::ssize(links), std::ssize(closing_links),
                         std::ssize(occurrences), std::ssize(bins)});
      if (i % 1024 == 0) poll_interrupt();
    }
    for (std::size_t b = 0; b < bins.size(); ++b) {
      bins[b].pairs = {tied_.data() + tied_offsets_[b], tied_.data() + tied_offsets_[b + 1]};
      bins[b].assign_slots();
    }
  }

  Stops(const Stops&) = delete;

  // One cascade's share of an array.
  template <class T>
  std::span<T> of(Index i, Buffer<T>& all, Index Offsets::* member) const {
    return {all.data() + offsets[i].*member, all.data() + offsets[i + 1].*member};
  }
  template <class T>
  std::span<const T> of(Index i, const Buffer<T>& all, Index Offsets::* member) const {
    return {all.data() + offsets[i].*member, all.data() + offsets[i + 1].*member};
  }

  // The origin of a cascade's age.
  static double origin(const Cascades& data, const Window& w) {
    return w.begin < w.stop ? data.time[w.begin] + data.lag : kInfinity;
  }

 private:
  void add_stops(const Cascades& data, const Window& w) {
    const Index begin = std::ssize(stops);
    for (Index n = w.begin; n < w.stop; ++n) {
      const Source v = data.source[n];
      stops.push_back({data.time[n], v, 1});
      if (!once) continue;
      const Timeline& timeline = data.timeline;
      const auto rows = timeline.rows(v);
      const double closed = data.opening(n);
      Timeline::Row before{0, 0, false};
      for (auto* row = &timeline.row_at(v, timeline.segment_at(closed));
           row != rows.data() + rows.size(); before = *row++) {
        const double time = std::max(closed, timeline.knot(row->segment));
        if (time >= w.end) break;
        stops.push_back({time, v, 0, double(row->active - before.active), row->size - before.size});
      }
    }
    const auto earlier = [](const Stop& a, const Stop& b) {
      return a.time < b.time || (a.time == b.time && a.source < b.source);
    };
    if (!std::is_sorted(stops.begin() + begin, stops.end(), earlier))
      std::sort(stops.begin() + begin, stops.end(), earlier);
    Index kept = begin;
    for (Index s = begin; s < std::ssize(stops); ++s) {
      if (kept == begin || earlier(stops[kept - 1], stops[s])) {
        stops[kept++] = stops[s];
        continue;
      }
      Stop& merged = stops[kept - 1];
      merged.count += stops[s].count;
      merged.closing += stops[s].closing, merged.closing_size += stops[s].closing_size;
    }
    stops.resize(kept);
  }

  void link_stops(const Cascades& data, Index i, const Pairs& pairs, const ProfileSteps& steps) {
    const Window& w = data.windows[i];
    const Index begin = offsets.back().stop, end = std::ssize(stops);
    for (Index first = begin, past = begin; first < end; first = past) {
      const double time = stops[first].time;
      const bool scored = w.first < w.stop && time >= data.time[w.first];
      const Index first_occurrence = std::ssize(occurrences);
      for (; past < end && stops[past].time == time; ++past) {
        Stop& stop = stops[past];
        const Index before = std::exchange(last_stop_[stop.source], past);
        stop.age_step = steps.event_step(origin(data, w), time, data.lag);
        stop.previous = before < begin ? -1 : before;
        if (once && stop.count + (stop.count > 0 && last_events_[stop.source] >= begin) > 1)
          fail("source ", stop.source, " appears twice in cascade ", i, ", which `once` forbids");
        if (scored && stop.count > 0) {
          const auto& row = data.timeline.row_at(stop.source, data.timeline.segment_at(time));
          stop.occurrence = std::ssize(occurrences);
          occurrences.push_back({stop.source, -1, stop.count, double(row.active)});
          settings.push_back({time, row.size, i, stop.age_step, steps.beat(time)});
        }
        if (stop.occurrence < 0 && stop.closing == 0) continue;
        for (const Index j : pairs.received_by(stop.source)) {
          if (const Index from = last_events_[pairs.from[j]]; from >= begin)
            links.push_back({from, past, j});
        }
      }
      for (Index s = first; s < past; ++s) {
        if (stops[s].count > 0) last_events_[stops[s].source] = s;
      }
      if (data.lag > 0 && first_occurrence < std::ssize(occurrences))
        add_bin(pairs, first, first_occurrence);
    }
  }

  void add_bin(const Pairs& pairs, Index first_stop, Index first) {
    const Index size = std::ssize(occurrences) - first;
    for (Index to = 0; to < size; ++to) {
      for (const Index j : pairs.received_by(occurrences[first + to].source)) {
        if (const Index from = last_events_[pairs.from[j]]; from >= first_stop)
          tied_.push_back({int(stops[from].occurrence - first), int(to), j});
      }
    }
    tied_offsets_.push_back(std::ssize(tied_));
    bins.push_back({{occurrences.data() + first, std::size_t(size)}, {}});
  }

  void link_closings(const Pairs& pairs) {
    const Index begin = offsets.back().stop;
    for (Index s = begin; s < std::ssize(stops); ++s) {
      if (stops[s].closing == 0) continue;
      closing_links.push_back({last_events_[stops[s].source], s, -1});
      for (const Index j : pairs.received_by(stops[s].source)) {
        if (const Index from = last_events_[pairs.from[j]]; from >= begin)
          closing_links.push_back({from, s, j});
      }
    }
  }

  std::vector<Index> last_stop_, last_events_;  // by source
  std::vector<TiedPair> tied_;
  std::vector<Index> tied_offsets_{0};
};

}  // namespace cohawkes
