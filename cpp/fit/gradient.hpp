// The log-likelihood of intensity/filter.hpp and its exact gradient in the logs of the parameters.
// A forward pass keeps each step's frame, and a backward pass undoes the steps one by one.
//
// The gradient comes in rows, each the sum over some sequences or a stretch of a long one. The rows
// are nearly independent, so their scatter estimates the Fisher information.
#pragma once

#include "core/parallel.hpp"
#include "intensity/filter.hpp"

namespace cohawkes::sequence {

// R counts rows, K components, D columns and J ageing terms. All start at 0.
struct Gradient {
  double* baseline;    // (R, K, 2): weight, spread
  double* columns;     // (R, K, D, 3): excitation, decay, spread
  double* ages;        // (R, K, J, 2): height, decay
  double* leaving;     // (R, K, 3): odds, loyalty, attrition
  double* drift;       // (R, K)
  double* gap;         // (R, Curve::gradient_size()), in the values themselves
  double* own_weight;  // (R,)
  double* rhythm;      // of the shared curve and then of the days, summed over the rows
  // By sequence.
  double* value;
  double* responsibility;  // (N, K)
  double* by_log_scale;
};

inline Index most_steps(const Streams& streams, Index i) {
  const auto count = [&](const Sequences* of) {
    return of ? of->windows[i].stop - of->windows[i].begin : 0;
  };
  return count(streams.own) + count(streams.received) + 2;
}

// Which rows and which task each sequence belongs to.
struct RowPlan {
  static constexpr Index kRows = 384, kTasks = 32;

  Index steps_per_row, n_rows = 0;
  std::vector<Index> first_row, task_bounds{0};

  explicit RowPlan(const Streams& streams) : first_row(streams.own->size()) {
    Index total = 0;
    for (Index i = 0; i < streams.own->size(); ++i) total += most_steps(streams, i);
    steps_per_row = std::max<Index>(total / kRows, 8);
    for (Index i = 0, room = 0, task = 0; i < streams.own->size(); ++i) {
      const Index steps = most_steps(streams, i);
      if (room <= 0 || is_long(steps)) {
        if (task > std::max<Index>(total / kTasks, 2048)) task_bounds.push_back(i), task = 0;
        first_row[i] = n_rows;
        n_rows += is_long(steps) ? n_chunks(steps, steps_per_row) : 1;
        room = steps_per_row;
      } else {
        first_row[i] = n_rows - 1;
      }
      room -= steps, task += steps;
    }
    task_bounds.push_back(streams.own->size());
  }

  bool is_long(Index steps) const { return steps > 8 * steps_per_row; }
};

class Backpropagation {
 public:
  Backpropagation(const Filter& filter, const Streams& streams, const RowPlan& plan,
                  const Gradient& out, double* rhythm)
      : filter_(filter),
        pacing_(filter.model.pacing),
        streams_(streams),
        plan_(plan),
        out_(out),
        rhythm_(rhythm),
        segment_(std::min<Index>(plan.steps_per_row * 8, 256)),
        opening_(filter, 1),
        tape_(filter, 1),
        checkpoints_(filter, 1),
        mixture_(filter),
        pulls_(filter.n_blocks * filter.n_terms),
        sums_(pulls_.size()),
        by_leaving_(filter.n_blocks) {}

  void add(Index i, double weight) {
    read_steps(i);
    filter_.open(streams_, i, opening_[0], std::exchange(opened_, true));
    const Index n_segments = n_chunks(n_steps_, segment_);
    checkpoints_.reserve(n_segments), tape_.reserve(std::min(n_steps_, segment_));
    Frame last = forward(0);
    for (Index s = 1; s < n_segments; ++s) {
      tape_.copy(last, checkpoints_[s]);
      last = forward(s);
    }
    out_.value[i] = mixture_.weigh(last.totals, last.totals, &Totals::quiet, tenure_);
    move_to_row(plan_.first_row[i] + (long_ ? (n_steps_ - 1) / plan_.steps_per_row : 0));
    seed(i, weight);
    for (Index s = n_segments - 1; s >= 0; --s) {
      if (s < n_segments - 1) forward(s), poll_interrupt();
      for (Index n = std::min(n_steps_, (s + 1) * segment_) - 1; n >= s * segment_; --n) {
        const Index at = n - s * segment_;
        in_tail_ &= !steps_[n].event;
        undo_clock(steps_[n], undo_step(steps_[n], at ? tape_[at - 1] : first_frame(s), tape_[at]));
        if (long_ && n > 0 && n % plan_.steps_per_row == 0) {
          bank();
          move_to_row(row_ - 1);
        }
      }
    }
    bank();
    Vec by_scale{};
    for (Index b = 0; b < filter_.n_blocks; ++b)
      by_scale += pulls_[b * filter_.n_terms].banked_mean;
    out_.by_log_scale[i] = sum(by_scale) * filter_.width / kLanes;
  }

  // Writes out the row in hand.
  void move_to_row(Index row) {
    if (row == row_) return;
    const Intensity& model = filter_.model;
    if (row_ >= 0) {
      filter_.for_each_lane(true, [&](Index b, Index j, int l) {
        const Sums& sums = sums_[b * filter_.n_terms + j];
        const Index k = row_ * model.n_components + filter_.component(b, l),
                    d = filter_.column(j, l);
        const auto add = [&](double* to, auto... values) { ((*to++ += values[l]), ...); };
        if (j == 0) {
          add(out_.baseline + 2 * k, sums.weight, sums.spread);
          add(out_.drift + k, by_leaving_[b].drift);
          add(out_.leaving + 3 * k, by_leaving_[b].odds, by_leaving_[b].loyalty,
              by_leaving_[b].attrition);
        } else if (j < filter_.first_column) {
          add(out_.ages + 2 * (k * model.n_ages + d), sums.weight, sums.decay);
        } else {
          add(out_.columns + 3 * (k * model.n_columns + d), sums.weight, sums.decay, sums.spread);
        }
      });
    }
    std::fill(sums_.begin(), sums_.end(), Sums{});
    std::fill(by_leaving_.begin(), by_leaving_.end(), Leaving{});
    row_ = row;
  }

 private:
  struct Step {
    Clock::Move move;
    Tenure tenure;
    double scored;
    bool event, own;
  };
  // Slopes of the log-likelihood in a term's state: in the logs of its mean and spread, and in its
  // level. An ageing term keeps the slope in the log of its level in `mean`.
  struct Pulls {
    Vec mean, spread, level;
    Vec prior_mean, prior_spread;    // through drift
    Vec banked_mean, banked_spread;  // what later rows have already been given
  };
  struct Sums {
    Vec weight, decay, spread;
  };
  struct Leaving {
    Vec odds, loyalty, attrition, drift;
  };
  // Slopes in a tick's elapsed times, and in the logs of its speeds.
  struct TickPulls {
    double steady = 0, paced = 0, steady_speed = 0, paced_speed = 0;
  };

  void read_steps(Index i) {
    Cursor cursor(streams_, i);
    Clock clock(pacing_);
    const Window& w = cursor.window();
    const Index room = most_steps(streams_, i);
    long_ = plan_.is_long(room);
    if (std::ssize(steps_) < room) steps_.resize(room);
    n_steps_ = 0;
    clock.open(cursor.origin());
    const auto run = [&](Index stop, double limit, double scored) {
      for (auto kind = Cursor::Kind::kOwn; kind != Cursor::Kind::kNone;) {
        double time = limit;
        kind = cursor.next(stop, limit, time);
        const bool own = kind == Cursor::Kind::kOwn;
        if (time > clock.now() || scored > 0) {
          Step& step = steps_[n_steps_++];
          clock.look(time, step.move);
          step.scored = scored, step.tenure = clock.tenure();
          step.event = own && scored > 0, step.own = own;
          clock.take(step.move);
        } else if (own && n_steps_ > 0) {
          steps_[n_steps_ - 1].own = true;
        }
        if (own) clock.note_own();
        if (kind == Cursor::Kind::kReceived) clock.note_received();
      }
    };
    run(w.first, w.start, 0);
    run(w.stop, w.end, 1);
    tenure_ = clock.tenure();
  }

  Frame first_frame(Index segment) { return segment ? checkpoints_[segment] : opening_[0]; }

  Frame forward(Index segment) {
    Frame from = first_frame(segment);
    for (Index n = segment * segment_, at = 0; n < n_steps_ && at < segment_; ++n, ++at) {
      const Step& step = steps_[n];
      filter_.step(opening_[0], from, tape_[at], step.move.tick, step.scored, step.event,
                   step.tenure);
      from = tape_[at];
    }
    return from;
  }

  void seed(Index i, double weight) {
    weight_ = weight, in_tail_ = true, later_ = {}, by_rhythm_since_ = 0;
    std::fill(pulls_.begin(), pulls_.end(), Pulls{});
    for (Index b = 0; b < filter_.n_blocks; ++b) {
      const Vec share = mixture_[b].present + mixture_[b].gone;
      for (int l = 0; l < filter_.width && filter_.in_use(b, 0, l); ++l) {
        out_.responsibility[i * filter_.model.n_components + filter_.component(b, l)] = share[l];
      }
      undo_staying(b, tenure_, weight * share, weight * mixture_[b].gone);
    }
  }

  void undo_staying(Index b, const Tenure& tenure, Vec share, Vec gone) {
    if (!filter_.model.leave_odds.data) return;
    const Filter::Leaving leaving = filter_.leaving(b, tenure);
    const Vec odds = leaving.odds(), slope = gone / (odds + 1e-300) - share / (1.0 + odds);
    by_leaving_[b].odds += slope * leaving.by_event;
    by_leaving_[b].loyalty += slope * leaving.by_event * (leaving.kept - 1.0);
    by_leaving_[b].attrition += slope * leaving.by_time;
  }

  // Returns the slope in the log of the odds of drift, which give the prior this share.
  [[gnu::always_inline]] static Vec undo_forget(Pulls& pulls, const Term& term, Vec share) {
    const Vec by_rate = -term.prior_in_rate * pulls.mean;
    const Vec by_both = by_rate + term.prior_in_shape * (pulls.mean - pulls.spread);
    const Vec by_odds = pulls.spread * share + by_both;
    pulls.mean += by_rate, pulls.prior_mean -= by_rate;
    pulls.spread += by_both, pulls.prior_spread -= by_both;
    return by_odds;
  }

  // Returns the slope in the term's share of the event.
  [[gnu::always_inline]] static Vec undo_credit(Pulls& pulls, Vec spread, Vec share) {
    const Vec gain = spread / (1.0 + share * spread);
    const Vec widening = spread / (1.0 + spread * share * (2.0 - share));
    const Vec by_share = pulls.mean * gain + 2.0 * pulls.spread * ((1.0 - share) * widening - gain);
    pulls.spread +=
        share * (pulls.mean * gain + pulls.spread * ((2.0 - share) * widening - 2.0 * gain));
    return by_share;
  }

  // Returns the slope in the term's exposure; the log-likelihood loses `cost` times the hazard.
  [[gnu::always_inline]] static Vec undo_endure(Pulls& pulls, const Term& old, const Term& term,
                                                Vec cost) {
    const Vec expected = old.mean * term.exposure, shrink = 1.0 / (1.0 + expected * old.spread);
    const Vec slope = -(cost + pulls.mean * old.spread) * shrink;
    pulls.spread += cost * term.hazard + slope * expected;
    pulls.mean += slope * expected;
    return slope * old.mean;
  }

  [[gnu::always_inline]] TickPulls undo_step(const Step& step, Frame from, Frame to) {
    const Tick& tick = step.move.tick;
    const Index first_column = filter_.first_column, n_terms = filter_.n_terms;
    const double once = double(filter_.width) / kLanes;  // for what is repeated across the lanes
    Vec steady{}, paced{}, steady_speed{}, paced_speed{};
    for (Index b = 0; b < filter_.n_blocks; ++b) {
      const Term *old = from.terms + b * n_terms, *terms = to.terms + b * n_terms;
      Pulls* pulls = &pulls_[b * n_terms];
      Sums* sums = &sums_[b * n_terms];
      const Vec cost = weight_ * (mixture_[b].present + (in_tail_ ? Vec{} : mixture_[b].gone));
      if (step.event) {
        undo_staying(b, step.tenure, cost, Vec{});
        if (filter_.model.drift.data) {
          const Vec share = filter_.drift(b) / (1.0 + filter_.drift(b));
          Vec by_odds{};
          for (Index j = first_column; j < n_terms; ++j)
            by_odds += undo_forget(pulls[j], terms[j], share);
          by_leaving_[b].drift += filter_.fold(by_odds) + undo_forget(pulls[0], terms[0], share);
        }
        const Vec inverse = 1.0 / max(to.totals[b].rate, splat(1e-290));
        Vec by_share[1 + 2 * kMaxScales + kMaxAges], mean{};
        for (Index j = first_column; j < n_terms; ++j) {
          by_share[j] = undo_credit(pulls[j], old[j].spread, terms[j].rate * inverse);
          mean += by_share[j] * terms[j].rate;
        }
        by_share[0] = undo_credit(pulls[0], old[0].spread, terms[0].rate * inverse);
        const Vec common = cost - (filter_.fold(mean) + by_share[0] * terms[0].rate) * inverse;
        const auto by_log_rate = [&](Index j) {
          return (common + by_share[j]) * terms[j].rate * inverse;
        };
        const Vec base = by_log_rate(0);
        pulls[0].mean += base, paced_speed += filter_.unclocked(b) ? Vec{} : once * base;
        for (Index j = 1; j < first_column; ++j)
          pulls[j].mean += base * terms[j].level / terms[0].level;
        for (Index j = first_column; j < n_terms; ++j) {
          const Vec pull = by_log_rate(j);
          pulls[j].mean += pull, sums[j].decay += pull;
          pulls[j].level += terms[j].level > 0.0 ? pull / terms[j].level : Vec{};
          paced_speed += filter_.paced(j) ? pull : Vec{};
          steady_speed += filter_.paced(j) ? Vec{} : pull;
        }
      }
      const Vec by_time = step.scored * undo_endure(pulls[0], old[0], terms[0], cost);
      paced += filter_.unclocked(b) ? Vec{} : once * by_time;
      for (Index j = 1; j < first_column; ++j) {
        const Vec by_elapsed = by_time * terms[j].level - pulls[j].mean * old[j].decay;
        pulls[j].mean += by_time * terms[j].exposure;
        sums[j].decay += by_elapsed * tick.paced - by_time * terms[j].exposure;
        paced += by_elapsed;
      }
      for (Index j = first_column; j < n_terms; ++j) {
        const Vec by_exposure = step.scored * undo_endure(pulls[j], old[j], terms[j], cost);
        const Vec by_elapsed = old[j].decay * terms[j].level * (by_exposure - pulls[j].level);
        const Vec elapsed = filter_.paced(j) ? splat(tick.paced) : splat(tick.steady);
        const Vec kept = terms[j].level > 0.0 ? pulls[j].level * terms[j].fade : Vec{};
        pulls[j].level = kept + by_exposure * faded(old[j].decay * elapsed, terms[j].fade);
        sums[j].decay += by_elapsed * elapsed;
        paced += filter_.paced(j) ? by_elapsed : Vec{};
        steady += filter_.paced(j) ? Vec{} : by_elapsed;
      }
    }
    if (pacing_.even()) return {};
    return {sum(steady), sum(paced), sum(steady_speed), sum(paced_speed)};
  }

  [[gnu::always_inline]] void undo_clock(const Step& step, const TickPulls& pulls) {
    if (pacing_.even()) return;
    const Clock::Move& move = step.move;
    const Clock::Reading& to = move.to;
    if (step.own) later_ = {}, by_rhythm_since_ = 0;
    double by_rhythm = pulls.paced;
    if (move.gapped) {
      const Curve& gap = pacing_.gap;
      double* row = out_.gap + row_ * gap.gradient_size();
      const double by_value = pulls.paced_speed / to.paced.value,
                   by_clock = pulls.paced - later_.paced;
      gap.pull(to.steady, pulls.steady_speed / to.steady.value, pulls.steady - later_.steady, row);
      gap.pull(to.paced, by_value, by_clock, row);
      by_rhythm = by_rhythm_since_ += by_value * gap.slope(to.paced) + by_clock * to.paced.value;
      later_ = pulls;
    }
    if (!pacing_.shared) return;
    const double own = move.own_share, by_speed = pulls.paced_speed / to.speed;
    pacing_.shared.pull(to.shared, (1 - own) * by_speed, (1 - own) * by_rhythm, rhythm_);
    pacing_.shared.pull(move.shared_from, 0, (own - 1) * by_rhythm, rhythm_);
    if (own == 0) return;
    double* days = rhythm_ + pacing_.shared.gradient_size();
    pacing_.days.pull(to.own, own * by_speed * to.own_height, own * by_rhythm, days);
    pacing_.days.pull(move.own_from, 0, -own * by_rhythm, days);
    const double ahead = (to.own.integral - move.own_from.integral) -
                         (to.shared.integral - move.shared_from.integral);
    const double faster = to.own_height * to.own.value - to.shared.value;
    out_.own_weight[row_] += own * (1 - own) * (by_rhythm * ahead + by_speed * faster);
  }

  // Gives the row in hand what the slopes in the opening state have gained during it.
  void bank() {
    for (std::size_t j = 0; j < pulls_.size(); ++j) {
      Pulls& pulls = pulls_[j];
      const Vec mean = pulls.mean + pulls.prior_mean, spread = pulls.spread + pulls.prior_spread;
      sums_[j].weight += mean - std::exchange(pulls.banked_mean, mean);
      sums_[j].spread += spread - std::exchange(pulls.banked_spread, spread);
    }
  }

  const Filter& filter_;
  const Pacing& pacing_;
  const Streams& streams_;
  const RowPlan& plan_;
  const Gradient& out_;
  double* rhythm_;
  Index segment_;  // steps on the tape; a longer sequence is run again from checkpoints
  Frames opening_, tape_, checkpoints_;
  Mixture mixture_;
  Buffer<Step> steps_;
  std::vector<Pulls> pulls_;
  std::vector<Sums> sums_;
  std::vector<Leaving> by_leaving_;
  Index n_steps_ = 0, row_ = -1;
  Tenure tenure_;
  double weight_ = 1, by_rhythm_since_ = 0;
  TickPulls later_;
  bool opened_ = false, long_ = false, in_tail_ = true;
};

// weights is null, or has one entry for each sequence.
inline void gradient(const Intensity& model, const Streams& streams, const RowPlan& plan,
                     const double* weights, const Gradient& out) {
  const Filter filter(model);
  const Pacing& pacing = model.pacing;
  const Index n_shared = pacing.shared.gradient_size();
  parallel_sum(std::ssize(plan.task_bounds) - 1, n_shared + pacing.days.gradient_size(), out.rhythm,
               [&](Index task, double* rhythm) {
                 Backpropagation pass(filter, streams, plan, out, rhythm);
                 for (Index i = plan.task_bounds[task]; i < plan.task_bounds[task + 1]; ++i) {
                   pass.add(i, weights ? weights[i] : 1);
                   if (i % 4096 == 4095) poll_interrupt();
                 }
                 pass.move_to_row(-1);
               });
  pacing.shared.resolve(out.rhythm);
  pacing.days.resolve(out.rhythm + n_shared);
  for (Index row = 0; row < plan.n_rows; ++row)
    pacing.gap.resolve(out.gap + row * pacing.gap.gradient_size());
}

}  // namespace cohawkes::sequence
