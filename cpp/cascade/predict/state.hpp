// What one cascade's past leaves behind. Scores, residuals, forecasts and simulation all read it.
#pragma once

#include "cascade/popularity.hpp"
#include "cascade/predict/intensity.hpp"

namespace cohawkes {

class CascadeState {
 public:
  // Expected events of all sources over a time without any: the baseline's at popularity 1, and
  // the offspring. `hazard` is minus the log of the chance of that quiet.
  struct Quiet {
    double baseline = 0, offspring = 0, hazard = 0;

    void operator+=(const Quiet& b) {
      baseline += b.baseline, offspring += b.offspring, hazard += b.hazard;
    }
    double at(double popularity) const { return popularity * baseline + offspring; }
  };

  // The offspring still to come on one time scale.
  struct Pending {
    FadingVector by_sender;    // in units of events
    FadingVector by_target;    // through the listed pairs
    std::vector<double> sent;  // by rank
    std::vector<double> open;  // by rank: the receivers of the sources that can have events
    double total = 0;          // in those sources
  };

  // The events of one instant.
  struct Observed {
    Index first, stop;
    // By source. The rates are those given earlier instants, at the mean popularity.
    std::vector<Occurrence> occurrences;
    std::vector<double> rate, background;
    std::vector<int> occurrence_of;  // by event
    // In discrete time: the bin's expected events, by occurrence the offspring that each of its
    // events adds to them, and what to take from the logs of the rates to score the bin.
    Quiet during;
    std::vector<double> same_bin;
    double hazard;
  };

  explicit CascadeState(const CascadeIntensity& model)
      : m_(model),
        data_(model.data),
        e_(model.excitation),
        adopted_(model.once ? data_.n_sources() : 0),
        place_(data_.n_sources(), -1) {
    const FadingVector by_source(data_.n_sources()), by_pair(e_.at.n_pairs ? data_.n_sources() : 0);
    const std::vector<double> by_rank(e_.at.rank);
    pending_.assign(m_.n_scales(), {by_source, by_pair, by_rank, by_rank});
    if (m_.same_bin) determinant_.emplace(*m_.same_bin);
  }

  // Stands at a window's start, with its summary and the history that happened before `limit`.
  void open(Index cascade, double limit = kInfinity) {
    window_ = data_.windows[cascade];
    now_ = window_.begin < window_.first ? data_.time[window_.begin] : window_.start;
    origin_ = kInfinity;
    popularity_ = {m_.popular() ? m_.shapes[cascade] : 1, m_.popular() ? m_.rate : 1};
    fade(0);
    for (const Source v : adopters_) adopted_[v] = false;
    adopters_.clear();
    enter(data_.timeline.segment_at(window_.start));
    for (next_ = window_.begin; next_ < window_.first && data_.time[next_] < limit; ++next_) {
      pass(data_.time[next_] + data_.lag);
      add_event(data_.source[next_], 1);
    }
    next_ = window_.first;
    pass(window_.start);
    if (!m_.memory.empty()) recall(&m_.memory[cascade * m_.summary_width()]);
  }

  // Stands at a window's end, having seen the events before `limit`.
  void finish(Index cascade, double limit = kInfinity) {
    open(cascade, limit);
    follow(limit);
    advance(window_.end);
  }

  // Observes the window's events before this time.
  void follow(double time) {
    while (next_time() < time) advance(next_time()), observe();
  }

  double now() const { return now_; }
  double origin() const { return origin_; }
  double next_time() const { return next_ < window_.stop ? data_.time[next_] : kInfinity; }
  const Gamma& popularity() const { return popularity_; }
  const Pending& pending(int p) const { return pending_[p]; }
  bool has_adopted(Index v) const { return m_.once && adopted_[v]; }

  // Within the present segment of the timeline.
  Quiet look(double wait) const {
    Quiet quiet{open_baseline_ > 0 ? open_baseline_ * m_.profile.integral(origin_, now_, wait) : 0};
    for (int p = 0; p < m_.n_scales(); ++p)
      quiet.offspring -= std::max(pending_[p].total, 0.0) * std::expm1(-e_.decay(p) * wait);
    quiet.hazard = quiet.offspring +
                   (m_.popular() ? popularity_.shape * std::log1p(quiet.baseline / popularity_.rate)
                                 : quiet.baseline);
    return quiet;
  }

  double segment_end() const { return data_.timeline.knot(segment_ + 1); }

  // Moves on with no events.
  Quiet advance(double time) {
    Quiet total;
    while (now_ < time) {
      const double end = std::min(time, segment_end());
      const Quiet quiet = look(end - now_);
      total += quiet;
      if (m_.popular()) popularity_.rate += quiet.baseline;
      pass(end);
      if (end == segment_end()) enter(segment_ + 1);
    }
    return total;
  }

  // The intensity of all sources together, in continuous time.
  double total_rate() const {
    double rate = popularity_.mean() * open_baseline_ * m_.profile.level(origin_, now_);
    for (int p = 0; p < m_.n_scales(); ++p) rate += std::max(pending_[p].total, 0.0) * e_.decay(p);
    return rate;
  }

  // One source's baseline at popularity 1 and its excitation; in discrete time, over this bin.
  Occurrence rates(Source v) const {
    const Timeline::Row& row = data_.timeline.row_at(v, segment_);
    Occurrence one{v, -1, 0, double(row.active)};
    if (has_adopted(v)) return one;
    one.baseline = m_.baseline[v] * row.size * m_.profile.level(origin_, now_);
    for (int p = 0; p < m_.n_scales(); ++p)
      one.excited += pending_at(v, p) * (data_.lag > 0 ? -std::expm1(-e_.decay(p)) : e_.decay(p));
    one.excited = std::max(one.excited, 0.0);
    return one;
  }

  // Takes in the events of the present instant; in discrete time it moves to the bin's end.
  const Observed& observe() {
    Observed& seen = observed_;
    seen.occurrences.clear(), seen.rate.clear(), seen.occurrence_of.clear();
    for (seen.first = next_; next_time() == now_; ++next_) {
      const Source v = data_.source[next_];
      if (place_[v] < 0) {
        place_[v] = int(seen.occurrences.size());
        const Occurrence& one = seen.occurrences.emplace_back(rates(v));
        seen.rate.push_back(popularity_.mean() * one.baseline + one.excited);
      }
      ++seen.occurrences[place_[v]].count;
      seen.occurrence_of.push_back(place_[v]);
    }
    seen.stop = next_, seen.hazard = 0;
    data_.lag > 0 ? learn_from_bin() : learn_from_instant();
    for (const Occurrence& one : seen.occurrences) place_[one.source] = -1;
    for (const Occurrence& one : seen.occurrences) add_event(one.source, one.count);
    if (seen.first / 4096 != seen.stop / 4096) poll_interrupt();
    return seen;
  }

  void summarise(double* row) const {
    row[0] = origin_ < kInfinity ? now_ - origin_ : -1;
    row[1] = popularity_.shape, row[2] = popularity_.rate;
    row += 3;
    for (int p = 0; p < m_.n_scales(); ++p) {
      for (Index v = 0; v < data_.n_sources(); ++v) *row++ = pending_[p].by_sender[v];
    }
    std::copy(adopted_.begin(), adopted_.end(), row);
  }

 private:
  void recall(const double* row) {
    if (row[0] >= 0) origin_ = now_ - row[0];
    if (m_.popular() && row[1] > 0 && row[2] > 0) popularity_ = {row[1], row[2]};
    row += 3;
    for (int p = 0; p < m_.n_scales(); ++p) {
      for (Source v = 0; v < data_.n_sources(); ++v, ++row) {
        if (*row > 0) send(v, p, *row);
      }
    }
    for (Source v = 0; v < std::ssize(adopted_); ++v) {
      if (row[v] > 0) adopt(v);
    }
  }

  void learn_from_instant() {
    Observed& seen = observed_;
    seen.background.clear();
    for (std::size_t j = 0; const Occurrence& one : seen.occurrences) {
      const double rate = seen.rate[j++];
      seen.background.push_back(1 - one.excited / rate);
      for (double n = 0; m_.popular() && rate > 0 && n < one.count; ++n) {
        const double baseline = popularity_.mean() * one.baseline;
        seen.hazard += std::log(rate / (baseline + one.excited));
        popularity_ = popularity_.after_event(baseline / (baseline + one.excited));
      }
    }
  }

  void learn_from_bin() {
    Observed& seen = observed_;
    Bin bin{seen.occurrences, {}};
    seen.during = look(1);
    seen.same_bin.assign(seen.occurrences.size(), 0);
    if (m_.same_bin) {
      tied_.clear();
      for (int from = 0; const Occurrence& one : seen.occurrences) {
        for (const Index j : e_.pairs->sent_by(one.source)) {
          if (const int to = place_[e_.pairs->to[j]]; to >= 0) tied_.push_back({from, to, j});
        }
        for (int p = 0; p < m_.n_scales(); ++p)
          seen.same_bin[from] += e_.same_bin(p) * reach(one.source, p);
        seen.during.offspring += one.count * seen.same_bin[from++];
      }
      bin.pairs = tied_;
      bin.assign_slots();
      m_.same_bin->excite(bin);
    }
    const auto log_likelihood = [&](Vec z) {
      LogSum product;
      if (determinant_) determinant_->multiply(bin, z, product);
      return log_rates(seen.occurrences, z, m_.once) + (determinant_ ? product.total() : Vec{});
    };
    const Gamma before = popularity_, prior{before.shape, before.rate + seen.during.baseline};
    advance(now_ + 1);
    double log_chance = -seen.during.offspring;
    if (m_.popular()) {
      const auto n = double(seen.stop - seen.first);
      Gamma guess{prior.shape + 0.7 * n, prior.rate};
      PopularityIntegral posterior;
      posterior.run(prior, n, guess, log_likelihood);
      log_chance +=
          posterior.log_integral + before.shape * std::log(before.rate) - std::lgamma(before.shape);
      if (posterior.variance > 0)
        popularity_ = Gamma::with_moments(posterior.mean, posterior.variance);
    } else {
      log_chance += log_likelihood(splat(1))[0] - seen.during.baseline;
    }
    seen.background.clear();
    for (std::size_t j = 0; const Occurrence& one : seen.occurrences) {
      seen.hazard += one.count * std::log(seen.rate[j++]);
      seen.background.push_back(1 - one.excited / (before.mean() * one.baseline + one.excited));
    }
    // An event without a rate already makes the score -inf.
    seen.hazard = seen.hazard > -kInfinity ? seen.hazard - log_chance : 0;
  }

  bool is_open(Index v) const {
    return !has_adopted(v) && data_.timeline.row_at(v, segment_).active;
  }
  bool own_is_open(Index v) const { return !m_.own_is_gated() || is_open(v); }

  // The offspring still to come at v, if it stays as open as it is.
  double pending_at(Index v, int p) const {
    const Pending& pending = pending_[p];
    const double own = own_is_open(v) ? e_[e_.at.own(v) + p] * pending.by_sender[v] : 0;
    if (!is_open(v)) return own;
    double cross = e_.at.n_pairs ? pending.by_target[v] : 0;
    for (Index r = 0; r < e_.at.rank; ++r) cross += pending.sent[r] * e_[e_.at.receiver(v, r) + p];
    return own + cross;
  }

  // The offspring of one event at u in the sources that are open.
  double reach(Source u, int p) const {
    double total = own_is_open(u) ? e_[e_.at.own(u) + p] : 0;
    for (Index r = 0; r < e_.at.rank; ++r)
      total += e_[e_.at.sender(u, r) + p] * pending_[p].open[r];
    const bool all_open = !m_.once && data_.timeline.n_segments() == 1;
    for (const Index j : e_.pairs->sent_by(u))
      total += all_open || is_open(e_.pairs->to[j]) ? e_[e_.at.pair(j) + p] : 0;
    return total;
  }

  void send(Source u, int p, double n_events) {
    Pending& pending = pending_[p];
    pending.total += n_events * reach(u, p);
    pending.by_sender.add(u, n_events);
    for (Index r = 0; r < e_.at.rank; ++r) pending.sent[r] += n_events * e_[e_.at.sender(u, r) + p];
    for (const Index j : e_.pairs->sent_by(u))
      pending.by_target.add(e_.pairs->to[j], n_events * e_[e_.at.pair(j) + p]);
  }

  void add_event(Source u, double count) {
    origin_ = std::min(origin_, now_);
    if (m_.once) adopt(u);
    count *= m_.fertility(origin_, now_ - data_.lag);
    for (int p = 0; p < m_.n_scales(); ++p) send(u, p, count * (1 - e_.same_bin(p)));
  }

  void adopt(Source v) {
    if (adopted_[v]) return;
    for (int p = 0; p < m_.n_scales(); ++p) pending_[p].total -= pending_at(v, p);
    adopted_[v] = true;
    adopters_.push_back(v);
    close(v);
  }

  void close(Source v) {
    const Timeline::Row& row = data_.timeline.row_at(v, segment_);
    open_baseline_ -= m_.baseline[v] * row.size;
    // What is left of the sum after its last term is rounding error.
    if (open_baseline_ < 1e-13 * m_.background[segment_]) open_baseline_ = 0;
    for (int p = 0; row.active && p < m_.n_scales(); ++p) {
      for (Index r = 0; r < e_.at.rank; ++r) pending_[p].open[r] -= e_[e_.at.receiver(v, r) + p];
    }
  }

  void enter(Index segment) {
    segment_ = segment;
    open_baseline_ = m_.background[segment];
    for (int p = 0; p < m_.n_scales(); ++p)
      std::copy_n(m_.receivers[p].begin() + segment * e_.at.rank, e_.at.rank,
                  pending_[p].open.begin());
    for (const Source v : adopters_) close(v);
    for (int p = 0; Pending& pending : pending_) {
      pending.total =
          std::inner_product(pending.sent.begin(), pending.sent.end(), pending.open.begin(), 0.0);
      for (const Source v : pending.by_target.used())
        pending.total += is_open(v) * pending.by_target[v];
      for (const Source v : pending.by_sender.used())
        pending.total += own_is_open(v) * e_[e_.at.own(v) + p] * pending.by_sender[v];
      ++p;
    }
  }

  void pass(double time) {
    for (int p = 0; time > now_ && p < m_.n_scales(); ++p)
      fade(pending_[p], std::exp(-e_.decay(p) * (time - now_)));
    now_ = std::max(now_, time);
  }

  void fade(double factor) {
    for (Pending& pending : pending_) fade(pending, factor);
  }

  static void fade(Pending& pending, double factor) {
    pending.total *= factor;
    for (double& sent : pending.sent) sent *= factor;
    pending.by_sender.fade(factor), pending.by_target.fade(factor);
  }

  const CascadeIntensity& m_;
  const Cascades& data_;
  const Excitation& e_;
  Window window_{};
  Index next_ = 0, segment_ = 0;
  double now_ = 0, origin_ = kInfinity, open_baseline_ = 0;
  Gamma popularity_{1, 1};
  std::vector<Pending> pending_;
  std::vector<char> adopted_;
  std::vector<Source> adopters_;
  // Room for observe.
  Observed observed_{};
  std::vector<int> place_;
  std::vector<TiedPair> tied_;
  std::optional<Determinant> determinant_;
};

}  // namespace cohawkes
