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
    reachable_.assign(particles_.size() * particles_.width(), -1);
  }

  const Particles& particles() const { return particles_; }

  // Waits in (0, horizon], in any order. `share` in (0, 1) picks the particle, and `received`
  // holds the sorted waits of the events to be received.
  std::span<const double> draw(Random& random, double share, std::span<const double> received) {
    const Index s = particles_.choose(share, model_.leave_odds.data);
    if (s == particles_.size()) return {};
    const double baseline = particles_[s].baseline * random.gamma(particles_[s].baseline_spread);
    Births<double> births(buffer_, max_events_);
    const bool odd = model_.catch_all && particles_[s].component == model_.n_components - 1;
    plain_ || odd ? by_generations(random, s, baseline, births)
                  : in_order(random, s, baseline, received, births);
    return births.all();
  }

 private:
  using Column = Particles::Column;
  static constexpr Index kRoom = 2 * kMaxScales + kMaxAges + kLanes;

  // By column: the share of an event's offspring that come within the horizon.
  const double* reachable(Index s) {
    double* shares = reachable_.data() + s * particles_.width();
    for (Index d = 0; d < particles_.width() && shares[d] < 0; ++d) {
      shares[d] = -std::expm1(-particles_.columns(s)[d].decay * horizon_);
    }
    return shares;
  }

  // Immigrants and the past's offspring first, then each event's children. A unit Poisson process
  // laid along the events' excitations deals out the children. Only delays shorter than the horizon
  // are drawn, so the cost follows the events inside it.
  void by_generations(Random& random, Index s, double baseline, Births<double>& births) {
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

  // Each event can reset the clocks or be the last, so they are drawn one after another: every term
  // proposes its next event on its own clock, and the earliest wins.
  void in_order(Random& random, Index s, double baseline, std::span<const double> received,
                Births<double>& births) {
    const Index n = particles_.width(), k = particles_[s].component;
    const Column* columns = particles_.columns(s);
    const auto is_paced = [&](Index d) {
      return d >= model_.n_columns || model_.paced(0, 0, d) > 0;
    };
    double pending[kRoom], exponent[kRoom];
    for (Index d = 0; d < n; ++d)
      pending[d] = columns[d].pending * (d < model_.n_columns ? 1 : baseline);
    std::fill_n(pending + n, kLanes, 0), std::fill_n(exponent + n, kLanes, 0);
    const double start = state_.clock().now(), end = start + horizon_;
    const Clock* clock = &state_.clock();  // copied only once it must move
    Clock::Move move;
    for (auto next = received.begin();;) {
      const bool last = next == received.end();
      const Clock::Move* to_limit = clock == &state_.clock() && last ? &to_horizon_ : &move;
      if (to_limit == &move) clock->look(last ? end : start + *next, move);
      const double limit[] = {to_limit->tick.steady, to_limit->tick.paced};
      double due[] = {limit[0], std::min(limit[1], random.exponential() / baseline)};
      for (Index d = 0; d < n; ++d) {
        const double drawn = random.exponential();
        double& best = due[is_paced(d)];
        if (drawn >= pending[d] * std::min(1.0, best * columns[d].decay)) continue;
        best = std::min(best, -std::log(1 - drawn / pending[d]) / columns[d].decay);
      }
      const bool own = due[0] < limit[0] || due[1] < limit[1];
      if (!own && last) return;
      if (own) {
        double time = to_limit->to.time;
        if (due[1] < limit[1]) time = clock->time_of_paced(due[1], to_limit->to);
        if (due[0] < limit[0]) time = std::min(time, clock->time_of_steady(due[0]));
        clock->look(time, move);
        births.add(std::clamp(time - start, 0.0, horizon_), true);
        const double before = clock->tenure().n_events, gap = before > 0 ? move.to.since : 0;
        const double odds = model_.leave_odds(0, k) / (1 + model_.loyalty(0, k) * before) +
                            model_.attrition(0, k) * gap;
        if (odds > 0 && random.uniform() * (1 + odds) < odds) return;
      }
      if (clock != &moved_) moved_ = *clock, clock = &moved_;
      moved_.take(move);
      own ? moved_.note_own() : void(++next);
      for (Index d = 0; d < n; ++d)
        exponent[d] = columns[d].decay * (is_paced(d) ? move.tick.paced : move.tick.steady);
      for (Index d = 0; d < n; d += kLanes) {
        const Vec left = load(pending + d) * exp(-min(load(exponent + d), splat(200)));
        store(pending + d, left > 1e-100 ? left : Vec{});
      }
      for (Index d = own ? 0 : model_.n_own; d < (own ? model_.n_own : model_.n_columns); ++d)
        pending[d] += columns[d].excitation;
    }
  }

  State& state_;
  const Intensity& model_;
  bool plain_;
  Index max_events_;
  double horizon_ = 0;
  Particles particles_;
  std::vector<double> reachable_;
  Clock moved_{model_.pacing};
  Clock::Move to_horizon_;
  Buffer<double> buffer_;
};

}  // namespace cohawkes::sequence
