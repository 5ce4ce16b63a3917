// The passes over the events of a Poisson regression, whose rates are offset_n + X_n . x.
#pragma once

// GCC 12 warns about its own AVX-512 headers (its bug 105593).
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <Eigen/LU>
#pragma GCC diagnostic pop

#include <span>

#include "core/buffer.hpp"
#include "core/parallel.hpp"

namespace cohawkes {

class PoissonRows {
 public:
  using Vector = Eigen::VectorXd;
  using Set = std::span<const Index>;  // Eigen would copy a vector into every expression

  struct Rates {
    Buffer<double> reciprocal;  // by row
    Vector pull;                // by column: the slope of the weighted sum of the rates' logs
  };

  // Of the new rates over the old.
  struct Change {
    double sum_logs, lowest, highest;
  };

  // The offset is `floor` times the first column. The arrays must outlive this object.
  PoissonRows(Eigen::Ref<const Eigen::MatrixXd> columns, Eigen::Ref<const Vector> weight,
              double floor)
      : columns_(columns),
        weight_(weight),
        floor_(floor),
        total_weight_(weight.sum()),
        unweighted_((weight.array() == 1).all()) {}

  // One row in eight, in short runs that are spread over all.
  class Sample {
   public:
    explicit Sample(const PoissonRows& all)
        : table_(all.size() / kStride * kRun, all.columns_.cols() + 1), floor_(all.floor_) {
      for (Index j = 0; j < table_.cols(); ++j) {
        const double* from = j ? all.columns_.col(j - 1).data() : all.weight_.data();
        for (Index n = 0; n < table_.rows(); n += kRun, from += kStride)
          std::copy_n(from, kRun, &table_(n, j));
      }
    }

    PoissonRows rows() const {
      return {table_.rightCols(table_.cols() - 1), table_.col(0), floor_};
    }

   private:
    static constexpr Index kRun = 32, kStride = 8 * kRun;
    Eigen::MatrixXd table_;
    double floor_;
  };

  Index size() const { return columns_.rows(); }
  double total_weight() const { return total_weight_; }
  double weight(Index n) const { return weight_[n]; }
  Vector row(Index n) const { return columns_.row(n); }

  // The rates at x, which is 0 outside `set`, and that set's pulls. Old rates are 1 if not given.
  Change evaluate(Set set, const Vector& x, const Rates* old, Rates& rates) const {
    rates.reciprocal.resize(size());
    rates.pull(set).setZero();
    Vec logs{}, lowest = splat(kInfinity), highest{};
    for_each_block(kRows, [&](Index from, Index count) {
      Block rate = floor_ * columns_.col(0).segment(from, count);
      add_product(set, x, from, rate);
      Eigen::Map<Vector> reciprocal(&rates.reciprocal[from], count);
      reciprocal = rate.cwiseInverse();
      add_pulls(set, from, reciprocal, rates.pull);
      if (old) rate.array() *= Eigen::Map<const Vector>(&old->reciprocal[from], count).array();
      const Index whole = count / kLanes * kLanes;
      LogSum product;
      Vec least = lowest, most = highest;  // copies stay in registers
      for (Index n = 0; n < whole; n += kLanes) {
        const Vec ratio = load(&rate[n]);
        least = min(least, ratio), most = max(most, ratio);
        unweighted_ ? product.add(ratio)
                    : void(logs += load(weight_.data() + from + n) * log(ratio));
      }
      logs += product.total(), lowest = least, highest = most;
      for (Index n = whole; n < count; ++n) {
        lowest = min(lowest, splat(rate[n])), highest = max(highest, splat(rate[n]));
        logs[0] += weight_[from + n] * std::log(rate[n]);
      }
    });
    return {sum(logs), -largest(-lowest), largest(highest)};
  }

  void find_pulls(Set set, Rates& rates) const {
    if (set.empty()) return;
    rates.pull(set).setZero();
    for_each_block(kRows, [&](Index from, Index count) {
      const Eigen::Map<const Vector> reciprocal(&rates.reciprocal[from], count);
      add_pulls(set, from, reciprocal, rates.pull);
    });
  }

  // Minus the Hessian of the sum of logs, given the set's pulls. It only steers, so single
  // precision will do, once each column over the rate has its mean taken out: what the columns
  // have in common would drown their differences. It reads one block of rows in `thinning`.
  Eigen::MatrixXd curvature(Set set, const Rates& rates, Index thinning) const {
    const double usual = total_weight_ / double(size());
    const Vector mean = rates.pull(set) / total_weight_;
    Gram gram(std::ssize(set));
    Index n_read = 0;
    for_each_block(Gram::kRows, [&](Index from, Index count) {
      if (from / Gram::kRows % thinning != 0) return;
      n_read += count;
      const Block root = (weight_.segment(from, count) * (1 / usual)).cwiseSqrt();
      const Block scale =
          root.cwiseProduct(Eigen::Map<const Vector>(&rates.reciprocal[from], count));
      gram.add(count, [&](Index j, float* __restrict to) {
        const double *column = columns_.col(set[j]).data() + from, unit = 1 / (mean[j] + 1e-250);
        for (Index n = 0; n < count; ++n) to[n] = float(column[n] * scale[n] * unit - root[n]);
      });
    });
    Eigen::MatrixXd hessian = total_weight_ / double(n_read) * gram.total();
    hessian.diagonal() = hessian.diagonal().array() * (1 + 1e-6) + 1e-10 * total_weight_;
    hessian = mean.asDiagonal() * (hessian.array() + total_weight_).matrix() * mean.asDiagonal();
    hessian.diagonal().array() += 1e-250;
    return hessian;
  }

 private:
  static constexpr Index kRows = 512;  // a block whose columns stay in the cache
  using Block = Eigen::Matrix<double, Eigen::Dynamic, 1, 0, kRows>;

  // The dot products of all pairs of columns, by tiles over short blocks. Eigen's rank update packs
  // its operands, which for the usual few columns takes longer than the products.
  class Gram {
   public:
    static constexpr Index kRows = 512;

    explicit Gram(Index size)
        : size_(size),
          padded_(n_chunks(size, kTile) * kTile),
          block_(padded_ * kVectors),
          sums_(Eigen::MatrixXd::Zero(padded_, padded_)) {
      std::fill(block_.begin() + size * kVectors, block_.end(), Floats{});
    }

    // fill(j, to) writes the block's `count` entries of column j.
    template <class F>
    void add(Index count, F fill) {
      const Index used = n_chunks(count, 2 * kLanes);
      for (Index j = 0; j < size_; ++j) {
        block_[j * kVectors + used - 1] = Floats{};
        fill(j, reinterpret_cast<float*>(&block_[j * kVectors]));
      }
      for (Index i = 0; i < padded_; i += kTile) {
        for (Index j = 0; j <= i; j += kTile) add_tile(i, j, used);
      }
    }

    Eigen::MatrixXd total() const {
      return sums_.topLeftCorner(size_, size_).selfadjointView<Eigen::Upper>();
    }

   private:
    using Floats = float __attribute__((vector_size(sizeof(Vec))));
    static constexpr Index kTile = kLanes == 8 ? 4 : 3, kVectors = kRows / (2 * kLanes) + 1;

    void add_tile(Index i, Index j, Index used) {
      Floats tile[kTile * kTile] = {};
      for (Index n = 0; n < used; ++n) {
        for (Index a = 0; a < kTile; ++a) {
          for (Index b = 0; b < kTile; ++b)
            tile[a * kTile + b] += block_[(i + a) * kVectors + n] * block_[(j + b) * kVectors + n];
        }
      }
      float totals[16];
      sum_each<kTile * kTile>(tile, totals);
      for (Index a = 0; a < kTile; ++a) {
        for (Index b = 0; b < kTile; ++b) sums_(j + b, i + a) += totals[a * kTile + b];
      }
    }

    // Adds up each of the vectors, by folding pairs of them into one until each has a single lane.
    template <int kCount, int kWidth = 2 * kLanes>
    [[gnu::always_inline]] static void sum_each(Floats* vectors, float* totals) {
      if constexpr (kWidth == 1) {
        std::memcpy(totals, vectors, kCount * sizeof(Floats));
      } else {
#pragma GCC unroll 8
        for (int k = 0; k < kCount; k += 2) {
          const Floats a = vectors[k], b = vectors[std::min(k + 1, kCount - 1)];
          vectors[k / 2] = [&]<int... l>(std::integer_sequence<int, l...>) {
            return __builtin_shufflevector(a, b, 2 * l...) +
                   __builtin_shufflevector(a, b, 2 * l + 1 ...);
          }(std::make_integer_sequence<int, 2 * kLanes>{});
        }
        sum_each<(kCount + 1) / 2, kWidth / 2>(vectors, totals);
      }
    }

    Index size_, padded_;
    Buffer<Floats> block_;
    Eigen::MatrixXd sums_;
  };

  template <class F>
  void for_each_block(Index length, F visit) const {
    for (Index from = 0; from < size(); from += length) {
      visit(from, std::min(length, size() - from));
      if (from % 16384 == length) poll_interrupt();
    }
  }

  // Adds X x from row `from` on, reading only the columns in use, several at a time.
  void add_product(Set set, const Vector& x, Index from, Block& total) const {
    const auto term = [&](Index k) {
      return x[set[k]] * columns_.col(set[k]).segment(from, total.size());
    };
    Index k = 0;
    for (; k + 4 <= std::ssize(set); k += 4)
      total += term(k) + term(k + 1) + term(k + 2) + term(k + 3);
    for (; k < std::ssize(set); ++k) total += term(k);
  }

  // Adds the columns' weighted products with `factors`, from row `from` on.
  void add_pulls(Set set, Index from, Block factors, Vector& pulls) const {
    if (!unweighted_) factors.array() *= weight_.segment(from, factors.size()).array();
    const Index size = std::ssize(set), whole = factors.size() / kLanes * kLanes;
    const Index ahead = std::min(kRows, columns_.rows() - from - whole);  // the next block
    for (Index k = 0; k < size; k += kLanes) {
      const double* columns[kLanes];
      for (int l = 0; l < kLanes; ++l)
        columns[l] = columns_.col(set[std::min(k + l, size - 1)]).data() + from;
      Vec sums[kLanes] = {}, total{};
      for (Index n = 0; n < whole; n += kLanes) {
        for (int l = 0; l < kLanes; ++l) {
          sums[l] += load(columns[l] + n) * load(factors.data() + n);
          __builtin_prefetch(columns[l] + n + ahead, 0, 2);
        }
      }
      transpose(sums);
      for (const Vec part : sums) total += part;
      for (Index n = whole; n < factors.size(); ++n)
        total += factors[n] * lanes([&](int l) { return columns[l][n]; });
      for (int l = 0; l < kLanes && k + l < size; ++l) pulls[set[k + l]] += total[l];
    }
  }

  Eigen::Ref<const Eigen::MatrixXd> columns_;
  Eigen::Ref<const Vector> weight_;
  double floor_, total_weight_;
  bool unweighted_;
};

}  // namespace cohawkes
