// What depends on the kernel but not on the other parameters, so that a fit with fixed decays
// takes each exponential once.
//
// Under a step function C(t), an event's offspring from time a on add up to exp(-w (a - t)) H(a),
// where H(a) is the integral of C(s) w exp(-w (s - a)) over s > a. Within segment j,
//   H(a) = C_j + exp(-w (knot_j+1 - a)) (H_j+1 - C_j),
// so a cell needs two sums over its events, `level` and `beyond`, and H is one backward recursion.
#pragma once

#include <memory>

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
  Fading operator*(Fading b) const { return {value * b.value, value * b.moment + moment * b.value}; }
};

// H at the start of a stretch with this level, from H at its end.
inline Fading step_back(Fading later, double level, Fading fade) {
  return fade * (later - level) + Fading{level, 0};
}

class Design {
 public:
  struct CellSums {
    Fading level, beyond;
  };

  Design(std::shared_ptr<const Cascades> cascades, Shapes shapes, bool slopes)
      : data_(std::move(cascades)),
        shapes_(std::move(shapes)),
        stride_(data_->n_events() + 1),
        fade_(new double[stride_ * shapes_.size()]),
        own_(new double[stride_ * shapes_.size() * (slopes ? 2 : 1)]),
        slopes_(slopes),
        cells_(data_->cells.size() * shapes_.size()),
        own_offspring_(data_->n_sources() * shapes_.size()) {
    const Cascades& d = *data_;
    parallel_ranges(stride_, 1 << 15, [&](Index from, Index to) {
      for (int p = 0; p < shapes_.size(); ++p) {
        fill_exp(&d.gap[from], to - from, shapes_.decay[p], &fade_[p * stride_ + from]);
      }
    });
    const Index chunk = std::max<Index>(1, d.n_sources() * 16384 / stride_);
    parallel_ranges(d.n_sources(), chunk, [&](Index from, Index to) {
      for (Index v = from; v < to; ++v) {
        for (int p = 0; p < shapes_.size(); ++p) walk_source(v, p), total_own_offspring(v, p);
      }
    });
  }

  const Cascades& data() const { return *data_; }
  const Shapes& shapes() const { return shapes_; }
  bool has_slopes() const { return slopes_; }
  // By event: exp(-w gap); R over its own source's past; and that sum's first moment.
  const double* fade(int p) const { return &fade_[p * stride_]; }
  const double* own(int p) const { return &own_[p * stride_]; }
  const double* own_moment(int p) const { return &own_[(shapes_.size() + p) * stride_]; }
  // The offspring, within the windows, of a unit of v's excitation of itself.
  Fading own_offspring(int p, Index v) const { return own_offspring_[p * data_->n_sources() + v]; }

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

  const CellSums& cell(int p, Index c) const { return cells_[p * data_->cells.size() + c]; }

  Fading segment_fade(int p, Index j) const {
    return Fading::over(shapes_.decay[p] * (data_->timeline.knot(j + 1) - data_->timeline.knot(j)));
  }

  // One source's events: their recursion among themselves, and their cells' sums.
  void walk_source(Index v, int p) {
    constexpr Index kBlock = 128;
    enum { kGap, kToOpening, kToEnd, kPastOpening, kPastEnd, kAges };
    const Cascades& d = *data_;
    const double decay = shapes_.decay[p];
    const bool gated = d.timeline.n_segments() > 1;
    CellSums* sums = &cells_[p * d.cells.size()];
    double age[kAges][kBlock], fade[kAges][kBlock], before = 0;
    Fading after;
    for (Index from = d.source_offsets[v]; from < d.source_offsets[v + 1]; from += kBlock) {
      const Index count = std::min(kBlock, d.source_offsets[v + 1] - from);
      for (Index j = 0, e = from; j < count; ++j, ++e) {
        const Index n = d.by_source[e], last = e > d.source_offsets[v] ? d.by_source[e - 1] : -1;
        const double born = d.time[n] + d.lag;
        age[kGap][j] = last >= 0 && d.cascade[last] == d.cascade[n] ? d.time[n] - d.time[last] : kInfinity;
        age[kToOpening][j] = d.opening(n) - born;
        age[kToEnd][j] = d.windows[d.cascade[n]].end - born;
        if (!gated) continue;
        age[kPastOpening][j] = d.timeline.knot(d.cells[d.opening_cell[e]].segment + 1) - born;
        age[kPastEnd][j] = d.timeline.knot(d.cells[d.closing_cell[e]].segment + 1) - born;
      }
      for (int a = 0; a < (gated ? kAges : kPastOpening); ++a) fill_exp(age[a], count, decay, fade[a]);
      for (Index j = 0, e = from; j < count; ++j, ++e) {
        const auto at = [&](int a) {
          return Fading{fade[a][j], std::min(decay * age[a][j], kUnderflow) * fade[a][j]};
        };
        const Index n = d.by_source[e];
        after = after * at(kGap);
        before = age[kGap][j] > 0 ? after.value : before;
        own_[p * stride_ + n] = before;
        if (slopes_) own_[(shapes_.size() + p) * stride_ + n] = after.moment;
        after.value += 1;
        const double weight = d.window_weight[d.cascade[n]];
        CellSums &opening = sums[d.opening_cell[e]], &closing = sums[d.closing_cell[e]];
        if (!gated) {
          opening.level = opening.level + (at(kToOpening) + at(kToEnd) * -1.0) * weight;
          continue;
        }
        opening = {opening.level + at(kToOpening) * weight, opening.beyond + at(kPastOpening) * weight};
        closing = {closing.level + at(kToEnd) * -weight, closing.beyond + at(kPastEnd) * -weight};
      }
    }
  }

  void total_own_offspring(Index v, int p) {
    const Cascades& d = *data_;
    const auto rows = d.timeline.rows(v);
    const bool gated = d.timeline.gate_all() && rows.size() > 1;
    // H at the start of each of the source's own rows, and from there at any knot.
    std::vector<Fading> at_row(gated ? rows.size() + 1 : 0);
    const auto at_knot = [&](Index row, Index j) {
      const Index stop = row + 1 < std::ssize(rows) ? rows[row + 1].segment : d.timeline.n_segments();
      const double length = j == stop ? 0 : d.timeline.knot(stop) - d.timeline.knot(j);
      return step_back(at_row[row + 1], rows[row].active, Fading::over(shapes_.decay[p] * length));
    };
    for (Index row = std::ssize(at_row) - 2; row >= 0; --row) at_row[row] = at_knot(row, rows[row].segment);
    Fading& total = own_offspring_[p * d.n_sources() + v];
    for (Index c = d.cell_offsets[v]; c < d.cell_offsets[v + 1]; ++c) {
      const Index j = d.cells[c].segment, row = &d.timeline.row_at(v, j) - rows.data();
      total = total + (gated ? offspring(cell(p, c), rows[row].active, at_knot(row, j + 1)) : cell(p, c).level);
    }
  }

  std::shared_ptr<const Cascades> data_;
  Shapes shapes_;
  Index stride_;
  std::unique_ptr<double[]> fade_, own_;
  bool slopes_;
  std::vector<CellSums> cells_;
  std::vector<Fading> own_offspring_;
};

}  // namespace cohawkes
