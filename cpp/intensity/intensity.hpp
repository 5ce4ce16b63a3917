// The intensity of a sequence without sources, as a mixture of components. In each,
//   lambda(t) = alive(t) * (baseline * (1 + sum of ageing terms) * speed(t)
//                           + sum over columns of excitation * decay * R(t) * speed(t)),
// where a column's R counts own or received events on one of the two clocks of clock.hpp. A
// component is an identity, or one particle of a posterior.
#pragma once

#include "core/sequences.hpp"
#include "intensity/clock.hpp"

namespace cohawkes::sequence {

// A strided table by subject, component and column; all 0 if it is absent.
struct Field {
  const double* data = nullptr;
  Index by_subject = 0, by_component = 0, by_column = 0;

  double operator()(Index i, Index k, Index d = 0) const {
    return data ? data[i * by_subject + k * by_component + d * by_column] : 0;
  }
  Field shifted(Index by) const { return {data + by, by_subject, by_component, by_column}; }
};

inline constexpr int kMaxAges = 4;

struct Intensity {
  Index n_components = 1;
  Index n_columns = 0, n_own = 0;  // the columns of received events come last
  Index n_ages = 0;
  // A spread is the variance of a subject's gamma-distributed multiplier, whose mean is 1.
  Field baseline, baseline_spread, excitation, decay, spread;
  Field paced;  // by column: 1 on the paced clock, as the baseline always is
  Field age_height, age_decay;
  // After its n-th event a subject leaves with the odds
  //   leave_odds / (1 + loyalty (n - 1)) + attrition * (the gap before that event).
  Field leave_odds, loyalty, attrition;
  bool leaves = false;  // often enough for a forecast to mind
  // At each event a belief gives way to its prior, with these odds: subjects change.
  Field drift;
  Pacing pacing;
  bool catch_all = false;  // the last component's baseline ignores the clocks

  bool adapts() const { return baseline_spread.data != nullptr; }
};

// The sequences, and what is known of each before its window.
struct Streams {
  const Sequences* own;
  const Sequences* received = nullptr;  // each over all its events
  Field log_weight;                     // of the components, in any scale
  Field log_scale;                      // of the baseline
  Field memory;                         // what State::remember wrote at the window's start
};

// Reads a sequence's own and received events in order of time.
class Cursor {
 public:
  enum class Kind { kOwn, kReceived, kNone };

  Cursor() = default;

  Cursor(const Streams& streams, Index i) : window_(streams.own->windows[i]), row_(window_.begin) {
    own_ = streams.own->times.data();
    origin_ = row_ < window_.first ? std::min(own_[row_], window_.start) : window_.start;
    if (!streams.received) return;
    const Window& w = streams.received->windows[i];
    const double* times = streams.received->times.data();
    received_end_ = times + w.stop;
    received_ = std::lower_bound(times + w.begin, received_end_, origin_);
  }

  const Window& window() const { return window_; }
  // The first event of history, or else the window's start.
  double origin() const { return origin_; }
  // The row of the next own event.
  Index row() const { return row_; }
  // Skips the history that is more than `reach` older than its last event.
  void forget(double reach) {
    if (row_ == window_.first) return;
    row_ =
        std::lower_bound(own_ + row_, own_ + window_.first, own_[window_.first - 1] - reach) - own_;
  }

  // The next own event below the row `stop`, or received one before the time `limit`.
  [[gnu::always_inline]] Kind next(Index stop, double limit, double& time) {
    if (received_ != received_end_ && *received_ < (row_ < stop ? own_[row_] : limit)) {
      time = *received_++;
      return Kind::kReceived;
    }
    if (row_ >= stop) return Kind::kNone;
    time = own_[row_++];
    return Kind::kOwn;
  }

 private:
  Window window_{};
  Index row_ = 0;
  double origin_ = 0;
  const double *own_ = nullptr, *received_ = nullptr, *received_end_ = nullptr;
};

}  // namespace cohawkes::sequence
