// Exact simulation by generations. Events are proposed as if every source were active and at its
// largest size, and then thinned. In discrete time each falls back to the start of its bin.
#pragma once

#include "cascade/predict/state.hpp"
#include "core/paths.hpp"

namespace cohawkes {

struct Birth {
  double wait;
  Source source;

  bool operator<(const Birth& b) const {
    return wait < b.wait || (wait == b.wait && source < b.source);
  }
};

// Rows of items to draw from by weight.
template <class Item>
class Choices {
 public:
  void add(Item item, double weight) {
    if (!(weight > 0)) return;
    items_.push_back(item);
    cumulative_.push_back(running_ += weight);
  }

  void end_row() {
    const Index first = offsets_.back(), count = std::ssize(items_) - first;
    const double total = std::exchange(running_, 0), scale = double(kSlots * count) / total;
    offsets_.push_back(first + count);
    totals_.push_back(total);
    scales_.push_back(scale < kInfinity ? scale : 0);
    guide_.resize(kSlots * items_.size());
    if (count == 0) return;
    cumulative_.back() = kInfinity;
    std::int32_t* guide = &guide_[kSlots * first];
    for (Index j = 0; j + 1 < count; ++j) {
      const Index next = slot(cumulative_[first + j], std::ssize(totals_) - 1) + 1;
      if (next < kSlots * count) ++guide[next];
    }
    std::partial_sum(guide, guide + kSlots * count, guide);
  }

  double total(Index row = 0) const { return totals_[row]; }

  // The item that holds x, for x in [0, total).
  Item find(double x, Index row = 0) const {
    Index at = offsets_[row] + guide_[kSlots * offsets_[row] + slot(x, row)];
    at += cumulative_[at] <= x;  // spares most draws a mispredicted branch
    while (cumulative_[at] <= x) ++at;
    return items_[at];
  }

  Item draw(Random& random, Index row = 0) const {
    return find(random.uniform() * total(row), row);
  }

 private:
  // Each row's total is cut into equal slots, this many for each item.
  static constexpr Index kSlots = 2;

  Index slot(double x, Index row) const {
    return Index(
        std::min(double(kSlots * (offsets_[row + 1] - offsets_[row]) - 1), x * scales_[row]));
  }

  std::vector<Item> items_;
  std::vector<std::int32_t> guide_;  // by slot: how many of the row's items end before it
  std::vector<double> cumulative_, totals_, scales_;
  std::vector<Index> offsets_{0};
  double running_ = 0;
};

class CascadeSimulator {
 public:
  // Where a child goes: to a source, or by a column of the factors to any receiver.
  struct Route {
    enum Kind : std::int16_t { kPair, kOwn, kFactor };
    Source to;
    std::int16_t scale;
    Kind kind;
  };

  // Room for one task's paths.
  struct Scratch {
    Buffer<Birth> births;
    std::vector<Birth> queue, adopted;
    std::vector<char> taken;
  };

  // Paths may cover any times between `earliest` and `latest`, and none is longer than `horizon`.
  CascadeSimulator(const CascadeIntensity& model, double earliest, double latest, double horizon,
                   Index max_events)
      : m_(model),
        e_(model.excitation),
        timeline_(model.data.timeline),
        max_events_(max_events),
        largest_(timeline_.n_sources()) {
    timeline_.for_each_row([&](Index v, const Timeline::Row& row, Index stop) {
      if (timeline_.knot(stop) > earliest && timeline_.knot(row.segment) <= latest)
        largest_[v] = std::max(largest_[v], row.size);
    });
    for (Source v = 0; v < e_.at.n_sources; ++v) immigrants_.add(v, m_.baseline[v] * largest_[v]);
    immigrants_.end_row();
    for (int p = 0; p < m_.n_scales(); ++p) {
      // A slow kernel's children are drawn within the horizon only, so that none is wasted.
      const double inside = -std::expm1(-e_.decay(p) * horizon);
      inside_.push_back(inside < 0.5 ? inside : 1);
      for (Index r = 0; r < e_.at.rank; ++r, receivers_.end_row()) {
        for (Source v = 0; v < e_.at.n_sources; ++v)
          receivers_.add(v, e_[e_.at.receiver(v, r) + p]);
      }
    }
    for (Source u = 0; u < e_.at.n_sources; ++u, children_.end_row()) {
      for (int p = 0; p < m_.n_scales(); ++p) {
        for (Source r = 0; r < e_.at.rank; ++r)
          add(children_, r, p, Route::kFactor, e_[e_.at.sender(u, r) + p]);
        add(children_, u, p, Route::kOwn, e_[e_.at.own(u) + p]);
        for (const Index j : e_.pairs->sent_by(u))
          add(children_, e_.pairs->to[j], p, Route::kPair, e_[e_.at.pair(j) + p]);
      }
    }
  }

  // The offspring that the past still has to come.
  Choices<Route> legacy(const CascadeState& state) const {
    Choices<Route> routes;
    for (int p = 0; p < m_.n_scales(); ++p) {
      const auto& pending = state.pending(p);
      for (Source r = 0; r < e_.at.rank; ++r) add(routes, r, p, Route::kFactor, pending.sent[r]);
      for (const Source v : pending.by_sender.used())
        add(routes, v, p, Route::kOwn, e_[e_.at.own(v) + p] * pending.by_sender[v]);
      for (const Source v : pending.by_target.used())
        add(routes, v, p, Route::kPair, pending.by_target[v]);
    }
    routes.end_row();
    return routes;
  }

  // Unsorted events within `horizon` of the state's time.
  std::span<const Birth> draw(Random& random, const CascadeState& state,
                              const Choices<Route>& legacy_of_state, double horizon,
                              Scratch& scratch) const {
    Path path{random, state, horizon, state.origin(), Births<Birth>(scratch.births, max_events_)};
    add_immigrants(path);
    for (double x = random.exponential(); x < legacy_of_state.total(); x += random.exponential())
      add_child(path, legacy_of_state.find(x), -1, 0);
    double x = random.exponential();
    const auto breed = [&](Birth born) {
      const double mass =
          children_.total(born.source) * m_.fertility(path.origin, state.now() + born.wait);
      for (; x < mass; x += random.exponential()) {
        // Offspring in the parent's own bin are those of a parent anywhere in it.
        const double place = !m_.binned_future ? 0 : m_.same_bin ? random.uniform() : 1;
        add_child(path, children_.draw(random, born.source), born.source, born.wait + place);
      }
      x -= mass;
    };
    if (m_.once) return adopt_in_order(path, scratch, breed);
    for (Index parent = 0; parent < path.births.size(); ++parent) breed(path.births[parent]);
    return path.births.all();
  }

 private:
  struct Path {
    Random& random;
    const CascadeState& state;
    double horizon, origin;
    Births<Birth> births;
  };

  void add(Choices<Route>& routes, Source to, int p, Route::Kind kind, double mass) const {
    if (kind == Route::kFactor) mass *= receivers_.total(p * e_.at.rank + to);
    routes.add({to, std::int16_t(p), kind}, mass * inside_[p]);
  }

  bool gated() const { return timeline_.n_segments() > 1; }
  double settle(double wait) const { return m_.binned_future ? std::floor(wait) : wait; }
  const Timeline::Row& row(const Path& path, Index v, double wait) const {
    return timeline_.row_at(v, timeline_.segment_at(path.state.now() + wait));
  }

  void add_immigrants(Path& path) const {
    Random& random = path.random;
    const double now = path.state.now();
    const double popularity = m_.popular() ? path.state.popularity().draw(random) : 1;
    const double spacing = 1 / (popularity * immigrants_.total());
    double& origin = path.origin;
    for (double t = 0; spacing < kInfinity;) {
      t += m_.profile.length_for(origin, now + t, random.exponential() * spacing);
      if (!(t < path.horizon)) break;
      const Source v = immigrants_.draw(random);
      const bool keep = !gated() || random.uniform() * largest_[v] < row(path, v, settle(t)).size;
      path.births.add({settle(t), v}, keep);
      if (keep && origin == kInfinity) origin = now + (m_.data.lag > 0 ? std::floor(t) + 1 : t);
    }
  }

  // The parent is -1 for the past as a whole.
  [[gnu::always_inline]] void add_child(Path& path, Route route, Source parent, double from) const {
    Random& random = path.random;
    const int p = route.scale;
    const double delay =
        inside_[p] < 1 ? -std::log1p(-random.uniform() * inside_[p]) : random.exponential();
    const double wait = settle(from + delay / e_.decay(p));
    Source v = route.to;
    bool keep = wait < path.horizon;
    if (route.kind == Route::kFactor) {
      v = receivers_.draw(random, p * e_.at.rank + route.to);
      // A diagonal below the factors' product takes back some of their children.
      if (const double own = e_[e_.at.own(v) + p]; own < 0 && v == parent) {
        keep &= random.uniform() * e_.product(v, v, p) >= -own;
      } else if (own < 0 && parent < 0) {
        const auto& pending = path.state.pending(p);
        double received = 0;
        for (Index r = 0; r < e_.at.rank; ++r)
          received += pending.sent[r] * e_[e_.at.receiver(v, r) + p];
        keep &= random.uniform() * received >= -own * pending.by_sender[v];
      }
    }
    if (gated() && keep && (route.kind != Route::kOwn || m_.own_is_gated()))
      keep = row(path, v, wait).active;
    path.births.add({wait, v}, keep);
  }

  // Births are then only offers. A source takes its earliest, and only that one has offspring.
  template <class Breed>
  std::span<const Birth> adopt_in_order(Path& path, Scratch& scratch, Breed breed) const {
    const auto later = [](const Birth& a, const Birth& b) { return b < a; };
    scratch.taken.resize(timeline_.n_sources());
    for (const Birth& birth : scratch.adopted) scratch.taken[birth.source] = false;
    scratch.adopted.clear();
    std::vector<Birth>& queue = scratch.queue;
    for (Index offered = 0; offered < path.births.size() || !queue.empty();) {
      for (; offered < path.births.size(); ++offered) {
        queue.push_back(path.births[offered]);
        std::push_heap(queue.begin(), queue.end(), later);
      }
      std::pop_heap(queue.begin(), queue.end(), later);
      const Birth offer = queue.back();
      queue.pop_back();
      if (path.state.has_adopted(offer.source) || std::exchange(scratch.taken[offer.source], true))
        continue;
      scratch.adopted.push_back(offer);
      breed(offer);
    }
    return scratch.adopted;
  }

  const CascadeIntensity& m_;
  const Excitation& e_;
  const Timeline& timeline_;
  Index max_events_;
  std::vector<double> largest_, inside_;
  Choices<Source> immigrants_, receivers_;
  Choices<Route> children_;
};

}  // namespace cohawkes
