// A cascade model with known parameters, laid on the timeline of some cascades.
#pragma once

#include <optional>

#include "cascade/occurrences.hpp"
#include "cascade/profile.hpp"

namespace cohawkes {

struct CascadeIntensity {
  const Cascades& data;
  const Excitation& excitation;
  std::span<const double> baseline;
  Profile profile;
  bool once;
  // Whether the future comes in bins. It does not if the past's bins are only its rounding.
  bool binned_future;
  // Each cascade's prior popularity; without shapes it is 1.
  std::span<const double> shapes;
  double rate;
  std::span<const double> memory;  // empty, or a summary for each cascade

  // Sums over sources that all cascades share.
  std::optional<SameBin> same_bin = {};
  std::vector<std::vector<double>> receivers = {};  // by scale: (segments, rank)
  std::vector<double> background = {};              // by segment

  void prepare() {
    if (excitation.reaches_own_bin()) same_bin.emplace(excitation, own_is_gated());
    for (int p = 0; p < n_scales(); ++p)
      receivers.push_back(excitation.active_receivers(data.timeline, p));
    background = data.timeline.sum_by_segment(
        1, [&](Index v, const Timeline::Row& row, double sign, double* sum) {
          *sum += sign * baseline[v] * row.size;
        });
  }

  int n_scales() const { return excitation.at.n_scales; }
  bool popular() const { return !shapes.empty(); }
  bool own_is_gated() const { return once || data.timeline.gate_all(); }
  // The factor of the offspring of an event at this time.
  double fertility(double origin, double time) const {
    if (excitation.fertility.empty()) return 1;
    return excitation.fertility[profile.steps().event_step(origin, time, data.lag)];
  }
  // A summary is the age (or -1), the popularity's shape and rate, by scale and source the events
  // whose offspring are still to come, and under `once` the sources that have adopted.
  Index summary_width() const { return 3 + (n_scales() + once) * data.n_sources(); }
};

// A vector by source that fades as a whole, at a cost that follows the entries in use.
class FadingVector {
 public:
  explicit FadingVector(Index size) : values_(size) {}

  double operator[](Index v) const { return values_[v] * scale_; }
  const std::vector<Source>& used() const { return used_; }

  void add(Source v, double amount) {
    if (!(amount > 0)) return;
    if (values_[v] == 0) used_.push_back(v);
    values_[v] += amount / scale_;
  }

  void fade(double factor) {
    if ((scale_ *= factor) > 1e-100) return;
    for (const Source v : used_)
      values_[v] = values_[v] * scale_ > 1e-200 ? values_[v] * scale_ : 0;
    std::erase_if(used_, [&](Source v) { return values_[v] == 0; });
    scale_ = 1;
  }

 private:
  std::vector<double> values_;
  std::vector<Source> used_;
  double scale_ = 1;
};

}  // namespace cohawkes
