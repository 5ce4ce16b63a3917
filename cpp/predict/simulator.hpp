// Exact simulation of what follows a state.
#pragma once

#include "core/paths.hpp"
#include "predict/particles.hpp"

namespace cohawkes::sequence {

class Simulator {
 public:
  Simulator(State& state, Index max_events)
      : state_(state),
        model_(state.filter().model),
        plain_(is_plain(model_)),
        max_events_(max_events) {}

  // Call once the state stands where the paths begin.
  void prepare(Random& random, double horizon) {
    particles_.read(state_, random, horizon_ = horizon);
    if (!plain_) state_.clock().look(state_.clock().now() + horizon, to_horizon_);
    const Index n = particles_.width();
    reachable_.assign(model_.n_components * n, -1);
    if (plain_) return;
    for (Index d = 0; d < n; ++d) paced_[d] = d >= model_.n_columns || model_.paced(0, 0, d) > 0;
    lulls_.clear();
    for (Index s = 0; s < particles_.size(); ++s) lulls_.push_back(lull(s));
  }

  const Particles& particles() const { return particles_; }

  // Waits in (0, horizon], in any order. `share` in (0, 1) picks the particle, and `received`
  // holds the sorted waits of the events to be received.
  std::span<const double> draw(Random& random, double share, std::span<const double> received) {
    const Index s = particles_.choose(share, model_.leave_odds.data);
    if (s == particles_.size()) return {};
    if (plain_ || is_odd(s)) {
      Births<double> births(buffer_, max_events_);
      by_generations(random, s, births);
      return births.all();
    }
    // Most paths are empty, and one number tells.
    const double first = random.exponential();
    if (first >= lulls_[s].hazard + lulls_[s].per_received * double(received.size())) return {};
    return in_order(random, s, first, received);
  }

 private:
  using Column = Particles::Column;
  static constexpr Index kRoom = 2 * kMaxScales + kMaxAges + kLanes;

  // Up to the horizon, while a particle has no own event: its hazard, and the most that each
  // received event adds.
  struct Lull {
    double hazard, per_received;
  };

  // By column. A term fires once its hazard has used up its `threshold`.
  struct Terms {
    double pending[kRoom] = {}, excitation[kRoom] = {}, decay[kRoom] = {}, threshold[kRoom] = {};
    double baseline = 0, baseline_threshold = 0;
  };

  bool is_odd(Index s) const {
    return model_.catch_all && particles_[s].component == model_.n_components - 1;
  }

  // By column: the share of an event's offspring that come within the horizon. The particles of a
  // component have the same decays.
  const double* reachable(Index s) {
    double* shares = reachable_.data() + particles_[s].component * particles_.width();
    for (Index d = 0; d < particles_.width() && shares[d] < 0; ++d) {
      const Tick& tick = to_horizon_.tick;
      const double elapsed = plain_ || is_odd(s) ? horizon_ : paced_[d] ? tick.paced : tick.steady;
      shares[d] = -std::expm1(-particles_.columns(s)[d].decay * elapsed);
    }
    return shares;
  }

  // Immigrants and the past's offspring first, then each event's children. A unit Poisson process
  // laid along the events' excitations deals out the children. Only delays shorter than the horizon
  // are drawn, so the cost follows the events inside it.
  void by_generations(Random& random, Index s, Births<double>& births) {
    const double baseline = particles_[s].baseline * random.gamma(particles_[s].baseline_spread);
    const Index n = particles_.width();
    const Column* columns = particles_.columns(s);
    const double *shares = reachable(s), horizon = horizon_, frequency = 1 / horizon;
    double cumulative[kRoom], mean_delay[kRoom], excitation = 0;
    const auto delay = [&](Index p) {
      const double length = random.exponential() * mean_delay[p];
      return length < horizon ? length
                              : std::max(length - horizon * std::floor(length * frequency), 0.0);
    };
    for (Index p = 0; p < n; ++p) {
      mean_delay[p] = 1 / columns[p].decay;
      cumulative[p] = excitation += columns[p].excitation * shares[p];
    }
    births.expect(baseline * horizon / std::max(1 - excitation, 0.1));
    const double spacing = 1 / baseline;
    for (double t = random.exponential() * spacing; t <= horizon;
         t += random.exponential() * spacing) {
      births.add(t, true);
    }
    double x = random.exponential();
    for (Index p = 0; p < n; ++p) {
      const double pending = columns[p].pending * shares[p];
      for (; x < pending; x += random.exponential()) births.add(std::min(delay(p), horizon), true);
      x -= pending;
    }
    const double stride = 1 / excitation;
    for (x *= stride; x < double(births.size()); x += random.exponential() * stride) {
      const Index parent = Index(x);
      Index p = 0;
      for (Index q = 0; q + 1 < n; ++q) p += (x - double(parent)) * excitation >= cumulative[q];
      const double t = births[parent] + delay(p);
      births.add(t, t <= horizon);
    }
  }

  Lull lull(Index s) {
    const Column* columns = particles_.columns(s);
    const double *shares = reachable(s), spread = std::max(particles_[s].baseline_spread, 1e-9);
    double excited = 0, background = to_horizon_.tick.paced, per_received = 0;
    for (Index d = 0; d < particles_.width(); ++d)
      (d < model_.n_columns ? excited : background) += columns[d].pending * shares[d];
    for (Index d = model_.n_own; d < model_.n_columns; ++d) per_received += columns[d].excitation;
    const double expected = particles_[s].baseline * background;
    return {excited + std::log1p(expected * spread) / spread, per_received};
  }

  // Lays the terms' hazards in a lull end to end, and gives thresholds that agree with a unit
  // Poisson process whose first point on that line is x. The baseline is drawn given that point.
  void deal(Random& random, Index s, double x, double n_received, Terms& terms) {
    const Column* columns = particles_.columns(s);
    const double* shares = reachable(s);
    bool placed = false;
    const auto threshold = [&](double hazard) {
      const bool here = !placed && x < hazard;
      const double found = here ? x : random.exponential() + (placed ? 0 : hazard);
      x -= hazard, placed |= here;
      return found;
    };
    for (Index d = 0; d < model_.n_columns; ++d) {
      const double most_received = d < model_.n_own ? 0 : n_received * columns[d].excitation;
      terms.pending[d] = columns[d].pending, terms.decay[d] = columns[d].decay;
      terms.excitation[d] = columns[d].excitation;
      terms.threshold[d] = threshold(columns[d].pending * shares[d] + most_received);
    }
    const double spread = std::max(particles_[s].baseline_spread, 1e-9);
    double factor = random.gamma(placed ? spread : spread / (1 + spread));
    if (!placed) {
      const double drawn = factor * (1 + spread);
      factor = drawn * std::exp(-x * spread), x = -drawn * std::expm1(-x * spread) / spread;
    }
    terms.baseline = factor * particles_[s].baseline;
    terms.baseline_threshold = threshold(terms.baseline * to_horizon_.tick.paced);
    for (Index d = model_.n_columns; d < particles_.width(); ++d) {
      terms.pending[d] = columns[d].pending * terms.baseline, terms.decay[d] = columns[d].decay;
      terms.threshold[d] = threshold(terms.pending[d] * shares[d]);
    }
  }

  // How far the steady and the paced clock move before a term on each fires.
  std::array<double, 2> due(const Terms& terms) const {
    Vec steady = splat(kInfinity), paced = splat(terms.baseline_threshold / terms.baseline);
    for (Index d = 0; d < particles_.width(); d += kLanes) {
      const Vec pending = load(terms.pending + d), left = pending - load(terms.threshold + d);
      const Vec wait =
          left > 0.0 ? log(pending / left) * (1.0 / load(terms.decay + d)) : splat(kInfinity);
      const Mask is_paced = load(paced_ + d) > 0.0;
      paced = is_paced ? min(paced, wait) : paced, steady = is_paced ? steady : min(steady, wait);
    }
    return {-largest(-steady), -largest(-paced)};
  }

  void pass(const Tick& tick, Terms& terms) const {
    terms.baseline_threshold =
        std::max(terms.baseline_threshold - terms.baseline * tick.paced, 0.0);
    for (Index d = 0; d < particles_.width(); d += kLanes) {
      const Vec elapsed = load(paced_ + d) > 0.0 ? splat(tick.paced) : splat(tick.steady);
      const Vec pending = load(terms.pending + d);
      const Vec left = pending * exp(-min(load(terms.decay + d) * elapsed, splat(200)));
      store(terms.pending + d, left > 1e-100 ? left : Vec{});
      store(terms.threshold + d, max(load(terms.threshold + d) - (pending - left), Vec{}));
    }
  }

  // Each event can reset the clocks or be the last, so they are drawn one after another: every term
  // proposes its next event on its own clock, and the earliest wins.
  [[gnu::noinline]] std::span<const double> in_order(Random& random, Index s, double first,
                                                     std::span<const double> received) {
    const Index k = particles_[s].component;
    Births<double> births(buffer_, max_events_);
    Terms& terms = terms_;
    deal(random, s, first, double(received.size()), terms);
    const double start = state_.clock().now(), end = start + horizon_;
    const Clock* clock = &state_.clock();  // copied only once it must move
    Clock::Move move;
    for (auto next = received.begin();;) {
      const bool last = next == received.end();
      const auto [steady, paced] = due(terms);
      const double limit = last ? end : start + *next;
      const double steady_time = clock->time_of_steady(steady);
      const Clock::Move* to_limit = &move;
      if (clock == &state_.clock() && last && steady_time >= limit) {
        to_limit = &to_horizon_;
      } else {
        clock->look(std::min(steady_time, limit), move);
      }
      const bool on_paced = paced < to_limit->tick.paced, own = on_paced || steady_time < limit;
      if (!own && last) return births.all();
      if (on_paced) clock->look(clock->time_of_paced(paced, to_limit->to), move);
      if (own) {
        births.add(std::clamp(move.to.time - start, 0.0, horizon_), true);
        const double before = clock->tenure().n_events, gap = before > 0 ? move.to.since : 0;
        const double odds = model_.leave_odds(0, k) / (1 + model_.loyalty(0, k) * before) +
                            model_.attrition(0, k) * gap;
        if (odds > 0 && random.uniform() * (1 + odds) < odds) return births.all();
      }
      if (clock != &moved_) moved_ = *clock, clock = &moved_;
      moved_.take(move);
      own ? moved_.note_own() : void(++next);
      pass(move.tick, terms);
      const double from = own ? 0 : double(model_.n_own);
      const double to = double(own ? model_.n_own : model_.n_columns);
      for (Index d = 0; d < particles_.width(); d += kLanes) {
        const Vec column = lanes([](int l) { return l; }) + double(d);
        const Vec born = ((column >= from) & (column < to)) ? load(terms.excitation + d) : Vec{};
        store(terms.pending + d, load(terms.pending + d) + born);
      }
      if (!own) continue;
      random.exponentials(terms.threshold, particles_.width());
      terms.baseline_threshold = random.exponential();
    }
  }

  State& state_;
  const Intensity& model_;
  bool plain_;
  Index max_events_;
  double horizon_ = 0;
  Particles particles_;
  std::vector<double> reachable_;
  std::vector<Lull> lulls_;
  Terms terms_;
  double paced_[kRoom] = {};  // by column: 1 on the paced clock
  Clock moved_{model_.pacing};
  Clock::Move to_horizon_;
  Buffer<double> buffer_;
};

}  // namespace cohawkes::sequence
