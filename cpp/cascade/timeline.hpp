// The sources' sizes g and gates f: step functions on one shared set of segments.
#pragma once

#include "core/sequences.hpp"

namespace cohawkes {

using Source = std::int32_t;

// Source v has rows [offsets[v], offsets[v + 1]), in order of time. Without offsets every source
// is always active, with size 1; with them, a source is inactive before its first row.
struct ExposureRows {
  std::span<const Index> offsets;
  std::span<const double> time, size, active;
};

class Timeline {
 public:
  struct Row {
    Index segment;  // holds from here until the source's next row
    double size;    // the factor of the baseline
    bool active;
  };

  Timeline(Index n_sources, const ExposureRows& given, bool gate_all)
      : gate_all_(gate_all), knots_(given.time.begin(), given.time.end()) {
    knots_.insert(knots_.end(), {-kInfinity, kInfinity});
    std::sort(knots_.begin(), knots_.end());
    knots_.erase(std::unique(knots_.begin(), knots_.end()), knots_.end());
    const bool plain = given.offsets.empty();
    for (Index v = 0; v < n_sources; ++v) {
      offsets_.push_back(std::ssize(rows_));
      rows_.push_back({0, plain ? 1.0 : 0.0, plain});
      for (Index r = plain ? 0 : given.offsets[v]; !plain && r < given.offsets[v + 1]; ++r) {
        const bool active = given.active[r] != 0;
        const Row row{segment_at(given.time[r]), active || !gate_all ? given.size[r] : 0, active};
        if (rows_.back().segment == row.segment) rows_.pop_back();
        rows_.push_back(row);
      }
    }
    offsets_.push_back(std::ssize(rows_));
  }

  // Whether the gate also silences a source's excitation of itself.
  bool gate_all() const { return gate_all_; }
  Index n_sources() const { return std::ssize(offsets_) - 1; }
  Index n_segments() const { return std::ssize(knots_) - 1; }
  // Segment j is [knot(j), knot(j + 1)); the first and last knots are infinite.
  double knot(Index j) const { return knots_[j]; }

  Index segment_at(double time) const {
    return std::upper_bound(knots_.begin() + 1, knots_.end() - 1, time) - knots_.begin() - 1;
  }

  const Row& row_at(Index v, Index segment) const {
    return *(std::upper_bound(&rows_[offsets_[v]] + 1, rows_.data() + offsets_[v + 1], segment,
                              [](Index j, const Row& row) { return j < row.segment; }) -
             1);
  }

  std::span<const Row> rows(Index v) const {
    return {&rows_[offsets_[v]], rows_.data() + offsets_[v + 1]};
  }

  // Calls visit(v, row, stop) on every row; it holds for segments [row.segment, stop).
  template <class F>
  void for_each_row(F visit) const {
    for (Index v = 0; v < n_sources(); ++v) {
      for (Index r = offsets_[v]; r < offsets_[v + 1]; ++r) {
        visit(v, rows_[r], r + 1 < offsets_[v + 1] ? rows_[r + 1].segment : n_segments());
      }
    }
  }

  // A table (segments, width) of sums over sources, from add(v, row, sign, sums): one cumulative
  // sum of the changes, whatever the number of segments that a row spans.
  template <class F>
  std::vector<double> sum_by_segment(Index width, F add) const {
    std::vector<double> table(n_segments() * width);
    for_each_row([&](Index v, const Row& row, Index stop) {
      add(v, row, 1.0, table.data() + row.segment * width);
      if (stop < n_segments()) add(v, row, -1.0, table.data() + stop * width);
    });
    for (Index j = width; j < std::ssize(table); ++j) table[j] += table[j - width];
    for (double& entry : table) entry = std::max(entry, 0.0);
    return table;
  }

 private:
  bool gate_all_;
  std::vector<double> knots_;
  std::vector<Index> offsets_;
  std::vector<Row> rows_;
};

}  // namespace cohawkes
