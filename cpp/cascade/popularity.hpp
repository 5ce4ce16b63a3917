// A cascade's popularity z multiplies its baseline, and has a gamma distribution.
#pragma once

#include "core/random.hpp"

namespace cohawkes {

struct Gamma {
  double shape, rate;

  static Gamma with_moments(double mean, double variance) {
    return {mean * mean / variance, mean / variance};
  }

  double mean() const { return shape / rate; }

  // After an event that came from the baseline with this chance. The exact posterior mixes two
  // gamma distributions; this one has its mean and variance.
  Gamma after_event(double chance) const {
    return with_moments((shape + chance) / rate, (shape + chance * (2 - chance)) / (rate * rate));
  }

  // Marsaglia and Tsang's method.
  double draw(Random& random) const {
    const double d = shape + (shape < 1) - 1.0 / 3;
    const double shrink = shape < 1 ? std::exp(-random.exponential() / shape) : 1;
    while (true) {
      const double radius = std::sqrt(2 * random.exponential());
      const double x = radius * std::cos(6.283185307179586 * random.uniform());
      const double root = 1 + x / std::sqrt(9 * d), v = root * root * root;
      if (v > 0 && -random.exponential() < x * x / 2 + d * (1 - v + std::log(v)))
        return shrink * d * v / rate;
    }
  }
};

// Integrates z^(shape - 1) exp(-rate z) times a likelihood, by the trapezoid rule in log z on nodes
// that follow the posterior. The nodes thin out towards 0, where the tail is long.
class PopularityIntegral {
 public:
  static constexpr int kNodes = 24, kBlocks = kNodes / kLanes;

  Vec z[kBlocks], weight[kBlocks];  // the posterior
  double log_integral, mean, variance, mean_log;

  // `guess` is a gamma distribution near the posterior. It is moved only if it proves too far off,
  // so that the integral is a smooth function of the parameters over a fit's small steps.
  template <class LogLikelihood>
  void run(Gamma prior, double n_events, Gamma& guess, LogLikelihood log_likelihood) {
    for (int attempt = 0; attempt < 200; ++attempt) {
      const double step = 0.7 / std::sqrt(guess.shape + 0.6);
      sum_nodes(prior, std::log(guess.mean()), step, log_likelihood);
      if (!(mean > 0 && mean < kLargest)) return;
      const double most = std::min(prior.shape + n_events, 9 * guess.shape + 5);
      const double shape = std::max(std::min(mean * mean / variance, most), prior.shape / 2);
      const double ratio = (shape + 0.6) / (guess.shape + 0.6);
      if (std::abs(std::log(mean / guess.mean())) < 0.8 * step && 0.75 < ratio && ratio < 1.4)
        return;
      guess = {shape, shape / mean};
    }
  }

 private:
  struct Rule {
    double place[kNodes], log_width[kNodes];

    Rule() {
      for (int j = 0; j < kNodes; ++j) {
        const double x = j - 14, stretch = std::exp(-(x + 7) / 1.7);
        place[j] = x - stretch, log_width[j] = std::log1p(stretch / 1.7);
      }
    }
  };

  template <class LogLikelihood>
  void sum_nodes(Gamma prior, double centre, double step, LogLikelihood log_likelihood) {
    static const Rule rule;
    Vec log_z[kBlocks], highest = splat(-kLargest);
    for (int b = 0; b < kBlocks; ++b) {
      log_z[b] = centre + step * load(rule.place + b * kLanes);
      z[b] = exp(log_z[b]);
      weight[b] = log_likelihood(z[b]) + prior.shape * log_z[b] - prior.rate * z[b] +
                  load(rule.log_width + b * kLanes);
      highest = max(highest, weight[b]);
    }
    double top = highest[0];
    for (int l = 1; l < kLanes; ++l) top = std::max(top, highest[l]);
    Vec mass{}, first{}, second{}, logs{};
    for (int b = 0; b < kBlocks; ++b) {
      mass += weight[b] = exp(weight[b] - top);
      first += weight[b] * z[b], logs += weight[b] * log_z[b];
    }
    const double total = sum(mass);
    log_integral = top + std::log(total * step);
    mean = sum(first) / total, mean_log = sum(logs) / total;
    for (int b = 0; b < kBlocks; ++b) {
      weight[b] *= 1 / total;
      second += weight[b] * (z[b] - mean) * (z[b] - mean);
    }
    variance = sum(second);
  }
};

}  // namespace cohawkes
