// A state's beliefs as weighted sets of known parameters, from which futures are worked out.
#pragma once

#include "core/random.hpp"
#include "predict/state.hpp"

namespace cohawkes::sequence {

class Particles {
 public:
  struct Particle {
    double weight, cumulative;
    double baseline, baseline_spread;  // a path draws its own baseline
    Index component;
  };
  // The ageing terms follow the columns; they have no excitation, and are per unit of baseline.
  struct Column {
    double excitation, decay;
    double pending;  // the direct offspring still to come from the past
  };

  void read(State& state, Random& random, double horizon) {
    const Filter& filter = state.filter();
    const Intensity& model = filter.model;
    width_ = model.n_columns + model.n_ages;
    particles_.clear(), columns_.clear();
    state.mark();
    const auto [own_born, received_born] = Clock(state.clock()).take_born();
    double total = 0;
    for (Index k = 0; k < model.n_components; ++k) {
      const Index b = k / filter.width, lane = k % filter.width, fold = kLanes / filter.width;
      const double weight = state.mixture()[b].present[lane];
      if (!(weight > (model.adapts() ? 1e-6 : 0))) continue;
      const Term* terms = state.now().terms + b * filter.n_terms;
      const auto value = [&](Index first, Index d, Vec Term::* field) {
        return (terms[first + d / fold].*field)[d % fold * filter.width + lane];
      };
      const Index count = !model.adapts() || !model.n_columns ? 1 : weight > 0.02 ? kMostEach : 2;
      const Index from = std::ssize(columns_);
      columns_.resize(from + count * width_);
      for (Index s = 0; s < count; ++s) {
        const double share = weight / double(count);
        particles_.push_back(
            {share, total += share, terms[0].mean[lane], terms[0].spread[lane], k});
      }
      for (Index d = 0; d < model.n_columns; ++d) {
        const auto of = [&](Vec Term::* field) { return value(filter.first_column, d, field); };
        const double level = of(&Term::level) + (d < model.n_own ? own_born : received_born);
        double drawn[kMostEach] = {}, sum = 0;
        if (count > 1) random.gammas(of(&Term::spread), count, drawn);
        for (Index s = 0; s < count; ++s) sum += drawn[s] += 1e-30;
        const double scale = of(&Term::mean) * double(count) / sum;  // to the exact mean
        const double decay = of(&Term::decay);
        for (Index s = 0; s < count; ++s) {
          Column& column = columns_[from + s * width_ + d];
          column.excitation = count > 1 ? scale * drawn[s] : of(&Term::mean);
          column.decay = decay, column.pending = column.excitation * level;
        }
      }
      for (Index s = 0; s < count; ++s) {
        Column* columns = columns_.data() + from + s * width_;
        for (Index a = 0; a < model.n_ages; ++a) {
          const double decay = value(1, a, &Term::decay);
          columns[model.n_columns + a] = {0, decay, value(1, a, &Term::level) / decay};
        }
        if (model.adapts())
          keep_stable(model, k, state.clock().tenure().n_events, columns, horizon);
      }
    }
    for (Index g = 0, s = 0; g <= kGuides; ++g) {
      while (s < size() && particles_[s].cumulative * kGuides < double(g)) ++s;
      guide_[g] = s;
    }
  }

  Index size() const { return std::ssize(particles_); }
  Index width() const { return width_; }
  const Particle& operator[](Index s) const { return particles_[s]; }
  const Column* columns(Index s) const { return columns_.data() + s * width_; }

  // The particle at this point of the cumulative weights; size() stands for having left.
  Index choose(double share, bool may_leave) const {
    if (!may_leave) share *= particles_.back().cumulative;
    Index s = guide_[Index(share * kGuides)];
    while (s < size() && particles_[s].cumulative < share) ++s;
    return s;
  }

 private:
  // A gamma distribution reaches past an excitation of 1, where counts have no finite mean. So the
  // offspring within the horizon stay as far below 1 as the subject's events can tell from it, or
  // at its identity's own.
  static void keep_stable(const Intensity& model, Index k, double n_events, Column* columns,
                          double horizon) {
    const double most = 1 - 1 / std::sqrt(std::max(n_events, 100.0));
    double offspring = 0, usual = 0;
    for (Index d = 0; d < model.n_own; ++d) offspring += columns[d].excitation;
    if (offspring <= most) return;
    const auto within = [&](Index d) { return -std::expm1(-columns[d].decay * horizon); };
    offspring = 0;
    for (Index d = 0; d < model.n_own; ++d) {
      offspring += within(d) * columns[d].excitation;
      usual += within(d) * model.excitation(0, k, d);
    }
    const double scale = std::max(std::min(usual, 0.99), most) / offspring;
    for (Index d = 0; scale < 1 && d < model.n_own; ++d) columns[d].excitation *= scale;
  }

  static constexpr Index kGuides = 128, kMostEach = 16;

  Index width_ = 0;
  Index guide_[kGuides + 1];  // where the search for a share begins
  std::vector<Particle> particles_;
  std::vector<Column> columns_;
};

// Whether the future is that of a plain Hawkes process, given a particle.
inline bool is_plain(const Intensity& model) {
  return model.pacing.even() && !model.n_ages && !model.leaves && model.n_own == model.n_columns;
}

// Adds the expected counts of a plain process in the periods that end at `edges`. The pending
// offspring m and the count N follow a linear equation,
//   lambda = mu + sum_p w_p m_p,   m_p' = a_p lambda - w_p m_p,   N' = lambda,
// solved by scaling and squaring exp(A h) - I. Rows stand for (m, N), columns for (m, 1).
inline void add_expected_counts(const Particles& particles, std::span<const double> edges,
                                double* counts) {
  using Matrix = Vec[kMaxScales + 1][kMaxScales + 1];
  const int n = int(particles.width());
  for (Index first = 0; first < particles.size(); first += kLanes) {
    const auto in_lane = [&](int l) { return std::min(first + l, particles.size() - 1); };
    const Vec weight = lanes(
        [&](int l) { return first + l < particles.size() ? particles[first + l].weight : 0; });
    Vec excitation[kMaxScales], source[kMaxScales + 1], pending[kMaxScales + 1];
    Vec fastest{}, growth = splat(1);
    for (int p = 0; p < n; ++p) {
      growth += excitation[p] =
          lanes([&](int l) { return particles.columns(in_lane(l))[p].excitation; });
      source[p] = lanes([&](int l) { return particles.columns(in_lane(l))[p].decay; });
      pending[p] = lanes([&](int l) { return particles.columns(in_lane(l))[p].pending; });
      fastest = max(fastest, source[p]);
    }
    source[n] = lanes([&](int l) { return particles[in_lane(l)].baseline; }), pending[n] = splat(1);

    Matrix generator, buffers[2];
    Matrix *e = &buffers[0], *next = &buffers[1];
    // e <- scale (own * left + left e)
    const auto multiply = [&](const Matrix& left, double own, double scale) {
      for (int i = 0; i <= n; ++i) {
        for (int j = 0; j <= n; ++j) {
          Vec entry = own * left[i][j];
          for (int m = 0; m < n; ++m) entry += left[i][m] * (*e)[m][j];
          (*next)[i][j] = scale * entry;
        }
      }
      std::swap(e, next);
    };
    double solved = -1;
    for (std::size_t period = 0; period < edges.size(); ++period) {
      const double length = edges[period] - (period ? edges[period - 1] : 0);
      if (std::abs(length - solved) > 1e-10 * length) {
        const int squarings = std::ilogb(1 + length * largest(fastest * growth)) + 5;
        const double step = std::ldexp(solved = length, -squarings);
        for (int i = 0; i <= n; ++i) {
          for (int j = 0; j <= n; ++j) {
            generator[i][j] =
                (i < n ? excitation[i] - double(i == j) : splat(1)) * step * source[j];
            (*e)[i][j] = Vec{};
          }
        }
        for (int term = 8; term >= 1; --term) multiply(generator, 1, 1.0 / term);
        for (int s = 0; s < squarings; ++s) multiply(*e, 2, 1);
      }
      Vec change[kMaxScales + 1];
      for (int i = 0; i <= n; ++i) {
        change[i] = Vec{};
        for (int j = 0; j <= n; ++j) change[i] += (*e)[i][j] * pending[j];
      }
      for (int p = 0; p < n; ++p) pending[p] += change[p];
      const Vec count =
          change[n] < kInfinity ? change[n] : splat(kInfinity);  // overflow leaves NaN
      counts[period] += sum(weight > 0.0 ? weight * count : Vec{});
    }
  }
}

}  // namespace cohawkes::sequence
