// One sweep of the blockmodel with its pair indicators summed out, in O(E C + N C^2).
// An edge from i to j has probability p = d_i d_j pi_i' B pi_j, where d is 1 or a node's degree
// over the mean, and log(1 - p) is taken as -p:
//   n_ik = alpha + sum over neighbours j of own_ik (B pi_j)_k / (own_i' B pi_j)
//   r_i  = d_i B (sum of d_j pi_j over j != i)
//   own_ik = n_ik / (lambda + r_ik),   pi_ik = (n_ik + s_ik) / (lambda' + r_ik)
// where each lambda makes its row sum to 1, and s_i, proportional to own_i times affinity_i, is the
// count of i's sequence. `own` leaves that count out, so that it can be the sequence's prior.
#pragma once

#include "graph/adjacency.hpp"

namespace cohawkes {

struct Sweep {
  const Adjacency& outgoing;
  const Adjacency* incoming;  // null if undirected
  int n_communities;
  const double *own, *membership;  // (N, C)
  const double* block;             // B, (C, C)
  const double* total;             // (2, C): d pi summed over senders, and over receivers
  const double* affinity;          // (N, C) or null; a row of zeros has no sequence
  double alpha;
  bool degree_corrected;
  double *new_own, *new_membership;

  // Sums over nodes: expected edges (C, C), d d pi pi' (C, C), total (2, C), the gain in nats.
  Index width() const { return 2 * n_communities * (n_communities + 1) + 1; }
};

// kFixed = 0 leaves the number of communities to run time.
template <int kFixed>
class NodeUpdate {
 public:
  explicit NodeUpdate(const Sweep& sweep)
      : s_(sweep),
        per_mean_degree_(double(s_.outgoing.size()) /
                         std::max(1.0, double(s_.outgoing.neighbours.size()))) {}

  void operator()(Index i, double* sums) const {
    const int n = size();
    const double *own = s_.own + i * n, *old = s_.membership + i * n;
    Row counts, rates{};
    std::fill_n(counts, n, s_.alpha);
    const double sends = activity(s_.outgoing, i);
    const double receives = s_.incoming ? activity(*s_.incoming, i) : sends;
    add_side<false>(s_.outgoing, i, sends, receives, counts, rates, sums);
    if (s_.incoming) add_side<true>(*s_.incoming, i, receives, sends, counts, rates, nullptr);

    double *new_own = s_.new_own + i * n, *now = s_.new_membership + i * n;
    const double multiplier = solve(counts, rates, 0, new_own);
    double weight = 0;
    for (int k = 0; s_.affinity && k < n; ++k) weight += new_own[k] * s_.affinity[i * n + k];
    if (weight > 0) {
      for (int k = 0; k < n; ++k) counts[k] += new_own[k] * s_.affinity[i * n + k] / weight;
      solve(counts, rates, multiplier, now);
    } else {
      std::copy_n(new_own, n, now);
    }
    for (int k = 0; k < n; ++k) {
      for (int l = 0; l < n; ++l) sums[(n + k) * n + l] += sends * receives * now[k] * now[l];
      sums[2 * n * n + k] += sends * now[k];
      sums[2 * n * n + n + k] += receives * now[k];
      const double change = std::max(std::abs(now[k] - old[k]), std::abs(new_own[k] - own[k])) /
                            std::max({now[k], old[k], new_own[k], own[k]});
      sums[2 * n * (n + 1)] += 0.5 * counts[k] * change * change;
    }
  }

 private:
  using Row = double[kFixed ? kFixed : kMaxCommunities];

  int size() const { return kFixed ? kFixed : s_.n_communities; }

  double activity(const Adjacency& side, Index i) const {
    return s_.degree_corrected ? double(side.of(i).size()) * per_mean_degree_ : 1;
  }

  template <bool kTransposed>
  void add_side(const Adjacency& side, Index i, double d, double d_other_side, Row& counts,
                Row& rates, double* edges) const {
    constexpr Index kAhead = 24;
    const int n = size();
    const auto block = [&](int k, int l) { return s_.block[kTransposed ? l * n + k : k * n + l]; };
    const double *own = s_.own + i * n, *others = s_.total + (kTransposed ? 0 : n);
    Row reach, pull;
    for (int l = 0; l < n; ++l) {
      reach[l] = pull[l] = 0;
      for (int k = 0; k < n; ++k) reach[l] += own[k] * block(k, l);
    }
    const Index last = std::ssize(side.neighbours) - 1;
    for (Index e = side.offsets[i]; e < side.offsets[i + 1]; ++e) {
      const double* ahead = s_.membership + Index{side.neighbours[std::min(e + kAhead, last)]} * n;
      __builtin_prefetch(ahead);
      __builtin_prefetch(ahead + n - 1);
      const double* other = s_.membership + Index{side.neighbours[e]} * n;
      double chance = 1e-290;
      for (int l = 0; l < n; ++l) chance += reach[l] * other[l];
      const double inverse = 1 / chance;
      for (int l = 0; l < n; ++l) pull[l] += other[l] * inverse;
    }
    for (int k = 0; k < n; ++k) {
      for (int l = 0; l < n; ++l) {
        const double expected = own[k] * block(k, l) * pull[l];
        counts[k] += expected;
        if constexpr (!kTransposed) edges[k * n + l] += expected;
        rates[k] += d * block(k, l) * (others[l] - d_other_side * s_.membership[i * n + l]);
      }
    }
  }

  // Newton's method on 1 / sum = 1, which is concave and nearly linear in lambda, so it rises to
  // the root from below. Returns lambda + min r, which must not be below `floor`.
  double solve(const Row& counts, const Row& rates, double floor, double* out) const {
    const int n = size();
    const double least = *std::min_element(rates, rates + n);
    double shift = floor, sum = 1;
    for (int k = 0; k < n; ++k) shift = std::max(shift, counts[k] - (rates[k] - least));
    for (int iteration = 0; iteration < 50; ++iteration) {
      double slope = 0;
      sum = 0;
      for (int k = 0; k < n; ++k) {
        const double inverse = 1 / (shift + (rates[k] - least));
        sum += out[k] = counts[k] * inverse;
        slope += out[k] * inverse;
      }
      if (sum - 1 < 1e-9) break;
      shift += sum * (sum - 1) / slope;
    }
    for (int k = 0; k < n; ++k) out[k] /= sum;
    return shift;
  }

  const Sweep& s_;
  double per_mean_degree_;
};

inline void collapsed_sweep(const Sweep& sweep, double* sums) {
  constexpr Index kNodes = 512;
  const Index n = sweep.outgoing.size();
  const auto run = [&](auto update) {
    parallel_sum(n_chunks(n, kNodes), sweep.width(), sums, [&](Index task, double* partial) {
      for (Index i = task * kNodes; i < std::min(n, (task + 1) * kNodes); ++i) update(i, partial);
    });
  };
  switch (sweep.n_communities) {
    case 2:
      return run(NodeUpdate<2>(sweep));
    case 3:
      return run(NodeUpdate<3>(sweep));
    case 4:
      return run(NodeUpdate<4>(sweep));
    default:
      return run(NodeUpdate<0>(sweep));
  }
}

}  // namespace cohawkes
