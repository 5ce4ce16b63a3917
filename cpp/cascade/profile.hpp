// The factor of the baseline that changes with time: a step function of the cascade's age, times
// a step function of the clock (the rhythm), which holds the cycle and the calendar.
#pragma once

#include "core/sequences.hpp"

namespace cohawkes {

// Where the steps are. A cascade's age counts from its `origin`, which is infinite until its first
// event. Age step 0 is the wait for that event, and step 1 begins at the origin.
struct ProfileSteps {
  std::vector<double> ages, knots;

  Index n_age_steps() const { return std::ssize(ages) + 2; }
  Index n_beats() const { return std::ssize(knots) + 1; }

  // The step that holds from this time on.
  Index age_step(double origin, double time) const {
    if (time < origin) return 0;
    const auto passed = [&](double age) { return origin + age <= time; };
    return 1 + (std::partition_point(ages.begin(), ages.end(), passed) - ages.begin());
  }

  // The step of an event, whose offspring begin `lag` later. It is 0 for those of the first
  // instant.
  Index event_step(double origin, double time, double lag) const {
    return time + lag > origin ? age_step(origin, time) : 0;
  }

  double age_step_end(double origin, Index step) const {
    return step == 0 ? origin : step > std::ssize(ages) ? kInfinity : origin + ages[step - 1];
  }

  Index beat(double time) const {
    return std::upper_bound(knots.begin(), knots.end(), time) - knots.begin();
  }
};

class Profile {
 public:
  Profile(ProfileSteps steps, std::span<const double> by_age, std::span<const double> by_beat)
      : steps_(std::move(steps)),
        age_(by_age.begin(), by_age.end()),
        rhythm_(by_beat.begin(), by_beat.end()),
        elapsed_(steps_.knots.size()),
        flat_(age_ == std::vector{1.0, 1.0} && rhythm_ == std::vector{1.0}) {
    for (std::size_t j = 1; j < elapsed_.size(); ++j)
      elapsed_[j] = elapsed_[j - 1] + rhythm_[j] * (steps_.knots[j] - steps_.knots[j - 1]);
  }

  const ProfileSteps& steps() const { return steps_; }

  double level(double origin, double time) const {
    return flat_ ? 1 : age_[steps_.age_step(origin, time)] * rhythm_[steps_.beat(time)];
  }

  double integral(double origin, double from, double length) const {
    if (flat_) return length;
    double total = 0;
    const double to = from + length;
    for (Index step = steps_.age_step(origin, from); from < to; ++step) {
      const double end = std::min(steps_.age_step_end(origin, step), to);
      total += age_[step] * (elapsed(end) - elapsed(from));
      from = end;
    }
    return total;
  }

  // The length over which the integral reaches this amount.
  double length_for(double origin, double from, double amount) const {
    if (flat_) return amount;
    double begun = elapsed(from);
    for (Index step = steps_.age_step(origin, from);; ++step) {
      const double end = steps_.age_step_end(origin, step), ended = elapsed(end);
      if (end == kInfinity || age_[step] * (ended - begun) >= amount)
        return std::max(time_at(begun + amount / age_[step]) - from, 0.0);
      amount -= age_[step] * (ended - begun);
      begun = ended;
    }
  }

 private:
  // The integral of the rhythm up to a time, and its inverse.
  double elapsed(double time) const {
    if (elapsed_.empty()) return rhythm_[0] * time;
    const Index beat = steps_.beat(time), knot = std::max<Index>(beat - 1, 0);
    return elapsed_[knot] + rhythm_[beat] * (time - steps_.knots[knot]);
  }

  double time_at(double amount) const {
    if (elapsed_.empty()) return amount / rhythm_[0];
    const Index beat =
        std::upper_bound(elapsed_.begin(), elapsed_.end(), amount) - elapsed_.begin();
    const Index knot = std::max<Index>(beat - 1, 0);
    return steps_.knots[knot] + (amount - elapsed_[knot]) / rhythm_[beat];
  }

  ProfileSteps steps_;
  std::vector<double> age_, rhythm_, elapsed_;
  bool flat_;
};

}  // namespace cohawkes
