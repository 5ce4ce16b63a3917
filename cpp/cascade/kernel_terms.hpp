// What depends on the kernel but not on the other parameters, so that a fit with fixed decays
// takes each exponential once.
//
// Under a step function C(t), an event's offspring from time a on add up to exp(-w (a - t)) H(a),
// where H(a) is the integral of C(s) w exp(-w (s - a)) over s > a. Within segment j,
//   H(a) = C_j + exp(-w (knot_j+1 - a)) (H_j+1 - C_j),
// so a cell needs two sums over its events, `level` and `beyond`, and H is one backward recursion.
#pragma once

#include <memory>
#include <mutex>

#include "cascade/cascades.hpp"

namespace cohawkes {

// A value, and minus its slope in log w.
struct Fading {
  double value = 0, moment = 0;

  static Fading over(double x) {
    return x < kUnderflow ? Fading{std::exp(-x), x * std::exp(-x)} : Fading{};
  }
  Fading operator+(Fading b) const { return {value + b.value, moment + b.moment}; }
  Fading operator-(double b) const { return {value - b, moment}; }
  Fading operator*(double b) const { return {value * b, moment * b}; }
  Fading operator*(Fading b) const {
    return {value * b.value, value * b.moment + moment * b.value};
  }
};

// H at the start of a stretch with this level, from H at its end.
inline Fading step_back(Fading later, double level, Fading fade) {
  return fade * (later - level) + Fading{level, 0};
}

class KernelTerms {
 public:
  struct CellSums {
    Fading level, beyond;
  };

  KernelTerms(std::shared_ptr<const Cascades> cascades, Kernel kernel, bool slopes)
      : data_(std::move(cascades)),
        kernel_(std::move(kernel)),
        stride_(data_->n_events() + 1),
        slopes_(slopes),
        cells_(data_->cells.size() * kernel_.size() * 4),
        own_offspring_(data_->n_sources() * kernel_.size()) {
    for (int p = 0; p < kernel_.size(); ++p) {
      sum_cells(p);
      parallel_ranges(data_->n_sources(), 4096, [&](Index from, Index to) {
        for (Index v = from; v < to; ++v) {
          own_offspring_[p * data_->n_sources() + v] =
              pair_offspring(p, v, v, data_->timeline.gate_all());
        }
      });
    }
  }

  // Fills fade, own and own_moment, which the vanilla solver does without.
  void prepare_scans() const {
    const std::lock_guard lock(preparing_);
    if (prepared_) return;
    fade_.resize(stride_ * kernel_.size());
    own_.resize(stride_ * kernel_.size() * (slopes_ ? 2 : 1));
    for (int p = 0; p < kernel_.size(); ++p) fill_fades(p), recur_within_sources(p);
    prepared_ = true;
  }

  const Cascades& data() const { return *data_; }
  const Kernel& kernel() const { return kernel_; }
  bool has_slopes() const { return slopes_; }
  // By event: exp(-w gap); R over its own source's past; and that sum's first moment.
  const double* fade(int p) const { return &fade_[p * stride_]; }
  const double* own(int p) const { return &own_[p * stride_]; }
  const double* own_moment(int p) const { return &own_[(kernel_.size() + p) * stride_]; }
  // The offspring, within the windows, of a unit of v's excitation of itself.
  Fading own_offspring(int p, Index v) const { return own_offspring_[p * data_->n_sources() + v]; }

  // The same for a unit of u's excitation of v; if `gated`, only while v is active.
  Fading pair_offspring(int p, Index u, Index v, bool gated) const {
    const Cascades& d = *data_;
    const auto rows = d.timeline.rows(v);
    gated &= rows.size() > 1 || !rows[0].active;
    // H at the start of each of v's rows, and from there at any knot.
    std::vector<Fading> at_row(gated ? rows.size() + 1 : 0);
    const auto at_knot = [&](Index row, Index j) {
      const Index stop =
          row + 1 < std::ssize(rows) ? rows[row + 1].segment : d.timeline.n_segments();
      const double length = j == stop ? 0 : d.timeline.knot(stop) - d.timeline.knot(j);
      return step_back(at_row[row + 1], rows[row].active, Fading::over(kernel_.decay[p] * length));
    };
    for (Index row = std::ssize(at_row) - 2; row >= 0; --row)
      at_row[row] = at_knot(row, rows[row].segment);
    Fading total;
    for (Index c = d.cell_offsets[u]; c < d.cell_offsets[u + 1]; ++c) {
      const Index j = d.cells[c].segment, row = &d.timeline.row_at(v, j) - rows.data();
      total = total + (gated ? offspring(cell(p, c), rows[row].active, at_knot(row, j + 1))
                             : cell(p, c).level);
    }
    return total;
  }

  // Calls add(u, r, offspring): what a unit of sender[u, r] yields, a part at a time. `levels` is
  // Factors::active_receivers.
  template <class F>
  void sent_offspring(int p, const std::vector<double>& levels, Index rank, F add) const {
    const Timeline& timeline = data_->timeline;
    std::vector<Fading> later(levels.size());  // H at the end of each segment
    for (Index j = timeline.n_segments() - 1; j > 0; --j) {
      const Fading fade = segment_fade(p, j);
      for (Index r = 0; r < rank; ++r) {
        later[(j - 1) * rank + r] = step_back(later[j * rank + r], levels[j * rank + r], fade);
      }
    }
    for (Index c = 0; c < std::ssize(data_->cells); ++c) {
      const auto [u, j] = data_->cells[c];
      for (Index r = 0; r < rank; ++r) {
        add(u, r, offspring(cell(p, c), levels[j * rank + r], later[j * rank + r]));
      }
    }
  }

  // Calls add(v, r, offspring): what a unit of receiver[v, r] yields, a part at a time.
  template <class F>
  void received_offspring(int p, const double* sender, Index rank, F add) const {
    const Timeline& timeline = data_->timeline;
    const Index n = timeline.n_segments();
    std::vector<double> born((n + 1) * rank), pending((n + 1) * rank);  // by each knot
    for (Index c = 0; c < std::ssize(data_->cells); ++c) {
      const auto [u, j] = data_->cells[c];
      for (Index r = 0; r < rank; ++r) {
        born[(j + 1) * rank + r] += sender[u * rank + r] * cell(p, c).level.value;
        pending[(j + 1) * rank + r] += sender[u * rank + r] * cell(p, c).beyond.value;
      }
    }
    for (Index j = 0; j < n; ++j) {
      const double fade = segment_fade(p, j).value;
      for (Index at = j * rank; at < (j + 1) * rank; ++at) {
        born[at + rank] += born[at];
        pending[at + rank] += fade * pending[at];
      }
    }
    timeline.for_each_row([&](Index v, const Timeline::Row& row, Index stop) {
      for (Index r = 0; row.active && r < rank; ++r) {
        const Index from = row.segment * rank + r, to = stop * rank + r;
        add(v, r, (born[to] - born[from]) - (pending[to] - pending[from]));
      }
    });
  }

 private:
  static void fill_exp(const double* age, Index n, double decay, double* out) {
    Index j = 0;
    for (; j + kLanes <= n; j += kLanes) store(out + j, exp(-decay * load(age + j)));
    if (j == n) return;
    const Vec tail = exp(-decay * lanes([&](int l) { return age[std::min(j + l, n - 1)]; }));
    for (int l = 0; j + l < n; ++l) out[j + l] = tail[l];
  }

  static Fading offspring(const CellSums& sums, double level, Fading later) {
    return sums.level * level + sums.beyond * (later - level);
  }

  CellSums cell(int p, Index c) const {
    const double* sums = &cells_[(p * data_->cells.size() + c) * 4];
    return {{sums[0], sums[1]}, {sums[2], sums[3]}};
  }

  Fading segment_fade(int p, Index j) const {
    return Fading::over(kernel_.decay[p] * (data_->timeline.knot(j + 1) - data_->timeline.knot(j)));
  }

  double own_gap(Index n) const {
    const Index before = data_->predecessor[n].event;
    return before < 0 ? kInfinity : data_->time[n] - data_->time[before];
  }

  // Leaves in own_ the fade since each event's predecessor, and in its moments the exponent.
  void fill_fades(int p) const {
    const double decay = kernel_.decay[p];
    double *own = &own_[p * stride_],
           *exponent = slopes_ ? own + kernel_.size() * stride_ : nullptr;
    parallel_ranges(stride_, 8192, [&](Index from, Index to) {
      fill_exp(&data_->gap[from], to - from, decay, &fade_[p * stride_ + from]);
      to = std::min(to, data_->n_events());
      for (Index n = from; n < to; ++n) own[n] = own_gap(n);
      for (Index n = from; exponent && n < to; ++n)
        exponent[n] = std::min(decay * own[n], kUnderflow);
      fill_exp(own + from, to - from, decay, own + from);
    });
  }

  // Only this short step cannot be shared out within one cascade.
  void recur_within_sources(int p) const {
    const Cascades& d = *data_;
    double *own = &own_[p * stride_], *moment = slopes_ ? own + kernel_.size() * stride_ : nullptr;
    const Index count = std::ssize(d.windows);
    parallel_ranges(count, std::max<Index>(1, count * 16384 / stride_), [&](Index from, Index to) {
      for (Index n = d.windows[from].begin; n < d.windows[to - 1].stop; ++n) {
        // Without a predecessor the fade is 0, and any finite entry will do.
        const Index before = d.predecessor[n].event < 0 ? n : d.predecessor[n].event;
        const double sum = own[before] + d.predecessor[n].multiplicity;
        if (moment) moment[n] = own[n] * (moment[before] + moment[n] * sum);
        own[n] *= sum;
      }
    });
  }

  void sum_cells(int p) {
    constexpr Index kBlock = 256;
    const Cascades& d = *data_;
    const double decay = kernel_.decay[p];
    const Index width = 4 * std::ssize(d.cells);
    if (d.timeline.n_segments() == 1) return sum_ungated_cells(decay, &cells_[p * width]);
    const Index chunk = std::max<Index>(16384, 2 * width);
    parallel_sum(n_chunks(d.n_events(), chunk), width, cells_.data() + p * width,
                 [&](Index task, double* sums) {
                   const Index stop = std::min(d.n_events(), (task + 1) * chunk);
                   double age[4][kBlock],
                       fade[4][kBlock];  // level and beyond, at the opening and at the end
                   for (Index from = task * chunk; from < stop; from += kBlock) {
                     const Index count = std::min(kBlock, stop - from);
                     for (Index j = 0, n = from; j < count; ++j, ++n) {
                       const double born = d.time[n] + d.lag;
                       age[0][j] = d.opening(n) - born;
                       age[1][j] = d.timeline.knot(d.cells[d.opening_cell[n]].segment + 1) - born;
                       age[2][j] = d.windows[d.cascade[n]].end - born;
                       age[3][j] = d.timeline.knot(d.cells[d.closing_cell[n]].segment + 1) - born;
                     }
                     for (int a = 0; a < 4; ++a) fill_exp(age[a], count, decay, fade[a]);
                     for (Index j = 0, n = from; j < count; ++j, ++n) {
                       for (int a = 0; a < 4; ++a) {
                         double* to = sums + 4 * (a < 2 ? d.opening_cell[n] : d.closing_cell[n]) +
                                      2 * (a % 2);
                         const double term =
                             (a < 2 ? 1 : -1) * d.window_weight[d.cascade[n]] * fade[a][j];
                         to[0] += term, to[1] += term * std::min(decay * age[a][j], kUnderflow);
                       }
                     }
                   }
                 });
  }

  // Each scored event counts 1, so only the events near a window's edges need an exponential.
  void sum_ungated_cells(double decay, double* total) const {
    const Cascades& d = *data_;
    const Index count = std::ssize(d.windows), width = 4 * d.n_sources();
    const Index chunk = std::max<Index>(1, count * std::max<Index>(16384, 2 * width) / stride_);
    parallel_sum(n_chunks(count, chunk), width, total, [&](Index task, double* sums) {
      const auto add = [&](Index begin, Index stop, double edge, double weight) {
        for (Index n = stop - 1; n >= begin && decay * (edge - d.time[n]) < 60; n -= kLanes) {
          const Vec x =
              decay * (edge - lanes([&](int l) { return d.time[std::max(n - l, begin)]; }));
          const Vec terms = weight * exp(-x), moments = terms * min(x, splat(kUnderflow));
          for (int l = 0; l < kLanes && n - l >= begin; ++l) {
            sums[4 * d.source[n - l]] += terms[l], sums[4 * d.source[n - l] + 1] += moments[l];
          }
        }
      };
      for (Index i = task * chunk; i < std::min(count, (task + 1) * chunk); ++i) {
        const Window& w = d.windows[i];
        add(w.begin, w.first, w.start - d.lag, d.window_weight[i]);
        add(w.begin, w.stop, w.end - d.lag, -d.window_weight[i]);
      }
    });
    for (Index v = 0; v < d.n_sources(); ++v) total[4 * v] += d.counts[v];
  }

  std::shared_ptr<const Cascades> data_;
  Kernel kernel_;
  Index stride_;
  bool slopes_;
  mutable std::mutex preparing_;
  mutable bool prepared_ = false;
  mutable Buffer<double> fade_, own_;
  std::vector<double> cells_;  // CellSums, by scale and cell
  std::vector<Fading> own_offspring_;
};

}  // namespace cohawkes
