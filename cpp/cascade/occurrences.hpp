// The likelihood of the events themselves, given their rates m = z * baseline + excited, for a
// vector of popularities z at once.
//
// In discrete time, offspring may fall in their parent's own bin. With counts n and same-bin
// offspring A, m then includes A' n, and the product of Poisson terms counts family trees that
// run in circles too. The factor det(I - A diag(n / m)) takes those out, exactly.
#pragma once

#include "cascade/excitation.hpp"

namespace cohawkes {

// The scored events of one source at one instant.
struct Occurrence {
  Source source;
  int slot = -1;  // among the occurrences of its bin that have a TiedPair
  double count, gate;
  double baseline = 0, excited = 0;
  double by_baseline = 0, by_excited = 0;  // the log-likelihood's slopes

  Vec rate(Vec z) const { return z * baseline + excited; }
};

// With `single`, a source has at most one event in a bin, with chance 1 - exp(-m).
inline Vec log_rates(std::span<const Occurrence> occurrences, Vec z, bool single) {
  LogSum product;
  Vec repeated{};
  for (const Occurrence& one : occurrences) {
    Vec m = one.rate(z);
    if (single) m = m < 1e-5 ? m * (1.0 + 0.5 * m) : exp(min(m, splat(690))) - 1.0;
    one.count == 1 ? product.add(m) : void(repeated += one.count * log(m));
  }
  return product.total() + repeated;
}

// Sets the slopes of log_rates, averaged over these nodes.
inline void set_rate_slopes(std::span<Occurrence> occurrences, std::span<const Vec> z,
                            const Vec* weight, bool single) {
  for (Occurrence& one : occurrences) {
    Vec by_baseline{}, by_excited{};
    for (std::size_t b = 0; b < z.size(); ++b) {
      Vec m = max(one.rate(z[b]), splat(1e-140));
      if (single) m = m < 1e-5 ? m * (1.0 - 0.5 * m) : 1.0 - exp(-m);
      const Vec slope = weight[b] / m;
      by_excited += slope, by_baseline += slope * z[b];
    }
    one.by_baseline = one.count * sum(by_baseline), one.by_excited = one.count * sum(by_excited);
  }
}

// A listed pair whose two sources have events in one bin; its ends are places in that bin.
struct TiedPair {
  int from, to;
  Index pair;
};

struct Bin {
  std::span<Occurrence> occurrences;
  std::span<const TiedPair> pairs;
  int n_slots = 0;

  void assign_slots() {
    for (const TiedPair& tied : pairs) {
      for (const int end : {tied.from, tied.to}) {
        if (occurrences[end].slot < 0) occurrences[end].slot = n_slots++;
      }
    }
  }
};

// A = sender receiver' + diag(own) + pairs, with a column of the factors for each rank and scale.
// It has the layout of an excitation on one time scale.
class SameBin {
 public:
  SameBin(const Excitation& e, bool own_is_gated)
      : at{e.at.n_sources, e.at.rank * e.at.n_scales, e.at.n_pairs, 1, 1},
        own_is_gated_(own_is_gated),
        values_(at.size()) {
    for_each_entry(e.at, [&](Index entry, Index of, int p, bool shared) {
      values_[entry] += e[of] * (shared ? e.same_bin(p) : 1);
    });
  }

  const ExcitationLayout at;

  // Calls visit(entry here, entry of the excitation, scale, whether the scale's share applies).
  template <class F>
  void for_each_entry(const ExcitationLayout& of, F visit) const {
    for (int p = 0; p < of.n_scales; ++p) {
      for (Index v = 0; v < of.n_sources; ++v) {
        for (Index r = 0; r < of.rank; ++r) {
          visit(at.sender(v, p * of.rank + r), of.sender(v, r) + p, p, true);
          visit(at.receiver(v, p * of.rank + r), of.receiver(v, r) + p, p, false);
        }
      }
      for (Index j = 0; j < of.n_sources + of.n_pairs; ++j)
        visit(at.own(j), of.own(j) + p, p, true);
    }
  }

  double sender(const Occurrence& one, Index k) const { return values_[at.sender(one.source, k)]; }
  double receiver(const Occurrence& one, Index k) const {
    return one.gate * values_[at.receiver(one.source, k)];
  }
  double own_gate(const Occurrence& one) const { return own_is_gated_ ? one.gate : 1; }
  double own(const Occurrence& one) const { return own_gate(one) * values_[at.own(one.source)]; }
  double pair(const Bin& bin, const TiedPair& tied) const {
    return bin.occurrences[tied.to].gate * values_[at.pair(tied.pair)];
  }

  // Adds A' n to `excited`.
  void excite(const Bin& bin) const {
    for (Index k = 0; k < at.rank; ++k) {
      const double total = sent(bin, k);
      for (Occurrence& one : bin.occurrences) one.excited += total * receiver(one, k);
    }
    for (Occurrence& one : bin.occurrences) one.excited += one.count * own(one);
    for (const TiedPair& tied : bin.pairs)
      bin.occurrences[tied.to].excited += bin.occurrences[tied.from].count * pair(bin, tied);
    for (Occurrence& one : bin.occurrences) one.excited = std::max(one.excited, 0.0);
  }

  // The slopes in A that come through `excited`; with kSquares, the information.
  template <bool kSquares>
  void add_slopes(const Bin& bin, double weight, double* slopes) const {
    const auto term = [&](const Occurrence& one, double change) {
      const double slope = one.by_excited * change;
      return weight * (kSquares ? slope * slope / one.count : slope);
    };
    for (Index k = 0; k < at.rank; ++k) {
      const double total = sent(bin, k);
      double pull = 0;
      for (const Occurrence& one : bin.occurrences) {
        slopes[at.receiver(one.source, k)] += term(one, one.gate * total);
        pull += term(one, receiver(one, k));
      }
      for (const Occurrence& one : bin.occurrences)
        slopes[at.sender(one.source, k)] += pull * one.count * (kSquares ? one.count : 1);
    }
    for (const Occurrence& one : bin.occurrences)
      slopes[at.own(one.source)] += term(one, own_gate(one) * one.count);
    for (const TiedPair& tied : bin.pairs) {
      const Occurrence& target = bin.occurrences[tied.to];
      slopes[at.pair(tied.pair)] += term(target, target.gate * bin.occurrences[tied.from].count);
    }
  }

 private:
  double sent(const Bin& bin, Index k) const {
    double total = 0;
    for (const Occurrence& one : bin.occurrences) total += one.count * sender(one, k);
    return total;
  }

  bool own_is_gated_;
  std::vector<double> values_;
};

// det(diag(m / n) - A) is that of a matrix bordered by the factors. Sources without a TiedPair are
// eliminated one by one, which leaves a dense core: the factors' columns, and the slots.
class Determinant {
 public:
  explicit Determinant(const SameBin& offspring) : a_(offspring), hubs_(offspring.at.rank) {}

  // Multiplies the product by det(I - A diag(n / m)).
  void multiply(const Bin& bin, Vec z, LogSum& product) { eliminate<false>(bin, z, product); }

  // Adds the slopes of its log, summed over the lanes with these weights: to the occurrences, and
  // `scale` times those in A to `slopes`.
  void add_slopes(const Bin& bin, Vec z, Vec weight, double scale, double* slopes) {
    LogSum unused;
    eliminate<true>(bin, z, unused);
    for (Occurrence& one : bin.occurrences) {
      const Index i = hubs_ + one.slot;
      const Vec inverse = 1.0 / pivot(one, z);
      Vec by_pivot = one.slot < 0 ? inverse : core(i, i);
      for (Index k = 0; k < hubs_; ++k) {
        Vec by_sender{}, by_receiver{};  // both with the sign changed
        if (one.slot >= 0) by_sender = core(k, i), by_receiver = core(i, k);
        for (Index l = 0; one.slot < 0 && l < hubs_; ++l) {
          by_sender += core(k, l) * a_.receiver(one, l) * inverse;
          by_receiver += core(l, k) * a_.sender(one, l) * inverse;
        }
        if (one.slot < 0) by_pivot += by_sender * a_.sender(one, k) * inverse;
        slopes[a_.at.sender(one.source, k)] -= scale * sum(weight * by_sender);
        slopes[a_.at.receiver(one.source, k)] -= scale * one.gate * sum(weight * by_receiver);
      }
      slopes[a_.at.own(one.source)] -= scale * a_.own_gate(one) * sum(weight * by_pivot);
      const Vec by_rate = weight * (by_pivot / one.count - 1.0 / rate(one, z));
      one.by_excited += sum(by_rate), one.by_baseline += sum(by_rate * z);
    }
    for (const TiedPair& tied : bin.pairs) {
      const Occurrence &from = bin.occurrences[tied.from], &to = bin.occurrences[tied.to];
      slopes[a_.at.pair(tied.pair)] -=
          scale * to.gate * sum(weight * core(hubs_ + to.slot, hubs_ + from.slot));
    }
  }

 private:
  Vec& core(Index i, Index j) { return core_[i * size_ + j]; }
  static Vec rate(const Occurrence& one, Vec z) { return max(one.rate(z), splat(1e-100)); }

  // Rounding could make a pivot negative where the bin is all but impossible.
  Vec pivot(const Occurrence& one, Vec z) const {
    const Vec each = rate(one, z) / one.count;
    return max(each - a_.own(one), 1e-14 * each);
  }

  // With kInvert the core ends as its inverse. No pivoting is needed, as the matrix is dominated
  // by its diagonal.
  template <bool kInvert>
  void eliminate(const Bin& bin, Vec z, LogSum& product) {
    size_ = hubs_ + bin.n_slots;
    core_.assign(size_ * size_, Vec{});
    floor_.assign(size_, splat(1e-14));
    for (Index k = 0; k < hubs_; ++k) core(k, k) = splat(1);
    for (const Occurrence& one : bin.occurrences) {
      const Vec diagonal = pivot(one, z), share = one.count / rate(one, z);
      product.add(one.slot < 0 ? diagonal * share : share);
      if (const Index i = hubs_ + one.slot; one.slot >= 0) {
        core(i, i) = diagonal, floor_[i] = 1e-14 * diagonal;
        for (Index k = 0; k < hubs_; ++k)
          core(i, k) -= a_.sender(one, k), core(k, i) -= a_.receiver(one, k);
        continue;
      }
      const Vec inverse = 1.0 / diagonal;
      for (Index k = 0; k < hubs_; ++k) {
        for (Index l = 0; l < hubs_; ++l)
          core(k, l) -= a_.receiver(one, k) * a_.sender(one, l) * inverse;
      }
    }
    for (const TiedPair& tied : bin.pairs) {
      core(hubs_ + bin.occurrences[tied.from].slot, hubs_ + bin.occurrences[tied.to].slot) -=
          a_.pair(bin, tied);
    }
    for (Index k = 0; k < size_; ++k) {
      const Vec head = max(core(k, k), floor_[k]), inverse = 1.0 / head;
      const Index first = kInvert ? 0 : k + 1;
      product.add(head);
      core(k, k) = splat(1);
      for (Index j = first; j < size_; ++j) core(k, j) *= inverse;
      for (Index i = first; i < size_; ++i) {
        if (i == k) continue;
        const Vec factor = std::exchange(core(i, k), Vec{});
        for (Index j = first; j < size_; ++j) core(i, j) -= factor * core(k, j);
      }
    }
  }

  const SameBin& a_;
  Index hubs_, size_ = 0;
  std::vector<Vec> core_, floor_;
};

}  // namespace cohawkes
