// A model's answers about many sequences without sources, each written once over State.
#pragma once

#include <optional>

#include "core/waiting.hpp"
#include "predict/simulator.hpp"

namespace cohawkes::sequence {

// Sequence i draws from the random stream (seed, streams[i]), so its paths do not depend on
// company.
struct Drawing {
  std::uint64_t seed;
  const Index* streams;  // null stands for the positions
  Index n_paths, max_events;
  // Counts by sequence stop early, though not below kFewestPaths, once a path's and each of its
  // events' units of work add up to this. A busy subject needs fewer paths for the same precision.
  double effort = kInfinity;
  // An outlook stops drawing received events once its chances have this standard error.
  double precision = 0;

  static constexpr Index kFewestPaths = 100;

  Random random(Index i, Index path) const {
    return {seed + 0x632be59bd9b4e019 * std::uint64_t(path + 1),
            std::uint64_t(streams ? streams[i] : i)};
  }
};

class Predictor {
 public:
  // `mail` predicts the received events, and is needed only to look past the windows.
  Predictor(const Intensity& model, const Streams& streams, const Predictor* mail)
      : filter_(model), streams_(streams), mail_(mail) {}

  Index size() const { return streams_.own->size(); }

  // By sequence, the log-likelihood from `since` on, given what came before.
  void log_likelihoods(PerSequence since, double* out) const {
    for_each(1, [&](State& state, Index i) {
      open_at(state, i, since);
      state.advance(state.window().stop, state.window().end);
      state.move_to(state.window().end);
      out[i] = state.mark();
    });
  }

  // Sequence i's scored events begin at rows[i] of the three outputs by event; those before `since`
  // are left as they are. `tail` is the hazard after each sequence's last event.
  void event_terms(PerSequence since, const Index* rows, double* rate, double* hazard,
                   double* background, double* tail) const {
    for_each(2, [&](State& state, Index i) {
      open_at(state, i, since);
      const Window& w = state.window();
      state.advance(w.stop, w.end, [&](Index j, const Outlook& outlook) {
        const Index row = rows[i] + j - w.first;
        rate[row] = outlook.rate, hazard[row] = outlook.hazard,
        background[row] = outlook.background;
      });
      tail[i] = state.look(w.end).hazard;
    });
  }

  void intensity(std::span<const double> grid, double* out) const {
    for_each(1 + std::ssize(grid) / 8, [&](State& state, Index i) {
      state.open(i);
      for (std::size_t g = 0; g < grid.size(); ++g) {
        state.advance_before(grid[g]);
        out[i * grid.size() + g] = grid[g] < state.window().start ? NAN : state.look(grid[g]).rate;
      }
    });
  }

  // At sorted waits from each window's end, `waits` being a table by sequence and column. With
  // drawing.n_paths above 0, the mean over at most that many paths of received events.
  void outlook(Field waits, Index n_waits, const Drawing& drawing, double* hazard,
               double* rate) const {
    parallel_ranges(
        size(), chunk(1 + std::min<Index>(drawing.n_paths, 16)), [&](Index from, Index to) {
          State state(filter_, streams_), ahead(filter_, streams_);
          Mailbox mailbox(mail_, drawing);
          // By wait: the chance of quiet without mail. Then, summed over the paths with mail, that
          // chance, the square of its fall, and the density of an event.
          struct Sums {
            double lone_quiet, quiet, squares, density;
          };
          std::vector<Sums> sums(n_waits);
          for (Index i = from; i < to; ++i) {
            state.open_at_end(i);
            state.mark();
            const double end = state.window().end;
            double *hazards = hazard + i * n_waits, *rates = rate + i * n_waits;
            const auto follow = [&](State& walker, std::span<const double> received, auto note) {
              for (Index g = 0; g < n_waits; ++g) {
                const double wait = waits(i, 0, g);
                for (; !received.empty() && received[0] < wait; received = received.subspan(1))
                  walker.receive(end + received[0]);
                walker.advance_before(end + wait);
                note(g, walker.look(end + wait));
              }
            };
            const bool mailed = mailbox.open(i, waits(i, 0, n_waits - 1));
            follow(mailed ? (ahead.become(state), ahead) : state, {},
                   [&](Index g, const Outlook& seen) {
                     hazards[g] = seen.hazard, rates[g] = seen.rate;
                     if (mailed) sums[g] = {std::exp(-seen.hazard), 0, 0, 0};
                   });
            if (!mailed) continue;
            Random random = drawing.random(i, -3);
            double n = 0, n_empty = 0, variance = 0;
            // A few paths can all miss mail that would matter, so empty ones count for less at
            // first.
            while (
                n < double(drawing.n_paths) &&
                (n - 0.8 * n_empty < 12 || variance >= n * drawing.precision * drawing.precision)) {
              const auto received = mailbox.draw(random);
              n += 1, n_empty += received.empty();
              if (received.empty()) continue;
              ahead.become(state), variance = 0;
              follow(ahead, received, [&](Index g, const Outlook& seen) {
                const double quiet = std::exp(-seen.hazard), lost = sums[g].lone_quiet - quiet;
                sums[g].quiet += quiet, sums[g].squares += lost * lost;
                sums[g].density += quiet * seen.rate;
                const double mean = (sums[g].lone_quiet * (n - n_empty) - sums[g].quiet) / n;
                variance = std::max(variance, sums[g].squares / n - mean * mean);
              });
            }
            for (Index g = 0; g < n_waits; ++g) {
              const double lone = n_empty * sums[g].lone_quiet, quiet = lone + sums[g].quiet;
              if (!(quiet > 0)) continue;
              hazards[g] = -std::log(quiet / n),
              rates[g] = (lone * rates[g] + sums[g].density) / quiet;
            }
          }
        });
  }

  // Quantiles of the wait from each window's end, if nothing more is received.
  void waiting_times(std::span<const double> levels, double* out) const {
    for_each(4, [&](State& state, Index i) {
      state.open_at_end(i);
      state.mark();
      const double end = state.window().end;
      // The first wait must move the clock, or the events at the end would not count.
      const double least = std::nextafter(end, kInfinity);
      for (std::size_t q = 0; q < levels.size(); ++q) {
        out[i * levels.size() + q] =
            waiting_time([&](double wait) { return state.look(std::max(end + wait, least)); },
                         -std::log1p(-levels[q]));
      }
    });
  }

  void remember(double* memory) const {
    const Index width = State::memory_size(filter_.model);
    for_each(1, [&](State& state, Index i) {
      state.open_at_end(i);
      state.remember(memory + i * width);
    });
  }

  // At each window's end: the components' chances (N, K), the chance of not having left (N,), and
  // the mean baseline, own excitations and decays (N, 1 + 2 P), the decays averaged in logs.
  void describe(double* chances, double* alive, double* parameters) const {
    const Intensity& model = filter_.model;
    const Index n = model.n_own;
    for_each(1, [&](State& state, Index i) {
      state.open_at_end(i);
      state.mark();
      alive[i] = std::min(state.mixture().mean([](Index) { return splat(1); }), 1.0);
      double* mean = parameters + i * (1 + 2 * n);
      std::fill_n(mean, 1 + 2 * n, 0);
      for (Index b = 0; b < filter_.n_blocks; ++b) {
        const Vec chance = state.mixture()[b].present + state.mixture()[b].gone;
        const Term* terms = state.now().terms + b * filter_.n_terms;
        for (int l = 0; l < filter_.width && filter_.in_use(b, 0, l); ++l) {
          chances[i * model.n_components + filter_.component(b, l)] = chance[l];
          mean[0] += chance[l] * terms[0].mean[l];
        }
        for (Index j = filter_.first_column; j < filter_.n_terms; ++j) {
          const Vec excitation = chance * terms[j].mean, decay = chance * log(terms[j].decay);
          for (int l = 0; l < kLanes && filter_.column(j, l) < n; ++l) {
            mean[1 + filter_.column(j, l)] += excitation[l];
            mean[1 + n + filter_.column(j, l)] += decay[l];
          }
        }
      }
      for (Index p = 0; p < n; ++p) mean[1 + n + p] = std::exp(mean[1 + n + p]);
    });
  }

  // Counts in the periods that end at the waits `edges`: by sequence their means (N, periods) and
  // quantiles (N, periods, levels). The means are exact for a plain process.
  void counts(std::span<const double> edges, std::span<const double> levels, const Drawing& drawing,
              double* expected, Index* quantiles) const {
    const Index n_periods = std::ssize(edges), n_paths = drawing.n_paths;
    const double highest = levels.empty() ? 0 : std::ranges::max(levels);
    const bool plain = is_plain(filter_.model);
    parallel_ranges(size(), chunk(n_paths), [&](Index from, Index to) {
      Futures futures(*this, drawing);
      std::vector<std::vector<Index>> counts(n_periods);  // of the paths that have events there
      std::vector<Index> last_path(n_periods);
      for (Index i = from; i < to; ++i) {
        Random random = futures.prepare(i, edges.back());
        double* means = expected + i * n_periods;
        std::fill_n(means, n_periods, 0);
        if (plain) add_expected_counts(futures.simulator.particles(), edges, means);
        const double any =
            mail_ ? 1
                  : -std::expm1(
                        -futures.state.look(futures.state.window().end + edges.back()).hazard);
        // With exact means, paths serve only the quantiles.
        double effort = !plain               ? drawing.effort
                        : 1 - any >= highest ? -kInfinity
                                             : drawing.effort / 3;
        for (auto& in_period : counts) in_period.clear();
        std::fill(last_path.begin(), last_path.end(), -1);
        Index n_drawn = 0, n_active = 0;
        for (double share = random.uniform();
             n_drawn < n_paths &&
             (effort > 0 || (effort > -kInfinity && n_drawn < Drawing::kFewestPaths));) {
          const Index path = n_drawn++;
          share += 0.6180339887498949, share -= std::floor(share);  // evenly spread, however many
          const auto waits = futures.draw(random, share, path);
          effort -= 1 + 2 * double(waits.size());
          n_active += !waits.empty();
          if (n_periods == 1 && !waits.empty()) counts[0].push_back(std::ssize(waits));
          for (std::size_t j = 0; n_periods > 1 && j < waits.size(); ++j) {
            const Index period = period_of(edges, waits[j]);
            if (std::exchange(last_path[period], path) < path) counts[period].push_back(0);
            ++counts[period].back();
          }
        }
        for (Index period = 0; period < n_periods; ++period) {
          auto& found = counts[period];
          const double total = double(std::accumulate(found.begin(), found.end(), Index{0}));
          // The chance of any event is known exactly, which steadies the mean of a quiet subject.
          const double share = (edges[period] - (period ? edges[period - 1] : 0)) / edges.back();
          if (!plain)
            means[period] = mail_ ? total / double(n_drawn)
                                  : any * (n_active ? total / double(n_active) : share);
          for (std::size_t q = 0; q < levels.size(); ++q) {
            quantiles[(i * n_periods + period) * levels.size() + q] =
                quantile(found, std::max<Index>(n_drawn, 1), levels[q]);
          }
        }
      }
    });
  }

  // The same counts summed over the sequences: (1 + n_paths, periods), the mean and then each path.
  void totals(std::span<const double> edges, const Drawing& drawing, double* out) const {
    const Index n_periods = std::ssize(edges), n_paths = drawing.n_paths;
    const Index each = std::max(chunk(n_paths), n_chunks(size(), 64));
    const bool plain = is_plain(filter_.model);
    parallel_sum(n_chunks(size(), each), (1 + n_paths) * n_periods, out,
                 [&](Index task, double* sums) {
                   Futures futures(*this, drawing);
                   for (Index i = task * each; i < std::min(size(), (task + 1) * each); ++i) {
                     Random random = futures.prepare(i, edges.back());
                     if (plain) add_expected_counts(futures.simulator.particles(), edges, sums);
                     for (Index path = 0; path < n_paths; ++path) {
                       for (const double wait : futures.draw(random, random.uniform(), path))
                         sums[(1 + path) * n_periods + period_of(edges, wait)] += 1;
                     }
                     poll_interrupt();
                   }
                 });
    for (Index j = n_periods; !plain && j < (1 + n_paths) * n_periods; ++j)
      out[j % n_periods] += out[j] / double(n_paths);
  }

  // Path p of sequence i is group i * n_paths + p.
  void simulate(PerSequence horizon, const Drawing& drawing, PathSet<double>& paths) const {
    paths.draw([&](Index from, Index to) {
      Futures futures(*this, drawing);
      for (Index group = from; group < to; ++group) {
        const Index i = group / drawing.n_paths, path = group % drawing.n_paths;
        if (group == from || path == 0) futures.prepare(i, horizon[i]);
        Random random = drawing.random(i, path);
        paths.add(group, futures.draw(random, random.uniform(), 0), horizon[i], std::identity());
      }
    });
  }

 private:
  // Draws the events that a sequence will receive.
  class Mailbox {
   public:
    Mailbox(const Predictor* mail, const Drawing& drawing) : drawing_(drawing) {
      if (mail && drawing.n_paths)
        simulator_.emplace(state_.emplace(mail->filter_, mail->streams_), drawing.max_events);
    }

    // False if there is no mail to draw.
    bool open(Index i, double horizon) {
      if (!state_) return false;
      Random random = drawing_.random(i, -2);
      state_->open_at_end(i);
      simulator_->prepare(random, horizon);
      return true;
    }

    // Sorted waits, which last until the slot is drawn again.
    std::span<const double> draw(Random& random, Index slot = 0) {
      const auto drawn = simulator_->draw(random, random.uniform(), {});
      paths_[slot].assign(drawn.begin(), drawn.end());
      std::sort(paths_[slot].begin(), paths_[slot].end());
      return paths_[slot];
    }

    // For paths in order. Where effort is limited, later ones take the mail of earlier ones.
    std::span<const double> for_path(Random& random, Index path) {
      if (!state_) return {};
      const bool known = path >= kSlots && drawing_.effort < kInfinity;
      return known ? std::span<const double>(paths_[path % kSlots]) : draw(random, path % kSlots);
    }

   private:
    static constexpr Index kSlots = 64;

    const Drawing& drawing_;
    std::optional<State> state_;
    std::optional<Simulator> simulator_;
    std::array<std::vector<double>, kSlots> paths_;
  };

  // The paths that follow one sequence after another.
  struct Futures {
    const Drawing& drawing;
    State state;
    Simulator simulator;
    Mailbox mailbox;

    Futures(const Predictor& predictor, const Drawing& given)
        : drawing(given),
          state(predictor.filter_, predictor.streams_),
          simulator(state, drawing.max_events),
          mailbox(predictor.mail_, drawing) {}

    Random prepare(Index i, double horizon) {
      Random random = drawing.random(i, -1);
      state.open_at_end(i);
      simulator.prepare(random, horizon);
      mailbox.open(i, horizon);
      return random;
    }

    std::span<const double> draw(Random& random, double share, Index path) {
      const auto waits = simulator.draw(random, share, mailbox.for_path(random, path));
      if (waits.size() > 1000) poll_interrupt();
      return waits;
    }
  };

  static Index period_of(std::span<const double> edges, double wait) {
    return std::lower_bound(edges.begin(), edges.end() - 1, wait) - edges.begin();
  }

  static void open_at(State& state, Index i, PerSequence since) {
    state.open(i);
    if (since) {
      const double time = std::clamp(since[i], state.window().start, state.window().end);
      state.advance_before(since[i] > time ? kInfinity : time);
      state.move_to(time);
    }
    state.mark();
  }

  // Sequences to a task, where each costs about `cost` passes over its events.
  Index chunk(Index cost) const {
    const Index steps = 1 + std::ssize(streams_.own->times) / std::max<Index>(size(), 1);
    return std::clamp<Index>(16384 / ((steps + 4 * cost) * filter_.n_blocks), 1, 1024);
  }

  template <class F>
  void for_each(Index cost, F visit) const {
    parallel_ranges(size(), chunk(cost), [&](Index from, Index to) {
      State state(filter_, streams_);
      for (Index i = from; i < to; ++i) visit(state, i);
    });
  }

  const Filter filter_;
  const Streams streams_;
  const Predictor* mail_;
};

}  // namespace cohawkes::sequence
