// Prediction for one sequence whose parameters are uncertain: a weighted set of particles, one in
// each vector lane, is carried along the events and reweighted by Bayes' rule.
#pragma once

#include "univariate/recursion.hpp"

namespace cohawkes {

struct Particles {
  const double* log_weight;  // (N, S), in any scale
  const double* parameters;  // (N, S, 1 + 2 P): baseline, excitations, decays
  Index count;               // S
  int n_scales;              // P
  bool shared;               // N is 1

  Index width() const { return 1 + 2 * n_scales; }
  Index row(Index sequence) const { return shared ? 0 : sequence * count; }
};

// What the particles say of the next `wait` units of time, if no event falls in them.
struct Outlook {
  double hazard;      // minus the log of the chance of that quiet
  double rate;        // the intensity at its end
  double background;  // the baseline's share of that intensity
};

class Filter {
 public:
  Filter(const double* times, const Particles& particles)
      : times_(times),
        particles_(particles),
        n_(particles.n_scales),
        blocks_(n_chunks(particles.count, kLanes)),
        log_weight_(blocks_),
        after_wait_(blocks_),
        baseline_(blocks_),
        rate_(blocks_),
        scales_(blocks_ * n_) {}

  // Starts at `now` with the sequence's particles as given, and events [begin, stop) as the past.
  void open(Index sequence, Index begin, Index stop, double now) {
    const Index row = particles_.row(sequence), width = particles_.width();
    for (Index b = 0; b < blocks_; ++b) {
      const auto parameter = [&](Index j) {
        return lanes([&](int l) {
          const Index s = std::min(b * kLanes + l, particles_.count - 1);
          return particles_.parameters[(row + s) * width + j];
        });
      };
      log_weight_[b] = lanes([&](int l) {
        const Index s = b * kLanes + l;
        return s < particles_.count ? particles_.log_weight[row + s] : -kInfinity;
      });
      baseline_[b] = parameter(0);
      for (int p = 0; p < n_; ++p)
        scales_[b * n_ + p] = Scale{parameter(1 + p), parameter(1 + n_ + p), Vec{}, Vec{}};
    }
    normalise();
    const Index earlier = std::lower_bound(times_ + begin, times_ + stop, now) - times_;
    for (Scale& scale : scales_) {
      // Backwards, so that it ends once even the slowest particle has forgotten.
      for (Index j = earlier - 1; j >= begin; --j) {
        scale.r += exp(-scale.decay * (now - times_[j]));
        if (j % 8 == 0 && !any(scale.decay * (times_[earlier - 1] - times_[j]) < 44.0)) break;
      }
    }
    now_ = now;
    at_now_ = double(stop - earlier);
  }

  Outlook look(double wait) {
    Vec top = splat(-kInfinity);
    for (Index b = 0; b < blocks_; ++b) {
      Vec hazard = baseline_[b] * wait, rate = baseline_[b];
      for (Scale& scale : scales(b)) {
        const Vec x = scale.decay * wait, all = scale.r + at_now_;
        scale.r_after_wait = wait > 0 ? all * exp(-x) : scale.r;
        hazard +=
            scale.excitation * (x < 1e-5 ? all * x * (1.0 - 0.5 * x) : all - scale.r_after_wait);
        rate += scale.excitation * scale.decay * scale.r_after_wait;
      }
      rate_[b] = rate;
      top = max(top, after_wait_[b] = log_weight_[b] - hazard);
    }
    if (particles_.count == 1) return {-top[0], rate_[0][0], baseline_[0][0] / rate_[0][0]};
    const double highest = largest(top);
    Vec total{}, rate{}, background{};
    for (Index b = 0; b < blocks_; ++b) {
      const Vec weight = exp(after_wait_[b] - highest);
      total += weight;
      rate += weight * rate_[b];
      background += weight * baseline_[b];
    }
    return {-highest - std::log(sum(total)), sum(rate) / sum(total), sum(background) / sum(rate)};
  }

  Outlook look_at(double time) { return look(time - now_); }

  // Moves on to an event, and returns the outlook just before it.
  Outlook observe(double time) {
    const Outlook outlook = look_at(time);
    if (time > now_) at_now_ = 0;
    now_ = time;
    at_now_ += 1;
    for (Scale& scale : scales_) scale.r = scale.r_after_wait;
    // An event that no particle allows leaves the weights as they were.
    for (Index b = 0; particles_.count > 1 && outlook.rate > 0 && b < blocks_; ++b) {
      log_weight_[b] = after_wait_[b] + outlook.hazard + log(rate_[b] / outlook.rate);
    }
    return outlook;
  }

  struct Scale {
    Vec excitation, decay;
    Vec r, r_after_wait;  // R without the events at that very instant
  };

  Index n_blocks() const { return blocks_; }
  Vec weight(Index block) const { return exp(log_weight_[block]); }
  Vec baseline(Index block) const { return baseline_[block]; }
  std::span<Scale> scales(Index block) { return {&scales_[block * n_], std::size_t(n_)}; }
  // The direct offspring still to come from the past.
  Vec pending(const Scale& scale) const { return scale.excitation * (scale.r + at_now_); }

 private:
  static double largest(Vec v) {
    double result = v[0];
    for (int l = 1; l < kLanes; ++l) result = std::max(result, v[l]);
    return result;
  }

  void normalise() {
    Vec top = splat(-kInfinity), total{};
    for (const Vec v : log_weight_) top = max(top, v);
    const double highest = largest(top);
    if (!(highest > -kInfinity)) fail("log_weights gives no particle of a sequence any weight");
    for (Vec& v : log_weight_) total += exp(v -= highest);
    const double shift = std::log(sum(total));
    for (Vec& v : log_weight_) v -= shift;
  }

  const double* times_;
  const Particles& particles_;
  int n_;
  Index blocks_;
  std::vector<Vec> log_weight_, after_wait_, baseline_, rate_;
  std::vector<Scale> scales_;
  double now_ = 0, at_now_ = 0;
};

// Calls visit(filter, sequence) for every sequence, in parallel; `cost` is about the number of
// vector steps that one takes.
template <class F>
void for_each_filter(const Sequences& data, const Particles& particles, Index cost, F&& visit) {
  const Index chunk = std::max<Index>(1, 4096 / (cost * n_chunks(particles.count, kLanes) + 1));
  parallel_ranges(data.size(), chunk, [&](Index from, Index to) {
    Filter filter(data.times.data(), particles);
    for (Index i = from; i < to; ++i) visit(filter, i);
  });
}

}  // namespace cohawkes
