// R_u for every source u, at chosen events. The stream is cut into epochs, within which
// exp(-w (t - t_n)) = growth_n / growth(t); so a pass needs one addition for each event, and no
// exponentials. An epoch is so long that all but the last two can be forgotten.
#pragma once

#include "cascade/cascades.hpp"

namespace cohawkes {

class SourceRecursion {
 public:
  // R just before an event is wanted in `row`, which is padded to whole vectors.
  struct Request {
    Cascades::Id event = 0, instant = 0;  // the second is the first event at its time
    Vec* row = nullptr;
  };

  struct Cursor {
    std::vector<Vec> sums;  // by source
    Index epoch = -1, absorbed = 0;
  };

  SourceRecursion(const Cascades& data, double decay)
      : data_(data),
        decay_(decay),
        width_(n_chunks(data.n_sources(), kLanes)),
        growth_(data.n_events() + kLanes) {
    for (Index n = 0; n < data.n_events();) {
      epochs_.push_back(Cascades::Id(n));
      const double opening = data.time[n];
      do {
        growth_[n] = decay * (data.time[n] - opening);
      } while (data.gap[++n] < kInfinity && decay * (data.time[n] - opening) <= 100);
    }
    epochs_.push_back(Cascades::Id(data.n_events()));
    std::fill(growth_.end() - kLanes, growth_.end(), 0.0);
    for (Index n = 0; n < data.n_events(); n += kLanes) store(&growth_[n], exp(load(&growth_[n])));
  }

  // Knowing an earlier request bounds the search among tied events.
  Request request(Index n, Vec* row, const Request& earlier) const {
    Index instant = n;
    while (instant > earlier.event && data_.gap[instant] == 0) --instant;
    return {Cascades::Id(n), instant > earlier.event ? Cascades::Id(instant) : earlier.instant,
            row};
  }

  // Sets each row to `height` times R, or adds that to it. The events must come in order.
  template <bool kAdd>
  void answer(Cursor& at, std::span<const Request> requests, double height) const {
    switch (width_) {
      case 1:
        return answer<kAdd, 1>(at, requests, height);
      case 2:
        return answer<kAdd, 2>(at, requests, height);
      case 3:
        return answer<kAdd, 3>(at, requests, height);
      default:
        return answer<kAdd, 0>(at, requests, height);
    }
  }

  // out is (events, sources).
  void fill(double* out) const {
    Cursor cursor;
    std::vector<Vec> row(width_);
    Request last;
    for (Index n = 0; n < data_.n_events(); ++n) {
      last = request(n, row.data(), last);
      answer<false>(cursor, {&last, 1}, 1);
      std::memcpy(out + n * data_.n_sources(), row.data(), data_.n_sources() * sizeof(double));
    }
  }

 private:
  // Up to kHeld vectors of sums stay in registers: in memory, reading a vector would wait for the
  // stores to its single entries.
  template <bool kAdd, int kHeld>
  void answer(Cursor& at, std::span<const Request> requests, double height) const {
    const Source* source = data_.source.data();
    const double* growth = growth_.data();
    const Index width = kHeld ? kHeld : width_;
    for (auto next = requests.begin(); next != requests.end();) {
      enter_epoch(at, next->event);
      Vec held[kHeld + 1];
      std::copy_n(at.sums.begin(), kHeld, held);
      const Vec* sums = kHeld ? held : at.sums.data();
      Index j = at.absorbed;
      for (const Index stop = epochs_[at.epoch + 1]; next != requests.end() && next->event < stop;
           ++next) {
        const auto [event, instant, row] = *next;
        const double scale = height / growth[event];
        for (; j < instant; ++j) {
          for (int k = 0; k < kHeld; ++k) {
            const Mask own = lanes([&](int l) { return k * kLanes + l; }) == double(source[j]);
            held[k] = own ? held[k] + growth[j] : held[k];
          }
          if (!kHeld) reinterpret_cast<double*>(at.sums.data())[source[j]] += growth[j];
        }
        for (Index k = 0; k < width; ++k)
          row[k] = kAdd ? row[k] + scale * sums[k] : scale * sums[k];
      }
      std::copy_n(held, kHeld, at.sums.begin());
      at.absorbed = j;
    }
  }

  void enter_epoch(Cursor& at, Index n) const {
    Index epoch = std::max<Index>(at.epoch, 0);
    while (epochs_[epoch + 1] <= n) ++epoch;
    if (epoch == at.epoch) return;
    const Index first = epochs_[epoch], before = data_.gap[first] == kInfinity ? epoch : epoch - 1;
    if (before != at.epoch) at.sums.assign(width_, Vec{}), at.absorbed = epochs_[before];
    double* sums = reinterpret_cast<double*>(at.sums.data());
    for (Index j = at.absorbed; j < first; ++j) sums[data_.source[j]] += growth_[j];
    const double fade = std::exp(-decay_ * (data_.time[first] - data_.time[epochs_[before]]));
    for (Vec& sum : at.sums) sum = sum * fade > 1e-100 ? sum * fade : Vec{};
    at.epoch = epoch, at.absorbed = first;
  }

  const Cascades& data_;
  double decay_;
  Index width_;
  Buffer<double> growth_;
  std::vector<Cascades::Id> epochs_;  // their first events, and then the number of events
};

}  // namespace cohawkes
