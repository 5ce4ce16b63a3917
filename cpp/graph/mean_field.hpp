// The paper's updates 7 and 8, solved for each ordered pair as it is visited:
//   phi_k ~ exp(E log pi_ik + sum_l Q_kl psi_l),   psi_l ~ exp(E log pi_jl + sum_k Q_kl phi_k)
// with Q = log B on an edge and log(1 - B) off one. Each vector lane holds one pair.
#pragma once

#include "graph/adjacency.hpp"

namespace cohawkes {

class PairSolver {
 public:
  using Row = Vec[kMaxCommunities];

  // One end of some pairs: exp(E log pi) is `share` times exp(log_total).
  struct End {
    Row share;
    Vec log_total;
  };

  const int n;

  // expected_log is E log pi, (N, C); log_block is Q, (C, C).
  PairSolver(int size, const double* expected_log, const double* log_block)
      : n(size), expected_log_(expected_log), log_block_(log_block) {
    for (int j = 0; j < n * n; ++j) strongest_ = std::max(strongest_, std::abs(log_block[j]));
  }

  template <class NodeOf>
  void gather(const double* table, NodeOf node, Row& out) const {
    for (int k = 0; k < n; ++k)
      out[k] = lanes([&](int l) { return table[Index{node(l)} * n + k]; });
  }

  template <class NodeOf>
  void gather(NodeOf node, End& out) const {
    gather(expected_log_, node, out.share);
    Vec top = splat(-kInfinity), total{};
    for (int k = 0; k < n; ++k) top = max(top, out.share[k]);
    for (int k = 0; k < n; ++k) total += out.share[k] = exp(out.share[k] - top);
    for (int k = 0; k < n; ++k) out.share[k] /= total;
    out.log_total = top + log(total);
  }

  // Alternates from the given psi, and returns the pairs' terms of the ELBO.
  Vec solve(const End& sender, const End& receiver, Row& phi, Row& psi) const {
    Row on_sender, on_receiver, next;
    for (int iteration = 1;; ++iteration) {
      multiply(psi, n, 1, on_sender);
      const Vec first = tilt(sender.share, on_sender, phi);
      multiply(phi, 1, n, on_receiver);
      const Vec second = tilt(receiver.share, on_receiver, next);
      Vec change{}, bound = sender.log_total + receiver.log_total;
      for (int k = 0; k < n; ++k) {
        bound -= phi[k] * on_sender[k];
        change = max(change, abs(next[k] - psi[k]));
        psi[k] = next[k];
      }
      // A change in psi reaches phi only through Q.
      if (!any(change * std::min(strongest_, 1.0) > 1e-7) || iteration == 200) {
        return bound + log(first * second);
      }
    }
  }

 private:
  // Within 4e-10 down to -0.25, which covers the non-edges of a sparse graph.
  static Vec weak_exp(Vec x) {
    const Vec x2 = x * x, high = (1.0 / 24 + x * (1.0 / 120)) + x2 * (1.0 / 720 + x * (1.0 / 5040));
    return (1.0 + x) + x2 * ((1.0 / 2 + x * (1.0 / 6)) + x2 * high);
  }

  // out is share times exp(field), over its sum, which is returned.
  Vec tilt(const Row& share, const Row& field, Row& out) const {
    Vec total{};
    for (int k = 0; k < n; ++k) {
      total += out[k] = share[k] * (strongest_ > 0.25 ? exp(field[k]) : weak_exp(field[k]));
    }
    const Vec inverse = 1.0 / total;
    for (int k = 0; k < n; ++k) out[k] *= inverse;
    return total;
  }

  void multiply(const Row& x, int out_stride, int in_stride, Row& out) const {
    for (int k = 0; k < n; ++k) {
      Vec total{};
      for (int l = 0; l < n; ++l) total += log_block_[k * out_stride + l * in_stride] * x[l];
      out[k] = total;
    }
  }

  const double *expected_log_, *log_block_;
  double strongest_ = 0;
};

// phi, psi and start have shape (E, C), bound (E,). An edge can have several solutions, so each
// starts from its last psi; that keeps the ELBO from falling.
inline void solve_edges(const PairSolver& solver, std::span<const Node> tail,
                        std::span<const Node> head, const double* start, double* phi_out,
                        double* psi_out, double* bound) {
  parallel_ranges(std::ssize(tail), 256, [&](Index from, Index to) {
    PairSolver::End sender, receiver;
    PairSolver::Row phi, psi;
    for (Index e = from; e < to; e += kLanes) {
      const auto edge = [&](int l) { return std::min(e + l, to - 1); };
      solver.gather([&](int l) { return tail[edge(l)]; }, sender);
      solver.gather([&](int l) { return head[edge(l)]; }, receiver);
      solver.gather(start, edge, psi);
      const Vec terms = solver.solve(sender, receiver, phi, psi);
      for (int l = 0; l < kLanes; ++l) {
        bound[edge(l)] = terms[l];
        for (int k = 0; k < solver.n; ++k) {
          phi_out[edge(l) * solver.n + k] = phi[k][l];
          psi_out[edge(l) * solver.n + k] = psi[k][l];
        }
      }
    }
  });
}

// Over the pairs from `senders` to the sorted `receivers` that are not edges: sent (senders, C)
// sums phi; sums holds psi summed by receiver (receivers, C), then phi psi' (C, C), then the ELBO.
inline void solve_non_edges(const PairSolver& solver, const Adjacency& graph,
                            std::span<const Node> senders, std::span<const Node> receivers,
                            double* sent, double* sums) {
  constexpr Index kRows = 32;
  const int n = solver.n;
  const Index n_rows = std::ssize(senders), n_columns = std::ssize(receivers);
  const Index width = (n_columns + n) * n + 1;
  parallel_sum(n_chunks(n_rows, kRows), width, sums, [&](Index task, double* partial) {
    const Index from = task * kRows, count = std::min(kRows, n_rows - from);
    std::vector<Vec> row_sums(count * n), pairs(n * n);
    std::vector<Index> cursor(count);
    std::vector<PairSolver::End> rows(count);
    for (Index row = 0; row < count; ++row)
      solver.gather([&](int) { return senders[from + row]; }, rows[row]);
    PairSolver::End receiver;
    PairSolver::Row phi, psi, received;
    Vec bound{};
    for (Index c = 0; c < n_columns; c += kLanes) {
      const auto column = [&](int l) { return receivers[std::min(c + l, n_columns - 1)]; };
      solver.gather(column, receiver);
      std::fill_n(received, n, Vec{});
      const Vec ids = lanes(column), present = lanes([&](int l) { return c + l < n_columns; });
      for (Index row = 0; row < count; ++row) {
        const Node i = senders[from + row];
        Vec counted = ids == double(i) ? Vec{} : present;
        const auto linked = graph.of(i);
        for (Index& e = cursor[row]; e < std::ssize(linked) && linked[e] <= column(kLanes - 1);
             ++e) {
          counted = ids == double(linked[e]) ? Vec{} : counted;
        }
        std::copy_n(receiver.share, n, psi);
        bound += counted * solver.solve(rows[row], receiver, phi, psi);
        for (int k = 0; k < n; ++k) {
          row_sums[row * n + k] += phi[k] *= counted;
          received[k] += counted * psi[k];
          for (int l = 0; l < n; ++l) pairs[k * n + l] += phi[k] * psi[l];
        }
      }
      for (int l = 0; l < kLanes && c + l < n_columns; ++l) {
        for (int k = 0; k < n; ++k) partial[(c + l) * n + k] = received[k][l];
      }
    }
    for (Index j = 0; j < count * n; ++j) sent[from * n + j] = sum(row_sums[j]);
    for (Index j = 0; j < n * n; ++j) partial[n_columns * n + j] = sum(pairs[j]);
    partial[width - 1] = sum(bound);
  });
}

}  // namespace cohawkes
