// The vanilla model under a fixed kernel. It splits by target: each has one concave problem over
// the rows (size, K_1, ..., K_M) of its own events, built when needed and solved in cache.
#pragma once

#include "cascade/kernel_terms.hpp"
#include "cascade/plain/source_recursion.hpp"
#include "cascade/poisson_fit.hpp"

namespace cohawkes {

struct VanillaOptions {
  const double* allowed;  // (M, M), or null for every pair
  double l1, l2;
  double tolerance;  // in nats per event
  Index max_iter;
  double least_baseline;
};

class VanillaFit {
 public:
  VanillaFit(const KernelTerms& terms, const VanillaOptions& options)
      : data_(terms.data()), options_(options), m_(data_.n_sources()), offspring_(m_ * m_) {
    const Kernel& kernel = terms.kernel();
    const auto levels =
        Factors{nullptr, nullptr, nullptr, nullptr, m_}.active_receivers(data_.timeline);
    for (int p = 0; p < kernel.size(); ++p) {
      recursions_.emplace_back(data_, kernel.decay[p]);
      heights_.push_back(kernel.share[p] * kernel.height(p));
      terms.sent_offspring(p, levels, m_, [&](Index u, Index v, Fading part) {
        if (u != v) offspring_[u * m_ + v] += kernel.share[p] * part.value;
      });
      for (Index v = 0; v < m_; ++v)
        offspring_[v * m_ + v] += kernel.share[p] * terms.own_offspring(p, v).value;
    }
  }

  // baseline (M,) and excitation (M, M) hold the start, or zeros, and receive the result.
  void run(double* baseline, double* excitation, PoissonFit::Result* results) const {
    // Targets share a pass over the events while their rows fit in cache. A target's result does
    // not depend on its company, so the groups may depend on the number of threads.
    // The room grows with large data, or the number of passes would. Narrow rows cost less to
    // send to memory than more passes do.
    const Index n = data_.n_events(), all = (n + 16 * m_) * (m_ + 2);
    const Index most = m_ < 32 ? std::min<Index>(13 * n, 16'000'000) : 0;
    const Index room =
        std::min(std::max({Index{1'500'000}, 3 * n, most}), all / (2 * max_threads() - 1));
    std::vector<Group> groups;
    std::vector<Index> order(m_);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](Index u, Index v) { return stride(u) > stride(v); });
    for (Index used = room; const Index v : order) {
      if ((used += stride(v) * (m_ + 2)) > room) groups.emplace_back(), used = stride(v) * (m_ + 2);
      groups.back().targets.push_back(v);
    }
    list_events(groups);
    std::vector<Buffer<Vec>> buffers(max_threads());
    parallel_for(std::ssize(groups), [&](Index task) {
      const std::vector<Target> targets = fill_rows(groups[task], buffers[thread_index()]);
      for (const Index v : groups[task].targets)
        results[v] = solve(v, targets[v], baseline, excitation);
    });
  }

 private:
  // Column-major, with columns (weight, size, K_1, ..., K_M). The latest rows of K wait in
  // `pending`, row-major, until they fill whole vectors of each column.
  struct Target {
    double* rows = nullptr;
    Vec* pending = nullptr;
    Index stride = 0, count = 0;
  };

  struct Group {
    std::vector<Index> targets;
    Buffer<Cascades::Id> events;  // theirs, in order
  };

  void list_events(std::vector<Group>& groups) const {
    std::vector<Index> group_of(m_);
    std::vector<Cascades::Id*> next;
    for (Group& group : groups) {
      Index count = 0;
      for (const Index v : group.targets)
        group_of[v] = std::ssize(next), count += data_.n_by_source[v];
      group.events.resize(count);
      next.push_back(group.events.data());
    }
    for (Index n = 0; n < data_.n_events(); ++n)
      *next[group_of[data_.source[n]]]++ = Cascades::Id(n);
  }

  Index row_vectors() const { return n_chunks(m_, kLanes); }

  // An odd number of cache lines, so that a row's entries do not evict each other.
  Index stride(Index v) const { return 8 * (n_chunks(data_.n_by_source[v], 8) | 1); }

  Index most_pending() const {
    return kLanes * Index(std::bit_floor(std::max<std::size_t>(32 / row_vectors(), 1)));
  }

  std::vector<Target> fill_rows(const Group& group, Buffer<Vec>& buffer) const {
    std::vector<Target> targets(m_);
    const Index width = row_vectors(), most = most_pending(), waiting = most * width;
    const auto vectors = [&](Index v) { return waiting + stride(v) / kLanes * (m_ + 2); };
    Index total = 0;
    for (const Index v : group.targets) total += vectors(v);
    if (std::ssize(buffer) < total) buffer = Buffer<Vec>(total + total / 8);
    for (Vec* at = buffer.data(); const Index v : group.targets) {
      targets[v] = {reinterpret_cast<double*>(at + waiting), at, stride(v)};
      std::fill_n(at, waiting, Vec{});
      at += vectors(v);
    }
    std::vector<SourceRecursion::Cursor> cursors(recursions_.size());
    Buffer<SourceRecursion::Request> requests(most * group.targets.size());
    auto next = requests.begin();
    SourceRecursion::Request last;
    const double *weights = data_.weight.data(), *sizes = data_.size.data(),
                 *gaps = data_.gap.data();
    for (Index j = 0, count = std::ssize(group.events); j < count; ++j) {
      const Index n = group.events[j], ahead = group.events[std::min(j + 64, count - 1)];
      for (const double* column : {weights, sizes, gaps}) __builtin_prefetch(column + ahead);
      Target& target = targets[data_.source[n]];
      const Index at = target.count, waits = at & (most - 1);
      if (weights[n] == 0) continue;
      if (gaps[n] == 0 && last.event == n - 1 && at > 0 && data_.source[n - 1] == data_.source[n]) {
        target.rows[at - 1] += weights[n], last.event = Cascades::Id(n);
        continue;
      }
      target.rows[at] = weights[n], target.rows[target.stride + at] = sizes[n];
      __builtin_prefetch(target.rows + at + 32, 1),
          __builtin_prefetch(target.rows + target.stride + at + 32, 1);
      target.count = at + 1;
      *next++ = last = recursions_[0].request(n, target.pending + waits * width, last);
      if (waits + 1 < most) continue;
      answer(cursors, {requests.begin(), std::exchange(next, requests.begin())});
      flush(target, most);
      if (target.count % (16 * most) == 0) poll_interrupt();
    }
    answer(cursors, {requests.begin(), next});
    for (const Index v : group.targets) flush(targets[v], targets[v].count % most);
    return targets;
  }

  void answer(std::vector<SourceRecursion::Cursor>& cursors,
              std::span<const SourceRecursion::Request> requests) const {
    recursions_[0].answer<false>(cursors[0], requests, heights_[0]);
    for (std::size_t p = 1; p < cursors.size(); ++p)
      recursions_[p].answer<true>(cursors[p], requests, heights_[p]);
    if (data_.shut.empty()) return;
    for (const auto [n, instant, row] : requests) {
      for (Index u = 0; data_.shut[n] && u < m_; ++u)
        row[u / kLanes][u % kLanes] *= u == data_.source[n];
    }
  }

  // Moves the last `count` rows to their columns.
  void flush(const Target& target, Index count) const {
    const Index width = row_vectors(), step = target.stride, m = m_;
    const Vec* pending = target.pending;
    double* first = target.rows + 2 * step + target.count - count;
    for (Index k = 0; k < width; ++k) {
      for (Index row = 0; row < count; row += kLanes) {
        Vec tile[kLanes];
        for (int l = 0; l < kLanes; ++l) tile[l] = pending[(row + l) * width + k];
        transpose(tile);
        double* to = first + k * kLanes * step + row;
        for (int l = 0; l < kLanes; ++l, to += step) {
          if (k * kLanes + l < m) store(to, tile[l]), __builtin_prefetch(to + count, 1);
        }
      }
    }
  }

  PoissonFit::Result solve(Index v, const Target& target, double* baseline,
                           double* excitation) const {
    using Vector = PoissonFit::Vector;
    Vector cost(m_ + 1), x = Vector::Zero(m_ + 1), ridge = Vector::Constant(m_ + 1, options_.l2);
    PoissonFit::Result result{0, 0, 0};
    if (target.count > 0) {
      cost[0] = data_.exposure[v] > 0 ? data_.exposure[v] : kInfinity;
      x[0] = std::max(baseline[v] - options_.least_baseline, 0.0);
      ridge[0] = 0;
      for (Index u = 0, pair = v; u < m_; ++u, pair += m_) {
        // Below this a pair's offspring are lost in rounding, and its excitation means nothing.
        const bool usable =
            offspring_[pair] > 1e-9 && (!options_.allowed || options_.allowed[pair] != 0);
        cost[1 + u] = usable ? offspring_[pair] + options_.l1 : kInfinity;
        x[1 + u] = excitation[pair];
      }
      const Eigen::Map<Eigen::MatrixXd, 0, Eigen::OuterStride<>> rows(
          target.rows, target.count, m_ + 2, Eigen::OuterStride<>(target.stride));
      const PoissonRows events(rows.rightCols(m_ + 1), rows.col(0), options_.least_baseline);
      result = PoissonFit(events, cost, ridge)
                   .solve(x, options_.tolerance * data_.counts[v], options_.max_iter);
    }
    result.value -= options_.least_baseline * data_.exposure[v];
    baseline[v] = x[0] + options_.least_baseline;
    for (Index u = 0; u < m_; ++u) excitation[u * m_ + v] = x[1 + u];
    return result;
  }

  const Cascades& data_;
  VanillaOptions options_;
  Index m_;
  std::vector<double> offspring_, heights_;
  std::vector<SourceRecursion> recursions_;
};

}  // namespace cohawkes
