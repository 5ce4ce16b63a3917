// What a model says of the events that happened: their scores and their residuals.
#pragma once

#include <array>

#include "cascade/predict/state.hpp"

namespace cohawkes {

// Calls run(state, cascade) on every cascade.
template <class F>
void for_each_cascade(const CascadeIntensity& model, F run) {
  const Index size = std::ssize(model.data.windows);
  // A state holds vectors by source, so a task must not be short beside those.
  const Index least = size * model.data.n_sources() / (8 * (model.data.n_events() + size) + 1);
  parallel_ranges(size, std::max({Index{1}, size / 256, least}), [&](Index from, Index to) {
    CascadeState state(model);
    for (Index i = from; i < to; ++i, poll_interrupt()) run(state, i);
  });
}

// Calls visit(quiet before, events) on each instant from `since` on, and returns the last quiet.
template <class F>
CascadeState::Quiet walk(CascadeState& state, Index cascade, double since, double end, F visit) {
  state.open(cascade);
  state.follow(since);
  state.advance(std::min(since, end));
  while (state.next_time() < kInfinity) {
    const auto quiet = state.advance(state.next_time());
    visit(quiet, state.observe());
  }
  return state.advance(end);
}

// By scored event, log(rate) - hazard is its log-density, without a bin's log(count!). The tail is
// the hazard after each cascade's last event.
inline void score_events(const CascadeIntensity& model, double since, double* rate, double* hazard,
                         double* background, double* tail) {
  for_each_cascade(model, [&](CascadeState& state, Index i) {
    const auto score = [&](const CascadeState::Quiet& quiet, const CascadeState::Observed& seen) {
      for (Index n = seen.first; n < seen.stop; ++n) {
        rate[n] = seen.rate[seen.occurrence_of[n - seen.first]];
        background[n] = seen.background[seen.occurrence_of[n - seen.first]];
        hazard[n] = n == seen.first ? quiet.hazard + seen.hazard : 0;
      }
    };
    tail[i] = walk(state, i, since, model.data.windows[i].end, score).hazard;
  });
}

// Draws where a bin's events lie on its stretch of rescaled time, given the popularity.
class BinPlaces {
 public:
  struct Place {
    double at, offspring;
    bool operator<(const Place& b) const { return at < b.at; }
  };

  std::vector<Place> places;  // sorted
  double length;

  void draw(const CascadeState::Observed& seen, double popularity, bool once, Random& random) {
    places.clear();
    length = seen.during.at(popularity);
    if (once) {
      place_adoptions(seen, popularity, random);
    } else {
      for (const int j : seen.occurrence_of)
        places.push_back({random.uniform() * length, seen.same_bin[j]});
      std::sort(places.begin(), places.end());
    }
    // Each event lengthens the stretch by its same-bin offspring, and must lie in what came before
    // it. Every arrangement has the same share of rotations that do (the cycle lemma).
    double roots = length;
    for (const Place& place : places) roots -= place.offspring;
    for (int attempt = 0; attempt < 200 && !in_reach(roots); ++attempt)
      rotate(random.uniform() * length);
  }

 private:
  // An adopter's rate counts only until its adoption, whose time in the bin is drawn.
  void place_adoptions(const CascadeState::Observed& seen, double popularity, Random& random) {
    std::vector<std::array<double, 3>> adoptions;
    for (const int j : seen.occurrence_of) {
      const Occurrence& one = seen.occurrences[j];
      const double rate = std::max(popularity * one.baseline + one.excited, 1e-100);
      adoptions.push_back(
          {-std::log1p(random.uniform() * std::expm1(-rate)) / rate, rate, seen.same_bin[j]});
    }
    std::sort(adoptions.begin(), adoptions.end());
    double open = length, passed = 0, now = 0;
    for (const auto& [time, rate, offspring] : adoptions) {
      places.push_back({passed += open * (time - std::exchange(now, time)), offspring});
      open = std::max(open - rate, 0.0);
    }
    length = passed + open * (1 - now);
  }

  bool in_reach(double reached) const {
    for (const Place& place : places) {
      if (place.at > reached) return false;
      reached += place.offspring;
    }
    return true;
  }

  void rotate(double shift) {
    const auto first = std::lower_bound(places.begin(), places.end(), Place{shift, 0});
    for (Place& place : places) place.at += (place.at < shift ? length : 0) - shift;
    std::rotate(places.begin(), first, places.end());
  }
};

// By scored event, the rescaled time since the one before; by cascade, that after its last.
inline void rescale_gaps(const CascadeIntensity& model, double since, std::uint64_t seed,
                         double* gap, double* tail) {
  const bool binned = model.data.lag > 0;
  for_each_cascade(model, [&](CascadeState& state, Index i) {
    Random random(~seed, i);  // not the numbers of a simulation with this seed
    BinPlaces bin;
    double left = 0;
    // Counts in bins are Poisson only given the popularity, so that is drawn from its posterior.
    const auto popularity = [&] { return model.popular() ? state.popularity().draw(random) : 1; };
    const auto rescale = [&](const CascadeState::Quiet& quiet, const CascadeState::Observed& seen) {
      if (!binned) {
        for (Index n = seen.first; n < seen.stop; ++n) gap[n] = n == seen.first ? quiet.hazard : 0;
        return;
      }
      const double z = popularity();
      bin.draw(seen, z, model.once, random);
      double last = -left - quiet.at(z);
      for (Index n = seen.first; const auto& place : bin.places)
        gap[n++] = place.at - std::exchange(last, place.at);
      left = bin.length - last;
    };
    const auto quiet = walk(state, i, since, model.data.windows[i].end, rescale);
    tail[i] = binned ? left + quiet.at(popularity()) : quiet.hazard;
  });
}

// (cascades, times, sources) intensities at sorted times, each given the events before it.
inline void rates_on_grid(const CascadeIntensity& model, std::span<const double> times,
                          double* out) {
  const Index m = model.data.n_sources();
  for_each_cascade(model, [&](CascadeState& state, Index i) {
    double* row = out + i * std::ssize(times) * m;
    // The history may be tied with the start, and is not before it.
    double opened = std::numeric_limits<double>::quiet_NaN();
    for (const double time : times) {
      const double start = model.data.windows[i].start;
      if (!(opened > start)) state.open(i, opened = std::max(time, start));
      state.follow(time), state.advance(time);
      for (Source v = 0; v < m; ++v) {
        const Occurrence one = state.rates(v);
        *row++ = state.popularity().mean() * one.baseline + one.excited;
      }
    }
  });
}

// (cascades, summary_width) summaries at the windows' ends.
inline void summarise_cascades(const CascadeIntensity& model, double* out) {
  for_each_cascade(model, [&](CascadeState& state, Index i) {
    state.finish(i);
    state.summarise(out + i * model.summary_width());
  });
}

}  // namespace cohawkes
