// A positive function of time that is linear on each piece, with its integral: the pace of a clock.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/simd.hpp"

namespace cohawkes::sequence {

class Curve {
 public:
  struct Point {
    Index piece;
    double laps;      // whole periods before it
    double into;      // the time from the piece's knot
    double value;     // of the curve
    double integral;  // from the first knot
  };

  Curve() = default;

  // Piece j runs from left[j] at knots[j] to right[j] at knots[j + 1]. Unless the curve is
  // periodic its first and last pieces go on for ever, so they must be flat if they are passed.
  Curve(std::span<const double> knots, const double* left, const double* right, bool periodic)
      : knots_(knots.begin(), knots.end()), before_{0}, periodic_(periodic) {
    for (Index j = 0; j < size(); ++j) {
      left_.push_back(left[j]);
      slope_.push_back((right[j] - left[j]) / width(j));
      before_.push_back(before_[j] + width(j) * (left[j] + right[j]) / 2);
    }
    frequency_ = 1 / (knots_.back() - knots_[0]);
  }

  explicit operator bool() const { return !knots_.empty(); }
  Index size() const { return std::max<Index>(std::ssize(knots_) - 1, 0); }
  double slope(const Point& at) const { return slope_[at.piece]; }

  [[gnu::always_inline]] Point at(double time) const {
    const double share = (time - knots_[0]) * frequency_, laps = periodic_ ? std::floor(share) : 0;
    time -= laps * (knots_.back() - knots_[0]);
    // Right at once where the knots are even.
    Index j = Index(std::clamp((share - laps) * double(size()), 0.0, double(size() - 1)));
    if (time < knots_[j] || time >= knots_[j + 1]) j = find(knots_, time);
    const double into = time - knots_[j], value = left_[j] + slope_[j] * into;
    return {j, laps, into, value,
            laps * before_.back() + before_[j] + into * (left_[j] + value) / 2};
  }

  // Where the integral reaches a value: in which piece, and how much of it falls there.
  struct Reach {
    Index piece;
    double knot, rest;
  };

  [[gnu::always_inline]] Reach reach(double integral) const {
    const double laps = periodic_ ? std::floor(integral / before_.back()) : 0;
    integral -= laps * before_.back();
    const Index j = find(before_, integral);
    return {j, knots_[j] + laps * (knots_.back() - knots_[0]), integral - before_[j]};
  }

  [[gnu::always_inline]] double time_of(double integral) const {
    const auto [j, knot, rest] = reach(integral);
    const double value = std::sqrt(std::max(left_[j] * left_[j] + 2 * slope_[j] * rest, 0.0));
    return knot + 2 * rest / (left_[j] + value);
  }

  // The integral up to each knot from this one on.
  const double* integrals(Index knot) const { return &before_[knot]; }

  // A gradient has three rows of size() + 1: in left, in right, and in the integral up to a knot.
  Index gradient_size() const { return *this ? 3 * (size() + 1) : 0; }

  // Adds the gradient of by_value * value + by_integral * integral at a point.
  void pull(const Point& at, double by_value, double by_integral, double* gradient) const {
    const Index stride = size() + 1;
    const double share = at.into / width(at.piece);
    const double right = share * (by_value + by_integral * at.into / 2);
    gradient[at.piece] += by_value + by_integral * at.into - right;
    gradient[stride + at.piece] += right;
    gradient[2 * stride + at.piece] += by_integral;
    gradient[2 * stride + size()] += by_integral * at.laps;
  }

  // Moves the third row of a gradient into the first two.
  void resolve(double* gradient) const {
    const Index stride = size() + 1;
    double later = 0;
    for (Index j = size() - 1; j >= 0; --j) {
      later += gradient[2 * stride + j + 1];
      gradient[j] += later * width(j) / 2;
      gradient[stride + j] += later * width(j) / 2;
    }
  }

 private:
  double width(Index j) const { return knots_[j + 1] - knots_[j]; }

  // The piece that holds x. Each round compares with three edges at once, and takes no branch.
  Index find(const std::vector<double>& edges, double x) const {
    Index j = 0, n = size();
    for (; n >= 4; n -= n / 4 * 3) {
      const Index step = n / 4;
      j += step * (Index{edges[j + step] <= x} + Index{edges[j + 2 * step] <= x} +
                   Index{edges[j + 3 * step] <= x});
    }
    for (; n > 1; n -= n / 2) j += edges[j + n / 2] <= x ? n / 2 : 0;
    return j;
  }

  std::vector<double> knots_, left_, slope_, before_;
  double frequency_ = 0;
  bool periodic_ = false;
};

}  // namespace cohawkes::sequence
