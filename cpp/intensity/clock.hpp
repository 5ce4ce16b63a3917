// A subject's two clocks. Cycles, calendars and habits do not multiply the intensity from outside:
// they change how fast time passes for it. So every integral stays an exponential's, and an
// excitation stays a number of offspring, however the clocks run. Since the last own event,
//   steady clock = G(t - last),   paced clock = G(integral of the rhythm from last to t),
// where G is the integral of the gap curve. The rhythm mixes a shared one with the subject's own:
//   rhythm = (shared(t) + own_weight * sessions * profile(hour) * days(t)) /
//            (1 + own_weight * sessions).
#pragma once

#include <array>

#include "intensity/curve.hpp"

namespace cohawkes::sequence {

struct Pacing {
  Curve gap, shared;
  Curve days;  // constant within a day; absent if subjects have no rhythm of their own
  double own_weight = 0, day = 1, midnight = 0;

  bool even() const { return !gap && !shared; }
};

// What passes between two moments, and the clocks' speeds at the second.
struct Tick {
  double real, steady, paced, steady_speed, paced_speed;
  // Events at the first moment. They count once time moves on, so ties do not excite each other.
  double own_born, received_born;
};

// The hours at which a subject's sessions began, each smoothed over its neighbours.
class Profile {
 public:
  static constexpr int kHours = 24;

  double sessions() const { return before_[kHours]; }

  void add(double share_of_day) {
    static const auto bumps = make_bumps();
    const auto& bump = bumps[hour(share_of_day)];
    for (int h = 1; h <= kHours; ++h) before_[h] += bump[h];
  }

  // The share of the sessions before this share of the day, and its slope.
  std::pair<double, double> at(double share_of_day) const {
    const int h = hour(share_of_day);
    const double unit = 1 / sessions(), within = (before_[h + 1] - before_[h]) * unit;
    return {before_[h] * unit + within * (share_of_day * kHours - h), within * kHours};
  }

  // The sessions before each hour, and then all.
  const double* before() const { return before_.data(); }

  template <class F>
  void for_each_value(F visit) {
    for (int h = 1; h <= kHours; ++h) visit(before_[h]);
  }

 private:
  using Sums = std::array<double, kHours + 1>;

  static int hour(double share) { return std::clamp(int(share * kHours), 0, kHours - 1); }

  static std::array<Sums, kHours> make_bumps() {
    constexpr double kConcentration = 6, kTurn = 6.283185307179586;  // a spread of 1.6 hours
    std::array<Sums, kHours> bumps{};
    for (int centre = 0; centre < kHours; ++centre) {
      Sums& sums = bumps[centre];
      for (int h = 0; h < kHours; ++h) {
        sums[h + 1] = sums[h] + std::exp(kConcentration * std::cos(kTurn * (h - centre) / kHours));
      }
      for (double& sum : sums) sum /= sums[kHours];
    }
    return bumps;
  }

  Sums before_{};
};

// A subject's own events so far: how many, and the gap before the last.
struct Tenure {
  double n_events = 0, last_gap = 0;
};

class Clock {
 public:
  // Where a moment lies on each curve.
  struct Reading {
    double time;
    double since, rhythm_since;  // from the last own event, before the gap curve
    Curve::Point steady, paced, shared, own;
    double own_height, speed;  // the profile's value; the rhythm
  };

  // A move between two moments, with all that its gradient needs.
  struct Move {
    Tick tick;
    Reading to;
    Curve::Point shared_from, own_from;
    double own_share;
    bool gapped;
  };

  explicit Clock(const Pacing& pacing) : pacing_(&pacing) {}

  void open(double time) {
    tenure_ = {};
    own_born_ = received_born_ = now_.since = now_.rhythm_since = 0;
    if (pacing_->days) profile_ = {};
    now_.time = time;
    reread();
  }

  // Calls visit(value) on all that a clock remembers; call reread() after changing them.
  template <class F>
  void for_each_value(F visit) {
    for (double* x : {&tenure_.n_events, &tenure_.last_gap, &own_born_, &received_born_,
                      &now_.since, &now_.rhythm_since})
      visit(*x);
    if (pacing_->days) profile_.for_each_value(visit);
  }

  void reread() {
    weigh_profile();
    read_rhythm(now_);
    read_gap(now_);
  }

  double now() const { return now_.time; }
  const Tenure& tenure() const { return tenure_; }

  [[gnu::always_inline]] void look(double time, Move& move) const {
    Reading& to = move.to;
    const double wait = time - now_.time;
    double paced = wait;
    to.time = time;
    read_rhythm(to);
    if (pacing_->shared) {
      move.shared_from = now_.shared, move.own_from = now_.own, move.own_share = own_share_;
      paced = to.shared.integral - now_.shared.integral;
      if (move.own_share > 0)
        paced += move.own_share * (to.own.integral - now_.own.integral - paced);
      paced = std::max(paced, 0.0);
    }
    to.since = now_.since + wait, to.rhythm_since = now_.rhythm_since + paced;
    const double moved = wait > 0;
    move.tick = {wait, wait, paced, 1, to.speed, moved * own_born_, moved * received_born_};
    if (!(move.gapped = gapped())) return;
    read_gap(to);
    move.tick.steady = std::max(to.steady.integral - now_.steady.integral, 0.0);
    move.tick.paced = std::max(to.paced.integral - now_.paced.integral, 0.0);
    move.tick.steady_speed = to.steady.value;
    move.tick.paced_speed *= to.paced.value;
  }

  [[gnu::always_inline]] void take(const Move& move) {
    own_born_ -= move.tick.own_born, received_born_ -= move.tick.received_born;
    if (pacing_->even()) {
      now_.time = move.to.time, now_.since = now_.rhythm_since = move.to.since;
    } else {
      now_ = move.to;
    }
  }

  void note_received() { received_born_ += 1; }

  [[gnu::always_inline]] void note_own() {
    if (pacing_->days && (tenure_.n_events == 0 || now_.since > pacing_->day / Profile::kHours)) {
      profile_.add(share_of_day(now_.time));
      weigh_profile();
      read_rhythm(now_);
    }
    tenure_ = {tenure_.n_events + 1, tenure_.n_events > 0 ? now_.since : 0};
    own_born_ += 1;
    now_.since = now_.rhythm_since = 0;
    now_.steady.integral = now_.paced.integral = 0;
  }

  // The events of this instant, which no tick has carried yet.
  std::pair<double, double> take_born() {
    return {std::exchange(own_born_, 0), std::exchange(received_born_, 0)};
  }

  // When the steady clock will have moved on by this much.
  double time_of_steady(double elapsed) const {
    if (!gapped() || elapsed == kInfinity) return now_.time + elapsed;
    const double since = pacing_->gap.time_of(now_.steady.integral + elapsed);
    return now_.time + std::max(since - now_.since, 0.0);
  }

  // When the paced clock will have moved on by this much, which is no later than `limit`.
  double time_of_paced(double elapsed, const Reading& limit) const {
    if (gapped()) elapsed = pacing_->gap.time_of(now_.paced.integral + elapsed) - now_.rhythm_since;
    double low = now_.time, high = limit.time;
    if (!pacing_->shared) return std::clamp(low + elapsed, low, high);
    const double own = own_share_;
    if (own == 0)
      return std::clamp(pacing_->shared.time_of(now_.shared.integral + elapsed), low, high);
    const auto integral = [&](const Reading& at) {
      return (1 - own) * at.shared.integral + own * at.own.integral;
    };
    const double target = integral(now_) + elapsed;
    double time = std::clamp(guess_time(target, own), low, high);
    Reading at{};
    // The integral is linear on pieces, so Newton's method is exact once it is on the right one.
    for (int iteration = 0; iteration < 60; ++iteration) {
      at.time = time;
      read_rhythm(at);
      const double miss = integral(at) - target, next = time - miss / at.speed;
      if (std::abs(miss) <= 1e-6 * elapsed || next == time) break;
      (miss > 0 ? high : low) = time;
      time = next > low && next < high ? next : (low + high) / 2;
    }
    return time;
  }

 private:
  bool gapped() const { return pacing_->gap && tenure_.n_events > 0; }

  void weigh_profile() {
    const double weight = pacing_->days ? pacing_->own_weight * profile_.sessions() : 0;
    own_share_ = weight / (1 + weight);
  }

  // When the rhythm's integral reaches the target; exact if the shared rhythm is hourly. Over whole
  // days, the subject's own rhythm agrees with it.
  double guess_time(double target, double own) const {
    constexpr int kHours = Profile::kHours;
    const Curve &shared = pacing_->shared, &days = pacing_->days;
    if (shared.size() != kHours * days.size()) return days.time_of(target);
    const auto [day, midnight, rest] = days.reach(target);
    const double *common = shared.integrals(kHours * day), *sessions = profile_.before();
    const double weight = own * (common[kHours] - common[0]) / profile_.sessions();
    const auto until = [&](Index h) {
      return (1 - own) * (common[h] - common[0]) + weight * sessions[h];
    };
    Index hour = -1;
    for (Index h = 0; h < kHours; ++h) hour += until(h) <= rest;
    hour = std::max<Index>(hour, 0);
    const double share = (rest - until(hour)) / (until(hour + 1) - until(hour) + kSmallest);
    return midnight + (double(hour) + share) * (pacing_->day / kHours);
  }

  double share_of_day(double time) const {
    const double days = (time - pacing_->midnight) / pacing_->day;
    return days - std::floor(days);
  }

  [[gnu::always_inline]] void read_rhythm(Reading& at) const {
    at.speed = 1;
    if (!pacing_->shared) return;
    at.shared = pacing_->shared.at(at.time);
    at.speed = at.shared.value;
    if (const double own = own_share_; own > 0) {
      const double share = share_of_day(at.time);
      const auto [passed, height] = profile_.at(share);
      at.own = pacing_->days.at(at.time + (passed - share) * pacing_->day);
      at.own_height = height;
      at.speed += own * (height * at.own.value - at.speed);
    }
  }

  [[gnu::always_inline]] void read_gap(Reading& at) const {
    if (!gapped()) return;
    at.steady = pacing_->gap.at(at.since);
    at.paced = pacing_->shared ? pacing_->gap.at(at.rhythm_since) : at.steady;
  }

  const Pacing* pacing_;
  Reading now_{};
  Tenure tenure_;
  double own_born_ = 0, received_born_ = 0, own_share_ = 0;
  Profile profile_;
};

}  // namespace cohawkes::sequence
