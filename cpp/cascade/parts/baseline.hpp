// The events that a cascade's baseline is expected to bring at popularity 1, and their slopes.
//
// The knots of the sizes and of the rhythm cut all time into spans. Two integrals over time serve
// every cascade: of the rhythm, and of the rhythm times the sources' total rate. A cascade reads
// them where its age steps on or a source closes, however many spans lie between.
#pragma once

#include "cascade/parts/stops.hpp"

namespace cohawkes {

struct BaselineRates {
  std::span<const double> by_source, by_age, by_beat;
};

class BaselineIntegrals {
 public:
  // Where each slope stands. Those in the two integrals are by span: at its start, and per time.
  struct Layout {
    Index by_source, by_age, by_beat, spans, size;
  };

  BaselineIntegrals(const Cascades& data, const Stops& stops, const ProfileSteps& steps)
      : timeline_(data.timeline) {
    double earliest = kInfinity;
    for (const Window& w : data.windows) earliest = std::min(earliest, w.start);
    std::vector<double> knots = steps.knots;
    for (Index j = 1; j < timeline_.n_segments(); ++j) knots.push_back(timeline_.knot(j));
    std::erase_if(knots, [&](double knot) { return knot <= earliest; });
    knots.push_back(earliest);
    std::sort(knots.begin(), knots.end());
    knots.erase(std::unique(knots.begin(), knots.end()), knots.end());
    for (const double t : knots) spans_.push_back({t, timeline_.segment_at(t), steps.beat(t)});
    for (Index i = 0; i < std::ssize(data.windows); ++i) {
      const Window& w = data.windows[i];
      const double origin = Stops::origin(data, w);
      Index age = steps.age_step(origin, w.start);
      const auto cut = [&](double time, Source source, double size) {
        const Index span = std::upper_bound(knots.begin(), knots.end(), time) - knots.begin() - 1;
        cuts_.push_back({time - knots[span], size, std::int32_t(span), std::int32_t(age), source});
      };
      const auto age_until = [&](double time) {
        for (double end; (end = steps.age_step_end(origin, age)) < time;) ++age, cut(end, 0, 0);
      };
      cut(w.start, 0, 0);
      for (const Stop& stop : stops.of(i, stops.stops, &Stops::Offsets::stop)) {
        if (stop.closing_size == 0) continue;
        age_until(stop.time);
        cut(stop.time, stop.source, stop.closing_size);
      }
      age_until(w.end);
      cut(w.end, 0, 0);
      offsets_.push_back(std::ssize(cuts_));
    }
    const Index by_beat = data.n_sources() + steps.n_age_steps(), spans = by_beat + steps.n_beats();
    at = {0, data.n_sources(), by_beat, spans, spans + 4 * std::ssize(spans_)};
  }

  Layout at;

  void set(const BaselineRates& rates) {
    rates_ = rates;
    const auto total = timeline_.sum_by_segment(
        1, [&](Index v, const Timeline::Row& row, double sign, double* sum) {
          *sum += sign * rates.by_source[v] * row.size;
        });
    for (Index j = 0; Span& span : spans_) {
      span.rhythm = rates.by_beat[span.beat], span.total = total[span.segment];
      if (j++ == 0) continue;
      const Span& last = *(&span - 1);
      span.elapsed = last.elapsed + last.rhythm * (span.start - last.start);
      span.expected = last.expected + last.rhythm * last.total * (span.start - last.start);
    }
  }

  double expected(Index cascade) const {
    double total = 0, closed = 0;
    for (Index c = offsets_[cascade]; c + 1 < offsets_[cascade + 1]; ++c) {
      closed += cuts_[c].size * rates_.by_source[cuts_[c].source];
      const auto [elapsed, expected] = piece(c);
      total += rates_.by_age[cuts_[c].age] * std::max(expected - closed * elapsed, 0.0);
    }
    return total;
  }

  // Adds `scale` times the slopes of expected(cascade).
  void add_slopes(Index cascade, double scale, double* slopes) const {
    const Index first = offsets_[cascade], last = offsets_[cascade + 1] - 1;
    double closed = 0, later = 0, next_level = 0, next_closed = 0;
    for (Index c = first; c < last; ++c)
      closed += cuts_[c].size * rates_.by_source[cuts_[c].source];
    for (Index c = last - 1; c >= first - 1; --c) {
      const double level = c < first ? 0 : scale * rates_.by_age[cuts_[c].age];
      if (level != next_level || level * closed != next_closed) {
        double* span = slopes + at.spans + 4 * cuts_[c + 1].span;
        const double open = level - next_level, shut = next_closed - level * closed;
        span[0] += open, span[1] += open * cuts_[c + 1].offset;
        span[2] += shut, span[3] += shut * cuts_[c + 1].offset;
      }
      if (c < first) break;
      next_level = level, next_closed = level * closed;
      const auto [elapsed, expected] = piece(c);
      slopes[at.by_age + cuts_[c].age] += scale * std::max(expected - closed * elapsed, 0.0);
      later += level * elapsed;
      slopes[at.by_source + cuts_[c].source] -= cuts_[c].size * later;
      closed -= cuts_[c].size * rates_.by_source[cuts_[c].source];
    }
  }

  // Passes the slopes by span on to the sources and the beats.
  void finish_slopes(double* slopes) const {
    std::vector<double> by_segment(timeline_.n_segments() + 1);
    double open = 0, shut = 0;
    for (Index j = std::ssize(spans_) - 1; j >= 0; --j) {
      const Span& span = spans_[j];
      const double* own = slopes + at.spans + 4 * j;
      const double length = j + 1 < std::ssize(spans_) ? spans_[j + 1].start - span.start : 0;
      const double open_time = own[1] + open * length, shut_time = own[3] + shut * length;
      slopes[at.by_beat + span.beat] += open_time * span.total + shut_time;
      by_segment[span.segment + 1] += open_time * span.rhythm;
      open += own[0], shut += own[2];
    }
    std::partial_sum(by_segment.begin(), by_segment.end(), by_segment.begin());
    timeline_.for_each_row([&](Index v, const Timeline::Row& row, Index stop) {
      slopes[at.by_source + v] += row.size * (by_segment[stop] - by_segment[row.segment]);
    });
  }

 private:
  struct Span {
    double start;
    Index segment, beat;
    double rhythm = 0, total = 0, elapsed = 0, expected = 0;
  };

  // From here on this age step holds, and this much more of a source's size is closed.
  struct Cut {
    double offset, size;
    std::int32_t span, age;
    Source source;
  };

  // Both integrals from a cut to the next.
  std::pair<double, double> piece(Index c) const {
    const Span &from = spans_[cuts_[c].span], &to = spans_[cuts_[c + 1].span];
    const double before = from.rhythm * cuts_[c].offset, after = to.rhythm * cuts_[c + 1].offset;
    return {(to.elapsed - from.elapsed) + (after - before),
            (to.expected - from.expected) + (after * to.total - before * from.total)};
  }

  const Timeline& timeline_;
  std::vector<Span> spans_;
  std::vector<Cut> cuts_;
  std::vector<Index> offsets_{0};
  BaselineRates rates_;
};

}  // namespace cohawkes
