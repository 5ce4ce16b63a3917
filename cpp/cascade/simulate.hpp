// Exact simulation by generations. Events are proposed as if every source were active and at its
// largest size, and then thinned. In discrete time each falls back to the start of its bin.
#pragma once

#include "cascade/walker.hpp"
#include "core/paths.hpp"
#include "core/random.hpp"

namespace cohawkes {

struct Birth {
  double wait;
  Source source;

  bool operator<(const Birth& b) const {
    return wait < b.wait || (wait == b.wait && source < b.source);
  }
};

// Rows of weights to draw from.
class Choices {
 public:
  template <class F>
  Choices(Index n_rows, Index width, F weight) : width_(width), cumulative_(n_rows * width) {
    for (Index row = 0; row < n_rows; ++row) {
      double total = 0;
      for (Index j = 0; j < width; ++j) cumulative_[row * width + j] = total += weight(row, j);
    }
  }

  double total(Index row) const { return width_ ? cumulative_[(row + 1) * width_ - 1] : 0; }

  // The entry that holds x, for x in [0, total). Bisects without branches.
  Index find(Index row, double x) const {
    const double *first = &cumulative_[row * width_], *at = first;
    for (Index n = width_; n > 1; n -= n / 2) at += at[n / 2 - 1] <= x ? n / 2 : 0;
    return at - first;
  }

 private:
  Index width_;
  std::vector<double> cumulative_;
};

class CascadeSimulator {
 public:
  // Paths may cover any times between `earliest` and `latest`.
  CascadeSimulator(const CascadeModel& model, double earliest, double latest, Index max_events)
      : data_(model.data),
        f_(model.factors),
        shapes_(model.shapes),
        max_events_(max_events),
        largest_(largest_sizes(data_.timeline, earliest, latest)),
        immigrants_(1, data_.n_sources(),
                    [&](Index, Index v) { return f_.baseline[v] * largest_[v]; }),
        scales_(1, shapes_.size(), [&](Index, Index p) { return shapes_.share[p]; }),
        receivers_(f_.receiver ? f_.rank : 0, data_.n_sources(),
                   [&](Index r, Index v) { return f_.receiver[v * f_.rank + r]; }),
        channels_(data_.n_sources(), f_.rank + 1, [&](Index u, Index r) {
          if (r == f_.rank) return std::max(f_.own[u], 0.0);
          return f_.sender[u * f_.rank + r] * (f_.receiver ? receivers_.total(r) : 1);
        }) {}

  // The offspring that a window's events still have to come, by event and scale.
  Choices legacy(const Window& w) const {
    const int n = shapes_.size();
    return Choices(1, (w.stop - w.begin) * n, [&](Index, Index j) {
      const Index event = w.begin + j / n;
      const double age = w.end - data_.time[event] - data_.lag;
      return channels_.total(data_.source[event]) * shapes_.share[j % n] *
             std::exp(-shapes_.decay[j % n] * age);
    });
  }

  // Unsorted events within `horizon` of the window's end.
  std::span<const Birth> draw(Random& random, const Window& w, const Choices& legacy_of_window,
                              double horizon, Buffer<Birth>& buffer) const {
    Births<Birth> births(buffer, max_events_);
    const Timeline& timeline = data_.timeline;
    const auto settle = [&](double wait) { return data_.lag > 0 ? std::floor(wait) : wait; };
    const auto row = [&](Index v, double wait) -> const Timeline::Row& {
      return timeline.row_at(v, timeline.segment_at(w.end + wait));
    };
    const bool gated = timeline.n_segments() > 1;
    const auto give_birth = [&](Source u, double from, Index p) {
      const double wait = settle(from + random.exponential() / shapes_.decay[p]);
      const Index r = channels_.find(u, random.uniform() * channels_.total(u));
      Index v = r == f_.rank ? u : r;
      if (r < f_.rank && f_.receiver)
        v = receivers_.find(r, random.uniform() * receivers_.total(r));
      bool keep = wait < horizon;
      if (gated && keep && (r < f_.rank || timeline.gate_all())) keep = row(v, wait).active;
      if (v == u && f_.own[u] < 0) {
        keep &= random.uniform() * f_.received(u, f_.sender + u * f_.rank) >= -f_.own[u];
      }
      births.add({wait, Source(v)}, keep);
    };

    const double spacing = 1 / immigrants_.total(0);
    for (double t = random.exponential() * spacing; t < horizon;
         t += random.exponential() * spacing) {
      const Index v = immigrants_.find(0, random.uniform() * immigrants_.total(0));
      births.add({settle(t), Source(v)},
                 !gated || random.uniform() * largest_[v] < row(v, settle(t)).size);
    }
    for (double x = random.exponential(); x < legacy_of_window.total(0);
         x += random.exponential()) {
      const Index j = legacy_of_window.find(0, x);
      give_birth(data_.source[w.begin + j / shapes_.size()], 0, j % shapes_.size());
    }
    double x = random.exponential();
    for (Index parent = 0; parent < births.size(); ++parent) {
      const Birth born = births[parent];
      const double mass = channels_.total(born.source) * scales_.total(0);
      for (; x < mass; x += random.exponential()) {
        const Index p =
            shapes_.size() > 1 ? scales_.find(0, random.uniform() * scales_.total(0)) : 0;
        give_birth(born.source, born.wait + data_.lag, p);
      }
      x -= mass;
    }
    return births.all();
  }

 private:
  static std::vector<double> largest_sizes(const Timeline& timeline, double earliest,
                                           double latest) {
    std::vector<double> largest(timeline.n_sources());
    timeline.for_each_row([&](Index v, const Timeline::Row& row, Index stop) {
      if (timeline.knot(stop) > earliest && timeline.knot(row.segment) <= latest) {
        largest[v] = std::max(largest[v], row.size);
      }
    });
    return largest;
  }

  const Cascades& data_;
  const Factors f_;
  const Shapes& shapes_;
  Index max_events_;
  std::vector<double> largest_;
  Choices immigrants_, scales_, receivers_, channels_;
};

}  // namespace cohawkes
