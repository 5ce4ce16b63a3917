// The vanilla model under a fixed kernel. It splits by target: each has one concave problem over
// the rows (size, K_1, ..., K_M) of its own events, built when needed and solved in cache.
#pragma once

#include "cascade/kernel_terms.hpp"
#include "cascade/poisson_fit.hpp"

namespace cohawkes {

// R_u for every source u, at chosen events. The stream is cut into epochs, within which
// exp(-w (t - t_n)) = growth_n / growth(t); so a pass needs one addition for each event, and no
// exponentials. An epoch is so long that all but the last two can be forgotten.
class SourceRecursion {
 public:
  SourceRecursion(const Cascades& data, double decay)
      : data_(data), decay_(decay), growth_(data.n_events() + kLanes), epoch_(data.n_events()) {
    for (Index n = 0, first = 0; n < data.n_events(); ++n) {
      if (data.gap[n] == kInfinity || decay * (data.time[n] - data.time[first]) > 100) first = n;
      epoch_[n] = Cascades::Id(first);
      growth_[n] = decay * (data.time[n] - data.time[first]);
    }
    std::fill(growth_.end() - kLanes, growth_.end(), 0.0);
    for (Index n = 0; n < data.n_events(); n += kLanes) store(&growth_[n], exp(load(&growth_[n])));
  }

  void prefetch(Index n) const {
    __builtin_prefetch(&growth_[n]), __builtin_prefetch(&epoch_[n]),
        __builtin_prefetch(&data_.time[n]);
  }

  struct Cursor {
    std::vector<double> sums;  // by source, padded to whole vectors
    Index epoch = -1, absorbed = 0;
  };

  // Moves on to a later event; R just before it is then `sums` times the result.
  double move_to(Cursor& at, Index n) const {
    if (const Index epoch = epoch_[n]; epoch != at.epoch) {
      const Index before = data_.gap[epoch] == kInfinity ? epoch : epoch_[epoch - 1];
      if (before != at.epoch)
        at.sums.assign(n_chunks(data_.n_sources(), kLanes) * kLanes, 0), at.absorbed = before;
      absorb(at, epoch);
      const double fade = std::exp(-decay_ * (data_.time[epoch] - data_.time[before]));
      for (double& sum : at.sums) sum = sum * fade > 1e-100 ? sum * fade : 0;
      at.epoch = epoch;
    }
    Index earlier = n;
    while (earlier > at.absorbed && data_.gap[earlier] == 0) --earlier;
    absorb(at, earlier);
    return 1 / growth_[n];
  }

  // out is (events, sources).
  void fill(double* out) const {
    Cursor cursor;
    for (Index n = 0; n < data_.n_events(); ++n) {
      const double scale = move_to(cursor, n);
      for (Index u = 0; u < data_.n_sources(); ++u) *out++ = scale * cursor.sums[u];
    }
  }

 private:
  void absorb(Cursor& at, Index stop) const {
    double* __restrict sums = at.sums.data();
    for (Index j = at.absorbed; j < stop; ++j) sums[data_.source[j]] += growth_[j];
    at.absorbed = stop;
  }

  const Cascades& data_;
  double decay_;
  Buffer<double> growth_;
  Buffer<Cascades::Id> epoch_;
};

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
    // The room grows with large data, or the number of passes would.
    const Index room = std::min<Index>(std::max<Index>(1'500'000, 3 * data_.n_events()),
                                       data_.n_events() * (m_ + 2) / (2 * max_threads()));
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
  // `pending`, row-major, until they fill a vector of each column.
  struct Target {
    double* rows = nullptr;
    Vec* pending = nullptr;
    Index stride = 0, count = 0, last = -2;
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

  std::vector<Target> fill_rows(const Group& group, Buffer<Vec>& buffer) const {
    std::vector<Target> targets(m_);
    const Index waiting = kLanes * row_vectors();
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
    for (Index j = 0, count = std::ssize(group.events); j < count; ++j) {
      const Index n = group.events[j], ahead = group.events[std::min(j + 24, count - 1)];
      for (const auto* column : {&data_.weight, &data_.size, &data_.gap})
        __builtin_prefetch(&(*column)[ahead]);
      recursions_[0].prefetch(ahead);
      add_row(targets[data_.source[n]], n, cursors);
      if (j % 1024 == 0) poll_interrupt();
    }
    for (const Index v : group.targets) {
      if (targets[v].count % kLanes != 0) flush(targets[v]);
    }
    return targets;
  }

  void flush(const Target& target) const {
    const Index width = row_vectors(), step = target.stride, m = m_;
    const Vec* pending = target.pending;
    double* to = target.rows + 2 * step + (target.count - 1) / kLanes * kLanes;
    for (Index k = 0; k < width; ++k) {
      Vec tile[kLanes];
      for (int l = 0; l < kLanes; ++l) tile[l] = pending[l * width + k];
      transpose(tile);
      for (int l = 0; l < kLanes; ++l, to += step) {
        if (k * kLanes + l < m) store(to, tile[l]);
      }
    }
  }

  void add_row(Target& target, Index n, std::vector<SourceRecursion::Cursor>& cursors) const {
    if (data_.weight[n] == 0) return;
    if (std::exchange(target.last, n) == n - 1 && data_.gap[n] == 0) {
      target.rows[target.count - 1] += data_.weight[n];
      return;
    }
    const Index width = row_vectors(), at = target.count++;
    target.rows[at] = data_.weight[n], target.rows[target.stride + at] = data_.size[n];
    Vec* __restrict row = target.pending + at % kLanes * width;
    for (std::size_t p = 0; p < cursors.size(); ++p) {
      const double scale = heights_[p] * recursions_[p].move_to(cursors[p], n);
      const double* sums = cursors[p].sums.data();
      for (Index k = 0; k < width; ++k)
        row[k] = (p > 0 ? row[k] : Vec{}) + scale * load(sums + k * kLanes);
    }
    if (data_.gate(n) == 0) {
      for (Index u = 0; u < m_; ++u) row[u / kLanes][u % kLanes] *= u == data_.source[n];
    }
    if (target.count % kLanes == 0) flush(target);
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
      const Vector offset = options_.least_baseline * rows.col(1);
      result = PoissonFit(rows.rightCols(m_ + 1), rows.col(0), offset, cost, ridge)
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
