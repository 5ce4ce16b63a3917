// The cascade log-likelihood and its gradient in O((N + M) k). A forward scan carries
// sum_u sender_u R_u, of width k; a backward scan carries the later events' receiver / lambda,
// which is the gradient in the sender.
#pragma once

#include <array>

#include "cascade/kernel_terms.hpp"

namespace cohawkes {

enum class Want {
  kValue,
  kGradient,
  kKernelGradient,  // also in the decays and shares
  kCurvature,       // in place of the gradient: about minus the Hessian's diagonal
};

// Where each result stands in one flat array.
struct GradientLayout {
  Index decay, share, baseline, own, receiver, sender, size;

  GradientLayout(const KernelTerms& terms, const Factors& factors) {
    const Index scales = terms.kernel().size(), sources = terms.data().n_sources();
    decay = 1, share = decay + scales, baseline = share + scales, own = baseline + sources;
    receiver = own + sources;
    sender = receiver + (factors.receiver ? sources * factors.rank : 0);
    size = sender + sources * factors.rank;
  }
};

// Takes the expected number of events from out[0], and its slopes from the rest.
template <bool kGradient>
void subtract_compensator(const KernelTerms& terms, const Factors& factors, double* out) {
  const Cascades& data = terms.data();
  const GradientLayout at(terms, factors);
  double total = 0;
  for (Index v = 0; v < data.n_sources(); ++v) {
    total += factors.baseline[v] * data.exposure[v];
    out[at.baseline + v] -= data.exposure[v];
  }
  const std::vector<double> levels = factors.active_receivers(data.timeline);
  for (int p = 0; p < terms.kernel().size(); ++p) {
    const double share = terms.kernel().share[p];
    Fading offspring;
    for (Index v = 0; v < data.n_sources(); ++v) {
      offspring = offspring + terms.own_offspring(p, v) * factors.own[v];
      out[at.own + v] -= share * terms.own_offspring(p, v).value;
    }
    terms.sent_offspring(p, levels, factors.rank, [&](Index u, Index r, Fading part) {
      offspring = offspring + part * factors.sender[u * factors.rank + r];
      if constexpr (kGradient) out[at.sender + u * factors.rank + r] -= share * part.value;
    });
    if (kGradient && factors.receiver) {
      terms.received_offspring(p, factors.sender, factors.rank, [&](Index v, Index r, double part) {
        out[at.receiver + v * factors.rank + r] -= share * part;
      });
    }
    total += share * offspring.value;
    out[at.share + p] -= offspring.value;
    out[at.decay + p] += share * offspring.moment / terms.kernel().decay[p];
  }
  out[0] -= total;
}

// kSimple: rank 1 with a receiver, one time scale and no event behind a shut gate, so that the
// state stays in registers.
template <bool kSimple, Want kWant>
class CascadePass {
 public:
  CascadePass(const KernelTerms& terms, const Factors& factors)
      : terms_(terms), data_(terms.data()), factors_(factors), at_(terms, factors) {
    for (int p = 0; p < scales(); ++p) {
      height_[p] = terms.kernel().share[p] * terms.kernel().height(p);
      fade_[p] = terms.fade(p);
    }
  }

  void run(double* out) {
    pull_.resize(data_.n_events());
    forward(out);
    if constexpr (kWant != Want::kValue) backward(out + at_.sender);
    if constexpr (kWant != Want::kCurvature) {
      subtract_compensator<kWant != Want::kValue>(terms_, factors_, out);
      out[0] -= data_.log_factorials;
    }
  }

 private:
  static constexpr bool kSlopes = kWant == Want::kKernelGradient;
  // By scale and rank; with slopes, their first moments follow.
  using State = std::conditional_t<kSimple, std::array<double, 2>, std::vector<double>>;

  int scales() const { return kSimple ? 1 : terms_.kernel().size(); }
  Index rank() const { return kSimple ? 1 : factors_.rank; }
  Index width() const { return scales() * rank(); }
  static double power(double x) { return kWant == Want::kCurvature ? x * x : x; }

  State zero_state() const {
    if constexpr (kSimple)
      return State{};
    else
      return State(width() * (kSlopes ? 2 : 1));
  }

  [[gnu::always_inline]] double received(Index v, const double* row) const {
    return kSimple ? factors_.receiver[v] * row[0] : factors_.received(v, row);
  }

  double gate(Index n) const { return kSimple ? 1 : data_.gate(n); }

  template <bool kForward>
  [[gnu::always_inline]] void add_event(Index n, double factor, double* row) const {
    const Index v = data_.source[n];
    if constexpr (!kForward) factor *= gate(n);
    if (!kForward && !kSimple && !factors_.receiver) {
      row[v] += factor * pull_[n];
      return;
    }
    const double* values = (kForward ? factors_.sender : factors_.receiver) + v * rank();
    for (Index r = 0; r < rank(); ++r)
      row[r] += kForward ? factor * values[r] : factor * pull_[n] * power(values[r]);
  }

  template <bool kForward>
  double fade(int p, Index link) const {
    return kForward ? fade_[p][link] : power(fade_[p][link]);
  }

  double exponent(int p, Index link) const {
    return std::min(terms_.kernel().decay[p] * data_.gap[link], kUnderflow);
  }

  // The state that each chunk starts with. Only the events near a chunk's edge matter, unless the
  // decay is slow; so threads can share one long cascade for little extra work.
  template <bool kForward>
  std::vector<State> inherit() const {
    const Index n = data_.n_tasks();
    std::vector<State> states(n, zero_state());
    std::vector<Fading> through(n * scales());
    parallel_for(std::max<Index>(n - 1, 0), [&](Index edge) {
      const Index heir = kForward ? edge + 1 : edge, giver = kForward ? edge : edge + 1;
      const Index begin = data_.chunk_bounds[giver], stop = data_.chunk_bounds[giver + 1];
      State state = zero_state();
      for (int p = 0; p < scales(); ++p) {
        double factor = 1, x = 0, *row = &state[p * rank()];
        Index j = 0;
        for (double least = 0; j < stop - begin; ++j) {
          const Index event = kForward ? stop - 1 - j : begin + j, link = event + kForward;
          factor *= fade<kForward>(p, link);
          if (j == 0) least = 1e-19 * factor;
          if (factor <= least) break;
          add_event<kForward>(event, factor, row);
          if constexpr (kSlopes && kForward)
            add_event<true>(event, factor * (x += exponent(p, link)), row + width());
        }
        if (j == stop - begin) through[heir * scales() + p] = {factor, factor * x};
      }
      states[heir] = state;
    });
    for (Index step = 1; step < n; ++step) {
      const Index heir = kForward ? step : n - 1 - step;
      const State& old = states[kForward ? heir - 1 : heir + 1];
      for (Index j = 0; j < width(); ++j) {
        const Fading kept =
            through[heir * scales() + j / rank()] * Fading{old[j], kSlopes ? old[width() + j] : 0};
        states[heir][j] += kept.value;
        if constexpr (kSlopes) states[heir][width() + j] += kept.moment;
      }
    }
    return states;
  }

  // Calls visit(n, state) on a chunk's events; the state leaves out those tied with n.
  template <bool kForward, class F>
  [[gnu::always_inline]] void scan(Index chunk, State state, F visit) const {
    const Index begin = data_.chunk_bounds[chunk], stop = data_.chunk_bounds[chunk + 1];
    const Index first = kForward ? begin : stop - 1, past = kForward ? stop : begin - 1;
    constexpr Index kStep = kForward ? 1 : -1;
    const double* gap = data_.gap.data();
    visit(first, state);
    for (Index n = first + kStep, pending = first; n != past; n += kStep) {
      if (const Index link = n + !kForward; gap[link] > 0) {
        for (int p = 0; p < scales(); ++p) {
          double* row = &state[p * rank()];
          const Index last = n - kStep;
          for (Index j = pending; j != last; j += kStep) add_event<kForward>(j, 1, row);
          const double factor = fade<kForward>(p, link);
          if constexpr (kSlopes && kForward) {
            const double x = exponent(p, link);
            for (Index r = 0; r < rank(); ++r)
              row[width() + r] = factor * (row[width() + r] + x * row[r]);
            add_event<true>(last, factor * x, row + width());
          }
          // In this order each event waits for one multiply-add of the event before.
          for (Index r = 0; r < rank(); ++r) row[r] *= factor;
          add_event<kForward>(last, factor, row);
        }
        pending = n;
      }
      visit(n, state);
      if (!kSimple && n % 4096 == 0) poll_interrupt();
    }
  }

  void forward(double* out) {
    const std::vector<State> states = inherit<true>();
    parallel_sum(data_.n_tasks(), at_.sender, out, [&](Index chunk, double* __restrict sums) {
      const Index begin = data_.chunk_bounds[chunk], stop = data_.chunk_bounds[chunk + 1];
      const double *weight = data_.weight.data(), *size = data_.size.data();
      const double* own[kMaxScales];
      for (int p = 0; p < scales(); ++p) own[p] = terms_.own(p);
      // By event, what the slopes need of the state. They are summed afterwards, so that the scan
      // never waits for a division.
      const Index n_sent = kWant != Want::kValue && (kSimple || factors_.receiver) ? rank() : 0;
      const Index n_noted = n_sent + 2 * kSlopes * scales();
      Buffer<double> notes((stop - begin) * n_noted);
      double* __restrict rates = pull_.data();
      scan<true>(chunk, states[chunk], [&](Index n, const State& state) {
        const Index v = data_.source[n];
        double rate = factors_.baseline[v] * size[n];
        double* __restrict note = notes.data() + (n - begin) * n_noted;
        for (int p = 0; p < scales(); ++p) {
          const double excited =
              gate(n) * received(v, &state[p * rank()]) + factors_.own[v] * own[p][n];
          rate += height_[p] * excited;
          if constexpr (kSlopes) {
            note[n_sent + 2 * p] = excited;
            note[n_sent + 2 * p + 1] = gate(n) * received(v, &state[width() + p * rank()]) +
                                       factors_.own[v] * terms_.own_moment(p)[n];
          }
        }
        rates[n] = rate;
        for (Index r = 0; r < n_sent; ++r) {
          double sent = height_[0] * state[r];
          for (int p = 1; p < scales(); ++p) sent += height_[p] * state[p * rank() + r];
          note[r] = sent;
        }
      });
      sums[0] = sum_logs(rates + begin, weight + begin, stop - begin);
      double level[kSimple ? 1 : kMaxScales] = {}, moment[kSimple ? 1 : kMaxScales] = {};
      for (Index n = begin; kWant != Want::kValue && n < stop; ++n) {
        const Index v = data_.source[n];
        const double pull = rates[n], *note = notes.data() + (n - begin) * n_noted;
        double own_kernel = height_[0] * own[0][n];
        for (int p = 1; p < scales(); ++p) own_kernel += height_[p] * own[p][n];
        sums[at_.baseline + v] += pull * power(size[n]);
        sums[at_.own + v] += pull * power(own_kernel);
        for (Index r = 0; r < n_sent; ++r)
          sums[at_.receiver + v * rank() + r] += gate(n) * pull * power(note[r]);
        for (int p = 0; kSlopes && p < scales(); ++p)
          level[p] += pull * note[n_sent + 2 * p], moment[p] += pull * note[n_sent + 2 * p + 1];
      }
      for (int p = 0; kSlopes && p < scales(); ++p) {
        const Kernel& kernel = terms_.kernel();
        sums[at_.share + p] = kernel.height(p) * level[p];
        sums[at_.decay + p] = kernel.share[p] * kernel.height_slope(p) * level[p] -
                              height_[p] * moment[p] / kernel.decay[p];
      }
    });
  }

  // The weighted sum of the logs. Replaces each rate by its weight over it, for the slopes.
  static double sum_logs(double* rates, const double* weights, Index n) {
    Vec total{};
    const auto take = [&](Vec rate, Vec weight) {
      total += weight > 0.0 ? weight * log(rate) : Vec{};
      const Vec inverse = 1.0 / max(rate, splat(1e-140));
      return weight * (kWant == Want::kCurvature ? inverse * inverse : inverse);
    };
    Index j = 0;
    for (; j + kLanes <= n; j += kLanes) store(rates + j, take(load(rates + j), load(weights + j)));
    const auto padded = [&](const double* from) {
      return lanes([&](int l) { return j + l < n ? from[j + l] : 0; });
    };
    const Vec tail = take(padded(rates), padded(weights));
    for (int l = 0; j + l < n; ++l) rates[j + l] = tail[l];
    return sum(total);
  }

  void backward(double* out) const {
    const std::vector<State> states = inherit<false>();
    parallel_sum(data_.n_tasks(), at_.size - at_.sender, out,
                 [&](Index chunk, double* __restrict sums) {
                   scan<false>(chunk, states[chunk], [&](Index n, const State& state) {
                     double* row = sums + data_.source[n] * rank();
                     for (int p = 0; p < scales(); ++p) {
                       for (Index r = 0; r < rank(); ++r)
                         row[r] += power(height_[p]) * state[p * rank() + r];
                     }
                   });
                 });
  }

  const KernelTerms& terms_;
  const Cascades& data_;
  const Factors factors_;
  const GradientLayout at_;
  double height_[kMaxScales];
  const double* fade_[kMaxScales];
  Buffer<double> pull_;  // by event: first its intensity, then its weight over that
};

// out has GradientLayout::size entries; with Want::kValue, GradientLayout::sender are enough.
template <Want kWant>
void cascade_pass(const KernelTerms& terms, const Factors& factors, double* out) {
  terms.prepare_scans();
  if (factors.receiver && factors.rank == 1 && terms.kernel().size() == 1 &&
      terms.data().shut.empty()) {
    return CascadePass<true, kWant>(terms, factors).run(out);
  }
  CascadePass<false, kWant>(terms, factors).run(out);
}

}  // namespace cohawkes
