// The most general excitation of a cascade model. On time scale p, an event at u has
//   sender[u, :, p] . receiver[v, :, p] + pair[(u, v), p] + own[u, p] [u = v]
// offspring at v, after an exponential delay. Only a list of pairs has an entry.
#pragma once

#include <memory>

#include "cascade/cascades.hpp"

namespace cohawkes {

// Ordered pairs of different sources, which can be listed by either end.
class Pairs {
 public:
  Pairs(Index n_sources, std::span<const Source> senders, std::span<const Source> targets)
      : from(senders.begin(), senders.end()),
        to(targets.begin(), targets.end()),
        sent_(n_sources, from),
        received_(n_sources, to) {}

  Index size() const { return std::ssize(from); }
  std::span<const Index> sent_by(Index u) const { return sent_[u]; }
  std::span<const Index> received_by(Index v) const { return received_[v]; }

  const std::vector<Source> from, to;

 private:
  struct Lists {
    std::vector<Index> offsets, pairs;

    Lists(Index n_sources, const std::vector<Source>& end)
        : offsets(n_sources + 1), pairs(end.size()) {
      sort_into_groups(
          std::ssize(end), n_sources, [&](Index j) { return end[j]; }, [](Index j) { return j; },
          offsets.data(), pairs.data());
    }
    std::span<const Index> operator[](Index v) const {
      return {pairs.data() + offsets[v], pairs.data() + offsets[v + 1]};
    }
  };

  Lists sent_, received_;
};

// Arrays whose last axis is the time scale, as rows of `width` entries laid end to end. Each
// function gives where a row starts. A gradient has the same layout.
struct ExcitationLayout {
  Index n_sources, rank, n_pairs;
  int n_scales, width;

  Index decay() const { return 0; }
  // In discrete time, the share of the offspring that falls in the parent's own bin.
  Index same_bin() const { return width; }
  Index sender(Index u, Index r = 0) const { return (2 + u * rank + r) * width; }
  Index receiver(Index v, Index r = 0) const { return sender(n_sources + v, r); }
  Index own(Index v) const { return receiver(n_sources) + v * width; }
  Index pair(Index j) const { return own(n_sources + j); }
  Index size() const { return pair(n_pairs); }
};

struct Excitation {
  std::shared_ptr<const Pairs> pairs;
  ExcitationLayout at;
  std::vector<double> values;
  // Empty, or by the age step of an event a factor of its offspring. It needs a timeline without
  // changes, and no offspring in the parent's own bin.
  std::vector<double> fertility = {};

  double fertility_at(Index step) const { return fertility.empty() ? 1 : fertility[step]; }

  double operator[](Index place) const { return values[place]; }
  Vec lanes_at(Index place) const { return load(&values[place]); }
  double decay(int p) const { return values[at.decay() + p]; }
  double same_bin(int p) const { return values[at.same_bin() + p]; }

  bool reaches_own_bin() const {
    return std::any_of(&values[at.same_bin()], &values[at.same_bin()] + at.n_scales,
                       [](double share) { return share > 0; });
  }

  // sender[u, :, p] . receiver[v, :, p]
  double product(Index u, Index v, int p) const {
    double total = 0;
    for (Index r = 0; r < at.rank; ++r)
      total += values[at.sender(u, r) + p] * values[at.receiver(v, r) + p];
    return total;
  }

  // (segments, rank): one time scale's receivers, summed over the active sources.
  std::vector<double> active_receivers(const Timeline& timeline, int p) const {
    return timeline.sum_by_segment(
        at.rank, [&](Index v, const Timeline::Row& row, double sign, double* sums) {
          for (Index r = 0; row.active && r < at.rank; ++r)
            sums[r] += sign * values[at.receiver(v, r) + p];
        });
  }
};

// A plain model's excitation; a vanilla matrix becomes a list of its pairs that are not 0.
inline Excitation as_excitation(const Factors& factors, const Kernel& kernel, Index m) {
  std::vector<Source> from, to;
  std::vector<double> own(factors.own, factors.own + m);
  for (Index j = 0; !factors.receiver && j < m * m; ++j) {
    if (j / m == j % m) {
      own[j / m] += factors.sender[j];
    } else if (factors.sender[j] > 0) {
      from.push_back(Source(j / m)), to.push_back(Source(j % m));
    }
  }
  const int n = kernel.size();
  const ExcitationLayout at{m, factors.receiver ? factors.rank : 0, std::ssize(from), n, n};
  Excitation e{std::make_shared<Pairs>(m, from, to), at, std::vector<double>(at.size())};
  for (int p = 0; p < n; ++p) {
    e.values[at.decay() + p] = kernel.decay[p];
    for (Index j = 0; j < m * at.rank; ++j) {
      e.values[at.sender(0, j) + p] = kernel.share[p] * factors.sender[j];
      e.values[at.receiver(0, j) + p] = factors.receiver[j];
    }
    for (Index v = 0; v < m; ++v) e.values[at.own(v) + p] = kernel.share[p] * own[v];
    for (Index j = 0; j < at.n_pairs; ++j)
      e.values[at.pair(j) + p] = kernel.share[p] * factors.sender[from[j] * m + to[j]];
  }
  return e;
}

}  // namespace cohawkes
