// The part of the compensator that excitation adds.
#pragma once

#include "cascade/excitation.hpp"
#include "cascade/kernel_terms.hpp"

namespace cohawkes {

// The offspring that the windows' events are expected to have in sources that never close.
class Offspring {
 public:
  // `instant` is null, or has the same events in continuous time under an infinitely fast kernel.
  Offspring(std::shared_ptr<const Cascades> data, const KernelTerms* instant, const Excitation& e)
      : e_(e), later_(data, kernel_of(e, data->lag > 0), false), instant_(instant) {}

  // Per unit of u's excitation of v.
  double of_pair(int p, Index u, Index v, bool gated) const {
    const double same = e_.same_bin(p), later = later_.pair_offspring(p, u, v, gated).value;
    return same > 0 ? (1 - same) * later + same * instant_->pair_offspring(0, u, v, gated).value
                    : later;
  }

  // Returns the total, and subtracts its slopes.
  double subtract(bool own_is_gated, double* slopes) const {
    double total = 0;
    for (int p = 0; p < e_.at.n_scales; ++p) {
      const double same = e_.same_bin(p);
      const Fading later = subtract(later_, p, p, 1 - same, own_is_gated, slopes);
      const double now = same > 0 ? subtract(*instant_, 0, p, same, own_is_gated, slopes).value : 0;
      total += (1 - same) * later.value + same * now;
      slopes[e_.at.decay() + p] += (1 - same) * later.moment / e_.decay(p);
      slopes[e_.at.same_bin() + p] -= now - later.value;
    }
    return total;
  }

 private:
  static Kernel kernel_of(const Excitation& e, bool discrete) {
    const std::span decays(&e.values[e.at.decay()], e.at.n_scales);
    return {decays, decays, discrete};  // the shares play no part
  }

  Fading subtract(const KernelTerms& terms, int scale, int p, double share, bool own_is_gated,
                  double* slopes) const {
    const ExcitationLayout& at = e_.at;
    Fading total;
    const auto take = [&](Index place, Fading part) {
      total = total + part * e_[place + p];
      slopes[place + p] -= share * part.value;
    };
    const bool as_kept = own_is_gated == terms.data().timeline.gate_all();
    for (Index v = 0; v < at.n_sources; ++v)
      take(at.own(v),
           as_kept ? terms.own_offspring(scale, v) : terms.pair_offspring(scale, v, v, true));
    for (Index j = 0; j < at.n_pairs; ++j)
      take(at.pair(j), terms.pair_offspring(scale, e_.pairs->from[j], e_.pairs->to[j], true));
    if (at.rank == 0) return total;
    terms.sent_offspring(scale, e_.active_receivers(terms.data().timeline, p), at.rank,
                         [&](Index u, Index r, Fading part) { take(at.sender(u, r), part); });
    std::vector<double> sender(at.n_sources * at.rank);
    for (Index j = 0; j < std::ssize(sender); ++j) sender[j] = e_[at.sender(0, j) + p];
    terms.received_offspring(scale, sender.data(), at.rank, [&](Index v, Index r, double part) {
      slopes[at.receiver(v, r) + p] -= share * part;
    });
    return total;
  }

  const Excitation& e_;
  KernelTerms later_;
  const KernelTerms* instant_;
};

// Offspring counts each event once, so a fertility needs a correction. This is by sender and scale
// an event's offspring in all sources, or nothing without a fertility.
inline std::vector<double> total_reach(const Excitation& e) {
  if (e.fertility.empty()) return {};
  const ExcitationLayout& at = e.at;
  std::vector<double> total(e.values.begin() + at.own(0), e.values.begin() + at.pair(0));
  for (int p = 0; p < at.n_scales; ++p) {
    for (Index j = 0; j < at.n_pairs; ++j)
      total[e.pairs->from[j] * at.width + p] += e[at.pair(j) + p];
    for (Index r = 0; r < at.rank; ++r) {
      double received = 0;
      for (Index v = 0; v < at.n_sources; ++v) received += e[at.receiver(v, r) + p];
      for (Index u = 0; u < at.n_sources; ++u)
        total[u * at.width + p] += e[at.sender(u, r) + p] * received;
    }
  }
  return total;
}

// The slopes of that correction, from the events that the fertility adds by sender and scale.
inline void subtract_surplus(const Excitation& e, const double* surplus, double* slopes) {
  const ExcitationLayout& at = e.at;
  for (int p = 0; p < at.n_scales; ++p) {
    const auto of = [&](Index u) { return surplus[u * at.width + p]; };
    for (Index u = 0; u < at.n_sources; ++u) slopes[at.own(u) + p] -= of(u);
    for (Index j = 0; j < at.n_pairs; ++j) slopes[at.pair(j) + p] -= of(e.pairs->from[j]);
    for (Index r = 0; r < at.rank; ++r) {
      double sent = 0, received = 0;
      for (Index v = 0; v < at.n_sources; ++v)
        sent += of(v) * e[at.sender(v, r) + p], received += e[at.receiver(v, r) + p];
      for (Index v = 0; v < at.n_sources; ++v)
        slopes[at.sender(v, r) + p] -= of(v) * received, slopes[at.receiver(v, r) + p] -= sent;
    }
  }
}

}  // namespace cohawkes
