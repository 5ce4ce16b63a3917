// What one sequence's past leaves behind. Every score, check and forecast of a sequence without
// sources is written over this.
#pragma once

#include "core/parallel.hpp"
#include "intensity/filter.hpp"

namespace cohawkes::sequence {

// What a state says of a later time, if no own event falls before it.
struct Outlook {
  double hazard;      // minus the log of the chance of that quiet, from the last mark
  double rate;        // the intensity then
  double background;  // the baseline's share of that intensity
};

class State {
 public:
  State(const Filter& filter, const Streams& streams)
      : filter_(filter),
        streams_(streams),
        frames_(filter, 3),
        mixture_(filter),
        clock_(filter.model.pacing) {}

  // The number of values that remember() writes.
  static Index memory_size(const Intensity& model) {
    Index size = 0;
    Clock(model.pacing).for_each_value([&](double) { ++size; });
    return size + model.n_components * component_size(model);
  }

  // Stands at the start of sequence i's window, having taken in its history.
  void open(Index i) {
    cursor_ = Cursor(streams_, i);
    clock_.open(cursor_.origin());
    filter_.open(streams_, i, frames_[kOpening], std::exchange(opened_, true));
    frames_.copy(frames_[kOpening], now());
    const Window& w = window();
    if (streams_.memory.data) {
      const double* memory = streams_.memory.data + i * streams_.memory.by_subject;
      clock_.for_each_value([&](double& value) { value = *memory++; });
      clock_.reread();
      for_each_value(false, [&](Vec& values, int l, Index at) { values[l] = memory[at]; });
    } else if (w.first - w.begin > 16 && only_columns_remember()) {
      cursor_.forget(44 / slowest_decay());
    }
    scored_ = 0;
    advance(w.first, w.start);
    move_to(w.start);
    scored_ = 1;
  }

  // Stands at the end of sequence i's window, having learnt from it.
  void open_at_end(Index i) {
    open(i);
    advance(window().stop, std::nextafter(window().end, kInfinity));  // mail at the very end too
    move_to(window().end);
  }

  const Window& window() const { return cursor_.window(); }
  const Filter& filter() const { return filter_; }
  const Clock& clock() const { return clock_; }
  Frame now() { return frames_[current_]; }
  // The components' chances, as of the last mark() or look().
  const Mixture& mixture() const { return mixture_; }

  // Takes in the own events below the row `stop`, and the received ones before `limit`. If it is
  // given, report(row, outlook) is called at each own event, which becomes the mark.
  template <class F = std::nullptr_t>
  void advance(Index stop, double limit, F report = nullptr) {
    double time;
    for (Cursor::Kind kind; (kind = cursor_.next(stop, limit, time)) != Cursor::Kind::kNone;) {
      if (kind == Cursor::Kind::kReceived) {
        receive(time);
        continue;
      }
      if (scored_ > 0 || time > clock_.now()) {
        try_step(time, scored_ > 0);
        if constexpr (!std::is_null_pointer_v<F>) report(cursor_.row() - 1, mark_event());
        commit();
      }
      clock_.note_own();
      if (cursor_.row() % 4096 == 0) poll_interrupt();
    }
  }

  // Takes in all events before a time in the window, or after its end.
  void advance_before(double time) {
    const double* times = streams_.own->times.data();
    advance(std::lower_bound(times + cursor_.row(), times + window().stop, time) - times, time);
  }

  void receive(double time) {
    move_to(time);
    clock_.note_received();
  }

  void move_to(double time) {
    if (time <= clock_.now()) return;
    try_step(time, false);
    commit();
  }

  // Counts hazards from now on. Returns the log-likelihood since the mark before.
  double mark() {
    const double total =
        mixture_.weigh(now().totals, now().totals, &Totals::quiet, clock_.tenure());
    if (!(total > -1e299)) fail("log_weights gives no particle of a sequence any weight");
    rebase(now(), total);
    return total;
  }

  Outlook look(double time) {
    try_step(std::max(time, clock_.now()), false);
    return outlook();
  }

  void become(State& other) {
    frames_.copy(other.now(), now());
    clock_ = other.clock_, cursor_ = other.cursor_, scored_ = other.scored_;
  }

  // The clock's values, and then for each component: log weight, hazard since the last event, the
  // baseline's mean and spread, the ageing terms, and by column mean, spread, R and decay.
  void remember(double* memory) {
    mark();
    clock_.for_each_value([&](double value) { *memory++ = value; });
    for_each_value(true, [&](Vec& values, int l, Index at) { memory[at] = values[l]; });
  }

 private:
  static constexpr Index kOpening = 2;

  static Index component_size(const Intensity& model) {
    return 4 + model.n_ages + 4 * model.n_columns;
  }

  template <class F>
  void for_each_value(bool once, F visit) {
    const Intensity& model = filter_.model;
    filter_.for_each_lane(once, [&](Index b, Index j, int l) {
      Totals& totals = now().totals[b];
      Term& term = now().terms[b * filter_.n_terms + j];
      const Index first = filter_.component(b, l) * component_size(model), d = filter_.column(j, l);
      const auto each = [&](Index at, auto&... values) { (visit(values, l, first + at++), ...); };
      if (j == 0) {
        each(0, totals.log_weight, totals.quiet, term.mean, term.spread);
      } else if (j < filter_.first_column) {
        each(4 + d, term.level);
      } else {
        each(4 + model.n_ages + 4 * d, term.mean, term.spread, term.level, term.decay);
      }
    });
  }

  bool only_columns_remember() const {
    const Intensity& model = filter_.model;
    return model.pacing.even() && !model.n_ages && !model.leave_odds.data && !streams_.received;
  }

  double slowest_decay() {
    double slowest = kInfinity;
    filter_.for_each_lane(true, [&](Index b, Index j, int l) {
      if (j > 0) slowest = std::min(slowest, now().terms[b * filter_.n_terms + j].decay[l]);
    });
    return slowest;
  }

  Frame next() { return frames_[1 - current_]; }

  [[gnu::noinline]] void try_step(double time, bool event) {
    clock_.look(time, move_);
    filter_.step(frames_[kOpening], now(), next(), move_.tick, scored_, event, clock_.tenure());
  }

  void commit() {
    clock_.take(move_);
    current_ = 1 - current_;
  }

  Outlook outlook() {
    const Frame ahead = next();
    const double total =
        mixture_.weigh(now().totals, ahead.totals, &Totals::waited, clock_.tenure());
    const double rate = mixture_.mean([&](Index b) { return ahead.totals[b].rate; });
    const double base =
        mixture_.mean([&](Index b) { return ahead.terms[b * filter_.n_terms].rate; });
    return {0.0 - total, rate, base / rate};
  }

  Outlook mark_event() {
    const Outlook before = outlook();
    rebase(next(), std::log(std::max(before.rate, 1e-290)) - before.hazard);
    return before;
  }

  void rebase(Frame frame, double total) const {
    for (Index b = 0; b < filter_.n_blocks; ++b) frame.totals[b].log_weight -= total;
  }

  const Filter& filter_;
  const Streams& streams_;
  Frames frames_;
  Mixture mixture_;
  Clock clock_;
  Clock::Move move_;
  Cursor cursor_;
  Index current_ = 0;
  double scored_ = 0;
  bool opened_ = false;
};

}  // namespace cohawkes::sequence
