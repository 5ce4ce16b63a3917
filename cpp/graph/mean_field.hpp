// The paper's updates 7 and 8, solved for each ordered pair as it is visited:
//   phi_k ~ exp(E log pi_ik + sum_l Q_kl psi_l),   psi_l ~ exp(E log pi_jl + sum_k Q_kl phi_k)
// with Q = log B on an edge and log(1 - B) off one. Each vector lane holds one pair.
#pragma once

#include "graph/adjacency.hpp"

namespace cohawkes {

struct PairSolver {
  using Row = Vec[kMaxCommunities];

  int n;
  const double* expected_log;  // E log pi, (N, C)
  const double* log_block;     // Q, (C, C)

  template <class NodeOf>
  void gather(const double* table, NodeOf node, Row& out) const {
    for (int k = 0; k < n; ++k)
      out[k] = lanes([&](int l) { return table[Index{node(l)} * n + k]; });
  }

  // exp(top) times total.
  struct Normaliser {
    Vec top, total;
  };

  // out = softmax(own + field)
  Normaliser softmax(const Row& own, const Row& field, Row& out) const {
    Vec top = splat(-kInfinity), total{};
    for (int k = 0; k < n; ++k) top = max(top, out[k] = own[k] + field[k]);
    for (int k = 0; k < n; ++k) total += out[k] = exp(out[k] - top);
    const Vec inverse = 1.0 / total;
    for (int k = 0; k < n; ++k) out[k] *= inverse;
    return {top, total};
  }

  // Alternates from the given psi, and returns the pairs' terms of the ELBO.
  Vec solve(const Row& sender, const Row& receiver, Row& phi, Row& psi) const {
    Row on_sender, on_receiver, next;
    for (int iteration = 1;; ++iteration) {
      multiply(psi, n, 1, on_sender);
      const Normaliser first = softmax(sender, on_sender, phi);
      multiply(phi, 1, n, on_receiver);
      const Normaliser second = softmax(receiver, on_receiver, next);
      Vec change{}, bound = first.top + second.top;
      for (int k = 0; k < n; ++k) {
        bound -= phi[k] * on_sender[k];
        change = max(change, abs(next[k] - psi[k]));
        psi[k] = next[k];
      }
      if (!any(change > 1e-7) || iteration == 200) return bound + log(first.total * second.total);
    }
  }

 private:
  void multiply(const Row& x, int out_stride, int in_stride, Row& out) const {
    for (int k = 0; k < n; ++k) {
      out[k] = Vec{};
      for (int l = 0; l < n; ++l) out[k] += log_block[k * out_stride + l * in_stride] * x[l];
    }
  }
};

// phi, psi and start have shape (E, C), bound (E,). An edge can have several solutions, so each
// starts from its last psi; that keeps the ELBO from falling.
inline void solve_edges(const PairSolver& solver, std::span<const Node> tail,
                        std::span<const Node> head, const double* start, double* phi_out,
                        double* psi_out, double* bound) {
  parallel_ranges(std::ssize(tail), 256, [&](Index from, Index to) {
    PairSolver::Row sender, receiver, phi, psi;
    for (Index e = from; e < to; e += kLanes) {
      const auto edge = [&](int l) { return std::min(e + l, to - 1); };
      solver.gather(solver.expected_log, [&](int l) { return tail[edge(l)]; }, sender);
      solver.gather(solver.expected_log, [&](int l) { return head[edge(l)]; }, receiver);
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
    PairSolver::Row sender, receiver, phi, psi, start, received;
    const PairSolver::Row no_field{};
    Vec bound{};
    for (Index c = 0; c < n_columns; c += kLanes) {
      const auto column = [&](int l) { return receivers[std::min(c + l, n_columns - 1)]; };
      solver.gather(solver.expected_log, column, receiver);
      solver.softmax(receiver, no_field, start);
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
        solver.gather(solver.expected_log, [&](int) { return i; }, sender);
        std::copy_n(start, n, psi);
        bound += counted * solver.solve(sender, receiver, phi, psi);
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
