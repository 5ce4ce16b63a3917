// The log-likelihood of all sequences under one set of parameters.
#pragma once

#include "univariate/schedule.hpp"

namespace cohawkes {

// The long windows in parts that threads can score apart, and the memory that each opens with.
struct Segments {
  struct Part {
    Index sequence;
    Window window;
    Index origin;    // where its sequence begins
    bool continues;  // its history is that of the part before, and the events since
  };

  std::vector<double> decay;
  std::vector<Part> parts;
  std::vector<Memory<double>> openings;  // by part and scale

  Segments(const Sequences& data, const Schedule& schedule, std::span<const double> decays)
      : decay(decays.begin(), decays.end()) {
    constexpr Index kSegment = 16000;
    const double* times = data.times.data();
    const Index n = std::ssize(decay);
    for (const Index i : schedule.long_windows) {
      const Window& whole = data.windows[i];
      const Index count = n_chunks(whole.n_scored(), kSegment);
      for (Index k = 0; k < count; ++k) {
        Window part = piece(times, whole, k, count);
        // Views of one sequence share its past too, which a slow decay makes long.
        const Part* last = parts.empty() ? nullptr : &parts.back();
        const bool continues = last && last->origin == whole.begin &&
                               last->window.first <= part.first && last->window.start <= part.start;
        part.begin = continues ? last->window.first : whole.begin;
        parts.push_back({i, part, whole.begin, continues});
      }
    }
    openings.resize(parts.size() * n);
    parallel_ranges(std::ssize(parts), 8, [&](Index from, Index to) {
      for (Index j = from * n; j < to * n; ++j) {
        const Window& w = parts[j / n].window;
        openings[j] = look_back(times, w.begin, w.first, w.start, decay[j % n]);
      }
    });
    for (Index j = n; j < std::ssize(openings); ++j) {
      const Part &before = parts[j / n - 1], &now = parts[j / n];
      if (!now.continues) continue;
      openings[j] = carry_over(openings[j - n], now.window.start - before.window.start,
                               decay[j % n], openings[j]);
    }
  }
};

template <class S, int kOrder>
class Pooled {
 public:
  // natural is (mu, a_1..a_P, w_1..w_P); weights is null, or has one entry for each sequence.
  Pooled(const S& shape, const double* natural, const double* weights)
      : shape_(shape), weights_(weights) {
    for (int i = 0; i < shape.size(); ++i) parameters_[i] = splat(natural[i]);
  }

  // The results are the value, then the gradient, then the Hessian, as far as kOrder goes.
  Index width() const {
    const Index size = shape_.size();
    return 1 + (kOrder >= 1 ? size : 0) + (kOrder >= 2 ? size * size : 0);
  }

  void evaluate(const Sequences& data, const Schedule& schedule, const Segments& segments,
                double* out) const {
    // Several blocks in a row, so that a thread mostly reads what it has prefetched itself.
    const Index at_once = std::max<Index>(16, n_chunks(schedule.n_short_tasks(), 32));
    const Index n_long = std::ssize(segments.parts), n_short = schedule.n_short_tasks();
    const Index n_tasks = n_long + n_chunks(n_short, at_once);
    parallel_sum(n_tasks, width(), out, [&](Index task, double* partial) {
      Derivatives<S> found;
      if (task < n_long) {
        Bundle<S> bundle(shape_, data.times);
        bundle.load_spread(segments.parts[task].window, &segments.openings[task * shape_.scales()]);
        bundle.template evaluate<kOrder>(parameters_, found);
        const double weight = weights_ ? weights_[segments.parts[task].sequence] : 1;
        if (weight != 0)
          for_each_result(found, [&](Index j, Vec v) { partial[j] = weight * v[0]; });
        return;
      }
      Vec totals[kOrder == 2 ? 1 + S::kRoom + S::kRoom * S::kRoom : 1 + S::kRoom];
      std::fill_n(totals, width(), Vec{});
      const Index from = (task - n_long) * at_once;
      for (Index part = from; part < std::min(from + at_once, n_short); ++part) {
        visit_short(shape_, data, schedule, part, [&](const Bundle<S>& bundle, LaneIds ids) {
          bundle.template evaluate<kOrder>(parameters_, found);
          Vec weight = weights_ ? lanes([&](int l) { return weights_[ids[l]]; }) : splat(1);
          weight = lanes([](int l) { return l; }) < double(ids.count) ? weight : Vec{};
          for_each_result(found,
                          [&](Index j, Vec v) { totals[j] += weight > 0.0 ? weight * v : Vec{}; });
        });
      }
      for (Index j = 0; j < width(); ++j) partial[j] = sum(totals[j]);
    });
  }

 private:
  template <class F>
  void for_each_result(const Derivatives<S>& found, F use) const {
    const int size = shape_.size();
    use(0, found.value);
    for (int i = 0; kOrder >= 1 && i < size; ++i) {
      use(1 + i, found.gradient[i]);
      for (int j = 0; kOrder >= 2 && j < size; ++j)
        use(1 + size + i * size + j, found.hessian[i][j]);
    }
  }

  S shape_;
  const double* weights_;
  Vec parameters_[S::kRoom];
};

}  // namespace cohawkes
