// One step of every component, in vector lanes: time passes, and perhaps an event is seen.
//
// A subject's baseline and excitations are gamma-distributed. Quiet time updates each exactly. An
// event is shared among them by their intensities, and each keeps the gamma distribution with the
// right mean and variance. The intensity is the mean under these beliefs, so it uses only the past.
#pragma once

#include "intensity/intensity.hpp"

namespace cohawkes::sequence {

// 1 - exp(-x), given exp(-x).
[[gnu::always_inline]] inline Vec faded(Vec x, Vec fade) {
  return x < 1e-4 ? x * (1.0 - x * (0.5 - x * (1.0 / 6))) : 1.0 - fade;
}

// A term of the intensity after a step: the baseline, an ageing term or a column.
struct Term {
  Vec mean, spread;  // the belief in its weight; the spread is the variance over the squared mean
  Vec level;         // R, or an ageing term's height
  Vec decay;
  // What the step came to, for the gradient.
  Vec fade, exposure, hazard, rate;
  Vec prior_in_shape, prior_in_rate;  // its shares in the gamma distribution's two parameters
};

// The totals of some components after a step.
struct Totals {
  Vec log_weight;  // with the likelihood up to the last own event
  Vec quiet;       // the hazard since that event
  Vec waited;      // the same, before this step's event
  Vec rate;
};

// A state of all the components, in the layout of a Filter.
struct Frame {
  Totals* totals;
  Term* terms;
};

// Components go in blocks. Where a block has fewer components than a vector has lanes, one vector
// holds several columns, and what belongs to a whole component is repeated across them.
class Filter {
 public:
  explicit Filter(const Intensity& intensity)
      : model(intensity),
        width(int(std::min<Index>(std::bit_ceil(std::uint64_t(model.n_components)), kLanes))),
        n_blocks(n_groups(model.n_components, width)),
        first_column(1 + n_groups(model.n_ages, kLanes / width)),
        n_terms(first_column + n_groups(model.n_columns, kLanes / width)),
        clocks_(n_terms),
        blocks_(n_blocks) {
    for (Index j = first_column; j < n_terms; ++j) {
      const auto flag = [&](int l) {
        return in_use(0, j, l - l % width) && model.paced(0, 0, column(j, l)) > 0;
      };
      clocks_[j].paced = lanes(flag) > 0.0;
      clocks_[j].received = lanes([&](int l) { return column(j, l) >= model.n_own; }) > 0.0;
    }
    for (Index b = 0; b < n_blocks; ++b) {
      const auto is_last = [&](int l) { return component(b, l) == model.n_components - 1; };
      blocks_[b] = {gather(model.leave_odds, 0, b, 0, 0), gather(model.loyalty, 0, b, 0, 0),
                    gather(model.attrition, 0, b, 0, 0), gather(model.drift, 0, b, 0, 0),
                    lanes(is_last) > double(!model.catch_all)};
    }
  }

  const Intensity& model;
  const int width;  // components in a block
  const Index n_blocks;
  const Index first_column, n_terms;  // in a block: the baseline, ageing terms, then columns

  Index component(Index block, int lane) const { return block * width + lane % width; }
  // The ageing term or column in a lane of term j.
  Index column(Index j, int lane) const {
    return j == 0 ? 0
                  : (j - (j < first_column ? 1 : first_column)) * (kLanes / width) + lane / width;
  }
  bool in_use(Index block, Index j, int lane) const {
    const Index count = j < first_column ? model.n_ages : model.n_columns;
    return component(block, lane) < model.n_components && (j == 0 || column(j, lane) < count);
  }
  // Calls visit(block, j, lane) on the lanes in use; with `once`, not on those that are repeats.
  template <class F>
  void for_each_lane(bool once, F visit) const {
    for (Index b = 0; b < n_blocks; ++b) {
      for (Index j = 0; j < n_terms; ++j) {
        for (int l = 0; l < (once && j == 0 ? width : kLanes); ++l) {
          if (in_use(b, j, l)) visit(b, j, l);
        }
      }
    }
  }
  Mask paced(Index j) const { return clocks_[j].paced; }
  Vec drift(Index block) const { return blocks_[block].drift; }
  Mask unclocked(Index block) const { return blocks_[block].unclocked; }
  Mask received(Index j) const { return clocks_[j].received; }

  // The sum over the lanes of each component, in all its lanes.
  [[gnu::always_inline]] Vec fold(Vec v) const {
    if (kLanes > 4 && width <= 4) v += swapped<4>(v);
    if (kLanes > 2 && width <= 2) v += swapped<2>(v);
    return width == 1 ? v + swapped<1>(v) : v;
  }

  struct Leaving {
    Vec by_event, by_time;  // the two terms of the odds of having left after the last event
    Vec kept;               // the share of the first that loyalty leaves

    Vec odds() const { return by_event + by_time; }
  };

  [[gnu::always_inline]] Leaving leaving(Index b, const Tenure& tenure) const {
    if (tenure.n_events == 0 || !model.leave_odds.data) return {Vec{}, Vec{}, Vec{}};
    const Vec kept = 1.0 / (1.0 + blocks_[b].loyalty * (tenure.n_events - 1));
    return {blocks_[b].odds * kept, blocks_[b].attrition * tenure.last_gap, kept};
  }

  // Before any event of subject i. With `reused`, the frame has last been opened for another.
  void open(const Streams& streams, Index i, Frame to, bool reused) const {
    const double scale = streams.log_scale.data ? std::exp(streams.log_scale(i, 0)) : 1;
    for (Index b = 0; b < n_blocks; ++b) {
      to.totals[b] = {gather(streams.log_weight, i, b, 0, -kInfinity), Vec{}, Vec{}, Vec{}};
      Term* terms = to.terms + b * n_terms;
      terms[0].mean = gather(model.baseline, i, b, 0, 0) * scale;
      if (reused && model.excitation.by_subject == 0) continue;
      terms[0].spread = gather(model.baseline_spread, i, b, 0, 0);
      terms[0].level = terms[0].decay = Vec{};
      for (Index j = 1; j < n_terms; ++j) {
        const bool ages = j < first_column;
        terms[j].mean = ages ? Vec{} : gather(model.excitation, i, b, j, 0);
        terms[j].spread = ages ? Vec{} : gather(model.spread, i, b, j, 0);
        terms[j].level = ages ? gather(model.age_height, i, b, j, 0) : Vec{};
        terms[j].decay = gather(ages ? model.age_decay : model.decay, i, b, j, 1);
      }
    }
  }

  // `scored` is 0 in history, which excites but teaches nothing. `tenure` is from before the step.
  [[gnu::always_inline]] void step(Frame prior, Frame from, Frame to, const Tick& tick,
                                   double scored, bool event, const Tenure& tenure) const {
    for (Index b = 0; b < n_blocks; ++b) {
      const Term* __restrict old = from.terms + b * n_terms;
      Term* __restrict terms = to.terms + b * n_terms;
      Vec aged{}, height{}, hazard{}, rate{};
      for (Index j = 1; j < first_column; ++j) {
        pass(old[j], terms[j], old[j].level, splat(tick.paced));
        aged += terms[j].exposure /= old[j].decay;
        height += terms[j].level;
      }
      // In short loops, the long waits for several exponentials or logarithms overlap.
      for (Index j = first_column; j < n_terms; ++j) {
        const Vec born = received(j) ? splat(tick.received_born) : splat(tick.own_born);
        pass(old[j], terms[j], old[j].level + born,
             paced(j) ? splat(tick.paced) : splat(tick.steady));
      }
      for (Index j = first_column; j < n_terms; ++j) {
        const Vec speed = paced(j) ? splat(tick.paced_speed) : splat(tick.steady_speed);
        endure(old[j], terms[j], scored, old[j].decay * terms[j].level * speed);
        rate += terms[j].rate;
      }
      const bool ages = first_column > 1;
      terms[0].level = ages ? 1.0 + fold(height) : splat(1);
      terms[0].decay = Vec{};
      terms[0].exposure = ages ? tick.paced + fold(aged) : splat(tick.paced);
      terms[0].exposure = unclocked(b) ? splat(tick.real) : terms[0].exposure;
      endure(old[0], terms[0], scored, unclocked(b) ? splat(1) : terms[0].level * tick.paced_speed);
      for (Index j = first_column; j < n_terms; ++j) hazard += temper(terms[j]);
      hazard = fold(hazard) + temper(terms[0]);

      const Vec waited = from.totals[b].quiet + hazard;
      rate = terms[0].rate + fold(rate);
      to.totals[b] = {from.totals[b].log_weight, waited, waited, rate};
      if (!event) continue;
      // An event that no component allows leaves their weights as they were.
      const Vec inverse = 1.0 / max(rate, splat(1e-290));
      to.totals[b].log_weight -= waited + log((1.0 + leaving(b, tenure).odds()) * inverse);
      to.totals[b].quiet = Vec{};
      if (!model.adapts()) continue;
      credit(terms[0], inverse);
      for (Index j = first_column; j < n_terms; ++j) credit(terms[j], inverse);
      if (!model.drift.data) continue;
      forget(terms[0], prior.terms[b * n_terms], drift(b));
      for (Index j = first_column; j < n_terms; ++j)
        forget(terms[j], prior.terms[b * n_terms + j], drift(b));
    }
  }

 private:
  static Index n_groups(Index n, Index size) { return (n + size - 1) / size; }

  template <int kDistance>
  [[gnu::always_inline]] static Vec swapped(Vec v) {
    return [&]<int... l>(std::integer_sequence<int, l...>) __attribute__((always_inline)) {
      return __builtin_shufflevector(v, v, ((l ^ kDistance) % kLanes)...);
    }(std::make_integer_sequence<int, kLanes>{});
  }

  [[gnu::always_inline]] Vec gather(const Field& field, Index i, Index b, Index j,
                                    double spare) const {
    return lanes(
        [&](int l) { return in_use(b, j, l) ? field(i, component(b, l), column(j, l)) : spare; });
  }

  [[gnu::always_inline]] static void pass(const Term& old, Term& term, Vec level, Vec elapsed) {
    const Vec x = old.decay * elapsed;
    term.decay = old.decay;
    term.fade = exp(-x);
    term.exposure = level * faded(x, term.fade);
    // Denormal numbers would be slow.
    term.level = term.fade > 1e-100 && level > 1e-100 ? level * term.fade : Vec{};
  }

  // No event over the term's exposure; `height` is then its intensity for a weight of 1.
  [[gnu::always_inline]] void endure(const Term& old, Term& term, double scored, Vec height) const {
    term.hazard = old.mean * (term.exposure *= scored);
    term.mean = old.mean, term.spread = old.spread;
    if (model.adapts()) term.mean /= 1.0 + term.hazard * old.spread;
    term.rate = term.mean * height;
  }

  // Turns the hazard at the mean weight into that of the whole belief.
  [[gnu::always_inline]] Vec temper(Term& term) const {
    if (!model.adapts()) return term.hazard;
    const Vec growth = 1.0 + term.hazard * term.spread, scale = term.hazard / (growth - 1.0);
    return term.hazard = growth > 1.0 ? log(growth) * scale : term.hazard;
  }

  [[gnu::always_inline]] static void credit(Term& term, Vec inverse_rate) {
    const Vec share = term.rate * inverse_rate, gain = 1.0 + share * term.spread;
    term.mean *= gain;
    term.spread *= (1.0 + term.spread * share * (2.0 - share)) / (gain * gain);
  }

  [[gnu::always_inline]] static void forget(Term& term, const Term& prior, Vec odds) {
    const Vec shape = odds * term.spread, rate = shape * term.mean;
    term.prior_in_shape = shape / (shape + prior.spread + 1e-300);
    term.prior_in_rate = rate / (rate + prior.spread * prior.mean + 1e-300);
    term.mean *= (1.0 - term.prior_in_rate) / (1.0 - term.prior_in_shape);
    term.spread *= (1.0 + odds) * (1.0 - term.prior_in_shape);
  }

  struct Clocks {
    Mask paced, received;
  };
  struct Block {
    Vec odds, loyalty, attrition, drift;
    Mask unclocked;
  };
  std::vector<Clocks> clocks_;
  std::vector<Block> blocks_;
};

// Room for some frames.
class Frames {
 public:
  Frames(const Filter& filter, Index count)
      : n_blocks_(filter.n_blocks), n_terms_(filter.n_blocks * filter.n_terms) {
    reserve(count);
  }

  void reserve(Index count) {
    if (count * n_blocks_ <= std::ssize(totals_)) return;
    totals_.resize(count * n_blocks_), terms_.resize(count * n_terms_);
  }

  Frame operator[](Index j) { return {&totals_[j * n_blocks_], &terms_[j * n_terms_]}; }

  void copy(Frame from, Frame to) const {
    std::copy_n(from.totals, n_blocks_, to.totals);
    std::copy_n(from.terms, n_terms_, to.terms);
  }

 private:
  Index n_blocks_, n_terms_;
  std::vector<Totals> totals_;
  std::vector<Term> terms_;
};

// The components weighed against each other, after the hazard `waited` without an event.
class Mixture {
 public:
  struct Chances {
    Vec present, gone;  // that the subject follows a component, and is still there or has left
  };

  explicit Mixture(const Filter& filter) : filter_(filter), chances_(filter.n_blocks) {}

  // Returns the log of the likelihood. `before` has the weights, and `after` the hazard.
  double weigh(const Totals* before, const Totals* after, Vec Totals::* hazard,
               const Tenure& tenure) {
    Vec top = splat(-1e300), total{};
    for (Index b = 0; b < filter_.n_blocks; ++b) {
      chances_[b].gone = filter_.leaving(b, tenure).odds();
      top = max(top, before[b].log_weight - (chances_[b].gone > 0.0 ? Vec{} : after[b].*hazard));
    }
    const double highest = largest(top);
    for (Index b = 0; b < filter_.n_blocks; ++b) {
      auto& [present, gone] = chances_[b];
      present = exp(before[b].log_weight - highest - after[b].*hazard);
      if (filter_.model.leave_odds.data) {
        const Vec stays = 1.0 / (1.0 + gone);
        present *= stays;
        gone *= stays * exp(min(before[b].log_weight - highest, Vec{}));
      }
      total += present + gone;
    }
    const double all = sum(total) * filter_.width / kLanes, inverse = 1 / all;
    for (Chances& chances : chances_) chances.present *= inverse, chances.gone *= inverse;
    return all == 1 ? highest : highest + std::log(all);
  }

  const Chances& operator[](Index block) const { return chances_[block]; }

  // The mean over the components of value(block), which counts as 0 once the subject has left.
  template <class F>
  double mean(F value) const {
    Vec total{};
    for (Index b = 0; b < filter_.n_blocks; ++b) total += chances_[b].present * value(b);
    return sum(total) * filter_.width / kLanes;
  }

 private:
  const Filter& filter_;
  std::vector<Chances> chances_;
};

}  // namespace cohawkes::sequence
