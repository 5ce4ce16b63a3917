// Follows one cascade through time: the intensity of each source, and the hazard of all together.
#pragma once

#include "cascade/cascades.hpp"
#include "core/waiting.hpp"

namespace cohawkes {

// A model on a timeline, with the sums over sources that all cascades share.
struct CascadeModel {
  const Cascades& data;
  Factors factors;
  Shapes shapes;
  std::vector<double> receivers, background;  // by segment

  CascadeModel(const Cascades& cascades, const Factors& given, Shapes kernel)
      : data(cascades),
        factors(given),
        shapes(std::move(kernel)),
        receivers(factors.active_receivers(data.timeline)),
        background(data.timeline.sum_by_segment(
            1, [&](Index v, const Timeline::Row& row, double sign, double* sum) {
              *sum += sign * factors.baseline[v] * row.size;
            })) {}
};

class Walker {
 public:
  struct Ahead {
    double hazard, rate;
  };

  explicit Walker(const CascadeModel& model)
      : m_(model),
        timeline_(model.data.timeline),
        scales_(model.shapes.size()),
        rank_(model.factors.rank),
        sent_(scales_ * rank_),
        slot_(timeline_.n_sources(), -1) {}

  // Stands at the window's start, with the history that happened before `limit`.
  void open(const Window& window, double limit = kInfinity) {
    for (const Seen& seen : seen_) slot_[seen.source] = -1;
    seen_.clear();
    std::fill(sent_.begin(), sent_.end(), 0.0);
    now_ = window.begin < window.first ? m_.data.time[window.begin] : window.start;
    enter(timeline_.segment_at(window.start));
    for (Index n = window.begin; n < window.first && m_.data.time[n] < limit; ++n) {
      pass(m_.data.time[n] + m_.data.lag);
      add(m_.data.source[n]);
    }
    pass(window.start);
  }

  // Moves on with no events, and returns the hazard on the way.
  double advance(double time) {
    double hazard = 0;
    while (timeline_.knot(segment_ + 1) <= time) hazard += finish_segment();
    hazard += look(time - now_).hazard;
    pass(time);
    return hazard;
  }

  // Moves on until this much hazard has passed, and returns the time; infinite if it never does.
  double advance_by_hazard(double hazard) {
    while (segment_ + 1 < timeline_.n_segments() &&
           look(timeline_.knot(segment_ + 1) - now_).hazard < hazard) {
      hazard -= finish_segment();
    }
    return now_ + waiting_time([&](double wait) { return look(wait); }, hazard);
  }

  // Of all sources together, within the present segment.
  Ahead look(double wait) const {
    Ahead ahead{m_.background[segment_] * wait, m_.background[segment_]};
    for (int p = 0; p < scales_; ++p) {
      const double born = -std::expm1(-m_.shapes.decay[p] * wait);
      const double pending = m_.shapes.share[p] * std::max(pending_[p], 0.0);
      ahead.hazard += pending * born;
      ahead.rate += pending * m_.shapes.decay[p] * (1 - born);
    }
    return ahead;
  }

  // The intensity that the past gives a source; in discrete time, its mean over this bin.
  double excited(Source v, double gate) const {
    double rate = 0;
    for (int p = 0; p < scales_; ++p) {
      const double w = m_.shapes.decay[p];
      const double own = slot_[v] < 0 ? 0 : m_.factors.own[v] * own_now(seen_[slot_[v]], p);
      rate += m_.shapes.share[p] * (m_.shapes.discrete ? -std::expm1(-w) : w) *
              (gate * m_.factors.received(v, &sent_[p * rank_]) + own);
    }
    return std::max(rate, 0.0);
  }

  void add(Source u) {
    if (slot_[u] < 0) {
      slot_[u] = std::ssize(seen_);
      seen_.push_back({u, now_, {}});
    }
    Seen& seen = seen_[slot_[u]];
    const double* sender = m_.factors.sender + u * rank_;
    const double offspring = reach(sender) + own_reach(u);
    for (int p = 0; p < scales_; ++p) {
      seen.r[p] = own_now(seen, p) + 1;
      pending_[p] += offspring;
      for (Index r = 0; r < rank_; ++r) sent_[p * rank_ + r] += sender[r];
    }
    seen.time = now_;
  }

 private:
  struct Seen {
    Source source;
    double time, r[kMaxScales];
  };

  double own_now(const Seen& seen, int p) const {
    return seen.r[p] * std::exp(-m_.shapes.decay[p] * (now_ - seen.time));
  }

  double reach(const double* sent) const {
    return std::inner_product(sent, sent + rank_, &m_.receivers[segment_ * rank_], 0.0);
  }

  double own_reach(Source u) const {
    return !timeline_.gate_all() || timeline_.row_at(u, segment_).active ? m_.factors.own[u] : 0;
  }

  void enter(Index segment) {
    segment_ = segment;
    for (int p = 0; p < scales_; ++p) {
      pending_[p] = reach(&sent_[p * rank_]);
      for (const Seen& seen : seen_) pending_[p] += own_reach(seen.source) * own_now(seen, p);
    }
  }

  double finish_segment() {
    const double end = timeline_.knot(segment_ + 1), hazard = look(end - now_).hazard;
    pass(end);
    enter(segment_ + 1);
    return hazard;
  }

  void pass(double time) {
    for (int p = 0; time > now_ && p < scales_; ++p) {
      const double fade = std::exp(-m_.shapes.decay[p] * (time - now_));
      pending_[p] *= fade;
      for (Index r = 0; r < rank_; ++r) sent_[p * rank_ + r] *= fade;
    }
    now_ = std::max(now_, time);
  }

  const CascadeModel& m_;
  const Timeline& timeline_;
  int scales_;
  Index rank_, segment_ = 0;
  double now_ = 0, pending_[kMaxScales] = {};  // offspring to come, if the gates stay as they are
  std::vector<double> sent_;
  std::vector<Index> slot_;
  std::vector<Seen> seen_;
};

}  // namespace cohawkes
