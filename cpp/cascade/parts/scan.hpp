// The excitation at one cascade's stops, and its slopes, with a time scale in each lane.
//
// R at a stop sums exp(-w age) over its own source's earlier events, and X over all earlier events
// times their senders. A stop reads x = receiver . X + own R + the links' R. Its rate is
// height * x, and lift * x offspring are still to come: those a closing source does not get.
#pragma once

#include "cascade/parts/stops.hpp"

namespace cohawkes {

// For a block of time scales; lanes beyond the last scale have no excitation.
struct KernelLanes {
  Vec decay, later, height;
  Vec lift;  // also the slope of the height in the decay

  KernelLanes(const Excitation& e, Index lane, double lag)
      : decay(e.lanes_at(e.at.decay() + lane)), later(1.0 - e.lanes_at(e.at.same_bin() + lane)) {
    lift = later * exp(lag * decay);
    height = lag > 0 ? later * lanes([&](int l) { return std::expm1(decay[l]); }) : decay;
  }
};

// The share of an event's offspring that falls in a window, and its slope in the decay.
inline std::pair<Vec, Vec> released(const KernelLanes& kernel, const Stop& stop, const Window& w,
                                    double lag) {
  const double before = std::max(w.start - stop.time - lag, 0.0), after = w.end - stop.time - lag;
  const Vec first = before > 0 ? exp(-kernel.decay * before) : splat(1),
            last = exp(-kernel.decay * after);
  return {first - last, after * last - before * first};
}

inline void add(double* to, Vec x) { store(to, load(to) + x); }

// Vectors of which only the first few lanes matter, stored without the others.
class PackedVectors {
 public:
  void open(Index size, Index used) {
    used_ = used, in_use_ = lanes([](int l) { return l; }) < double(used);
    if (const Index room = size * used + kLanes; std::ssize(values_) < room)
      values_ = Buffer<double>(room + room / 4);
  }

  Vec operator[](Index j) const { return in_use_ ? load(&values_[j * used_]) : Vec{}; }
  // Spoils the next few entries, so they must be set in order.
  Vec set(Index j, Vec x) { return store(&values_[j * used_], x), x; }
  void prefetch(Index j, Index count) const {
    for (Index at = j * used_; at < (j + count) * used_; at += 8)
      __builtin_prefetch(&values_[at], 0, 2);
  }
  void clear(Index size) { std::fill_n(values_.begin(), size * used_ + kLanes, 0.0); }
  void increase(Index j, Vec x) { add(&values_[j * used_], in_use_ ? x : Vec{}); }

 private:
  Buffer<double> values_;
  Index used_ = kLanes;
  Mask in_use_{};
};

class Scan {
 public:
  void open(Stops& stops, const Excitation& e, const Cascades& data, Index cascade) {
    e_ = &e, lag_ = data.lag, end_ = data.windows[cascade].end;
    begin_ = stops.offsets[cascade].stop;
    stops_ = stops.of(cascade, stops.stops, &Stops::Offsets::stop);
    links_ = stops.of(cascade, stops.links, &Stops::Offsets::link);
    closing_links_ = stops.of(cascade, stops.closing_links, &Stops::Offsets::closing_link);
    occurrences_ = stops.occurrences.data();
    stride_ = kSent + e.at.rank + 1;
    // A short cascade stays in the cache as it is, and whole vectors are quicker to read back.
    const Index used = stops_.size() > 2048 ? std::min<Index>(e.at.n_scales, kLanes) : kLanes;
    kept_.open((e.at.width / kLanes) * std::ssize(stops_) * stride_, used);
    by_stop_.open(std::ssize(stops_), used);
    running_.resize(2 * e.at.rank);
  }

  // Calls visit(stop, x) on each stop.
  template <class F>
  void forward(Index lane, const KernelLanes& kernel, F visit) {
    const Excitation& e = *e_;
    const Index rank = e.at.rank;
    Vec *sent = running_.data(), *arrived = sent + rank;
    std::fill_n(sent, 2 * rank, Vec{});
    const Link *link = links_.data(), *last = link + links_.size();
    for (Index s = 0; s < std::ssize(stops_); ++s) {
      const Stop& stop = stops_[s];
      const Index here = first_kept(lane, s);
      if (s > 0 && stop.time > stops_[s - 1].time) {
        const Vec kept =
            kept_.set(here + kFade, exp(-kernel.decay * (stop.time - stops_[s - 1].time)));
        for (Index r = 0; r < rank; ++r)
          sent[r] = (sent[r] + std::exchange(arrived[r], Vec{})) * kept;
      }
      Vec own{};
      if (stop.previous >= 0) {
        own = left(lane, stop.previous);
        own *= kept_.set(here + kOwnFade, fade(kernel, stop.previous, stop.time));
      }
      kept_.set(here + kOwn, own);
      Vec cross{};
      for (Index r = 0; r < rank; ++r) {
        cross +=
            e.lanes_at(e.at.receiver(stop.source, r) + lane) * kept_.set(here + kSent + r, sent[r]);
        arrived[r] += mass(stop) * e.lanes_at(e.at.sender(stop.source, r) + lane);
      }
      for (; link != last && link->to == begin_ + s; ++link) {
        cross += e.lanes_at(e.at.pair(link->pair) + lane) * left(lane, link->from) *
                 fade(kernel, link->from, stop.time);
      }
      const Vec read = gate(stop) * cross + e.lanes_at(e.at.own(stop.source) + lane) * own;
      visit(stop, kept_.set(here + kSent + rank, read));
    }
  }

  // After forward, adds the slopes that follow from the occurrences', and returns the offspring
  // that closed sources are spared. With kSquares it adds the information in place of the slopes:
  // at the decay's place, that of the log of the whole time scale.
  template <bool kSquares>
  double backward(Index lane, const KernelLanes& kernel, double weight, double* slopes,
                  double* by_fertility) {
    const Excitation& e = *e_;
    const Index rank = e.at.rank, size = std::ssize(stops_);
    const auto power = [](auto x) { return kSquares ? x * x : x; };
    slopes += lane;
    Vec *later = running_.data(), *arrived = later + rank;
    PackedVectors& by_own = by_stop_;
    std::fill_n(later, 2 * rank, Vec{});
    by_own.clear(size);
    Vec by_decay{}, by_height{}, pending{};
    const Link *first = links_.data(), *link = first + links_.size();
    for (Index s = size - 1; s >= 0; --s) {
      const Stop& stop = stops_[s];
      // Links jump back over some hundred stops, which the processor does not foresee.
      if (const Index soon = s - 1024; soon >= 0) {
        __builtin_prefetch(&stops_[soon], 0, 2), by_own.prefetch(soon, 1);
        kept_.prefetch(first_kept(lane, soon), stride_);
      }
      const Index here = first_kept(lane, s);
      const Vec own = kept_[here + kOwn], total = kept_[here + kSent + rank];
      double pull = 0;
      if (stop.occurrence >= 0) {
        pull = weight * power(occurrences_[stop.occurrence].by_excited);
        if constexpr (kSquares) pull /= stop.count;
      }
      Vec by_read = pull * power(kernel.height);
      if constexpr (!kSquares) by_read += weight * stop.closing * kernel.lift;
      by_height += pull * power(total), pending += stop.closing * total;
      const Vec by_cross = by_read * gate(stop);
      add(slopes + e.at.own(stop.source), by_read * power(own));
      for (; link != first && link[-1].to == begin_ + s; --link) {
        const auto [from, to, pair] = link[-1];
        const Vec faded = fade(kernel, from, stop.time), read = left(lane, from) * faded;
        add(slopes + e.at.pair(pair), by_cross * power(read));
        const Vec by_left = by_cross * e.lanes_at(e.at.pair(pair) + lane);
        by_own.increase(from - begin_, by_left * faded);
        by_decay -= by_left * read * (stop.time - stops_[from - begin_].time);
      }
      if (stop.previous >= 0) {
        const Vec by_here = by_own[s] + by_read * e.lanes_at(e.at.own(stop.source) + lane);
        by_own.increase(stop.previous - begin_, by_here * kept_[here + kOwnFade]);
        by_decay -= by_here * own * (stop.time - stops_[stop.previous - begin_].time);
      }
      if (!kSquares && !e.fertility.empty()) {
        Vec by_mass = by_own[s];
        for (Index r = 0; r < rank; ++r)
          by_mass += later[r] * e.lanes_at(e.at.sender(stop.source, r) + lane);
        by_fertility[stop.age_step] += stop.count * sum(by_mass);
      }
      const double gap = s > 0 ? stop.time - stops_[s - 1].time : 0;
      for (Index r = 0; r < rank; ++r) {
        add(slopes + e.at.receiver(stop.source, r), by_cross * power(kept_[here + kSent + r]));
        add(slopes + e.at.sender(stop.source, r), power(mass(stop)) * later[r]);
        arrived[r] += by_cross * power(e.lanes_at(e.at.receiver(stop.source, r) + lane));
        if (!(gap > 0)) continue;
        const Vec by_sent = later[r] + std::exchange(arrived[r], Vec{});
        by_decay -= by_sent * kept_[here + kSent + r] * gap;
        later[r] = by_sent * power(kept_[here + kFade]);
      }
    }
    if constexpr (kSquares) {
      add(slopes + e.at.decay(), by_height * kernel.height * kernel.height);
      return 0;
    }
    const Vec spared = kernel.lift * pending;
    add(slopes + e.at.decay(), by_decay + by_height * kernel.lift + weight * lag_ * spared);
    add(slopes + e.at.same_bin(), -(by_height * kernel.height + weight * spared) / kernel.later);
    return sum(spared) +
           (closing_links_.empty() ? 0 : spare_later(lane, kernel, weight, slopes, by_fertility));
  }

 private:
  // What forward keeps of each stop: these, X for each rank, and last x.
  enum Kept { kFade, kOwnFade, kOwn, kSent };

  Index first_kept(Index lane, Index s) const {
    return (lane / kLanes * std::ssize(stops_) + s) * stride_;
  }
  // A stop's events as parents.
  double mass(const Stop& stop) const { return stop.count * e_->fertility_at(stop.age_step); }
  double gate(const Stop& stop) const {
    return stop.occurrence < 0 || stop.closing != 0 ? 1 : occurrences_[stop.occurrence].gate;
  }
  // R just after a stop, which is numbered among all cascades' stops.
  Vec left(Index lane, Index s) {
    return kept_[first_kept(lane, s - begin_) + kOwn] + mass(stops_[s - begin_]);
  }
  Vec fade(const KernelLanes& kernel, Index s, double time) const {
    return exp(-kernel.decay * (time - stops_[s - begin_].time));
  }

  // A closed source is also spared all offspring of the events that follow, but none of those
  // that would come after the window's end.
  double spare_later(Index lane, const KernelLanes& kernel, double weight, double* slopes,
                     double* by_fertility) {
    const Excitation& e = *e_;
    const Index size = std::ssize(stops_);
    PackedVectors& beyond = by_stop_;
    for (Index s = 0; s < size; ++s)
      beyond.set(s, stops_[s].count > 0 ? kernel.lift * fade(kernel, begin_ + s, end_) : Vec{});
    Vec spared{}, unborn{}, unborn_moment{};
    const auto leave_out = [&](Index s, Vec offspring) {
      unborn += offspring * beyond[s];
      unborn_moment += offspring * beyond[s] * (end_ - lag_ - stops_[s].time);
    };
    for (const auto [from, to, pair] : closing_links_) {
      const Stop &parent = stops_[from - begin_], &target = stops_[to - begin_];
      const Index place = pair < 0 ? e.at.own(target.source) : e.at.pair(pair);
      const double follows = parent.time >= target.time;
      const Vec each = target.closing * e.lanes_at(place + lane), offspring = mass(parent) * each;
      const Vec share = weight * (follows - beyond[from - begin_]);
      if (!e.fertility.empty()) by_fertility[parent.age_step] += sum(each * share);
      spared += offspring * follows;
      leave_out(from - begin_, offspring);
      add(slopes + place, mass(parent) * target.closing * share);
    }
    for (Index r = 0; r < e.at.rank; ++r) {
      const auto sent = [&](Index s) {
        return mass(stops_[s]) * e.lanes_at(e.at.sender(stops_[s].source, r) + lane);
      };
      const auto shut = [&](Index s) {
        return stops_[s].closing * e.lanes_at(e.at.receiver(stops_[s].source, r) + lane);
      };
      Vec all_closed{}, to_come{}, closed{};
      for (Index s = 0; s < size; ++s)
        all_closed += shut(s), to_come += sent(s) * (1.0 - beyond[s]);
      for (Index first = 0, past = 0; first < size; first = past) {
        for (; past < size && stops_[past].time == stops_[first].time; ++past) {
          closed += shut(past);
          add(slopes + e.at.receiver(stops_[past].source, r),
              weight * stops_[past].closing * to_come);
        }
        for (Index s = first; s < past; ++s) {
          spared += sent(s) * closed, to_come -= sent(s);
          leave_out(s, sent(s) * all_closed);
          const Vec by_sent = weight * (closed - all_closed * beyond[s]);
          const Index place = e.at.sender(stops_[s].source, r);
          add(slopes + place, mass(stops_[s]) * by_sent);
          if (!e.fertility.empty())
            by_fertility[stops_[s].age_step] +=
                stops_[s].count * sum(by_sent * e.lanes_at(place + lane));
        }
      }
    }
    add(slopes + e.at.decay(), weight * unborn_moment);
    add(slopes + e.at.same_bin(), weight * unborn / kernel.later);
    return sum(spared - unborn);
  }

  const Excitation* e_ = nullptr;
  double lag_ = 0, end_ = 0;
  Index begin_ = 0, stride_ = 0;
  std::span<const Stop> stops_;
  std::span<const Link> links_, closing_links_;
  const Occurrence* occurrences_ = nullptr;
  PackedVectors kept_, by_stop_;
  Buffer<Vec> running_;
};

}  // namespace cohawkes
