// Arguments that the cascade bindings share.
#pragma once

#include "bindings/arrays.hpp"
#include "cascade/excitation.hpp"
#include "cascade/profile.hpp"

namespace cohawkes {

inline Kernel read_kernel(const Cascades& data, py::handle decay_in, py::handle shares_in) {
  const Numbers decay("decay", decay_in), shares("shares", shares_in);
  const std::size_t n = check_scales("decay", decay.within(kSlowestDecay, kLargest).size());
  const double whole = 1;
  if (shares_in.is_none() ? n != 1 : shares.within(0, 1e6).size() != decay.size()) {
    fail("shares must have one value for each of the ", n, " decays");
  }
  return {{decay.data(), n}, {shares_in.is_none() ? &whole : shares.data(), n}, data.lag > 0};
}

// The tuple (baseline, sender, receiver or None, own).
struct GivenFactors {
  static constexpr double kLimit = 1e50;  // two of them are multiplied

  Input<double> baseline, sender, receiver, own;

  GivenFactors(const Cascades& data, const py::tuple& given) {
    if (given.size() != 4) fail("factors must be (baseline, sender, receiver, own)");
    const Index m = data.n_sources();
    const bool vanilla = given[2].is_none();
    baseline = Input<double>("baseline", given[0], {m}).within(0, kLargest);
    sender = Input<double>("sender", given[1], {m, vanilla ? m : kAny}).within(0, kLimit);
    if (sender.shape(1) < 1) fail("sender must have at least one column");
    if (!vanilla)
      receiver = Input<double>("receiver", given[2], {m, sender.shape(1)}).within(0, kLimit);
    own = Input<double>("own", given[3], {m})
              .within(data.timeline.gate_all() ? -kLargest : 0, kLargest);
    for (Index v = 0; v < m; ++v) {
      const double diagonal = view().received(v, sender.data() + v * sender.shape(1));
      if (own[v] < -diagonal * (1 + 1e-12))
        fail("own[", v, "]=", own[v], " makes the diagonal negative");
    }
  }

  Factors view() const {
    return {baseline.data(), sender.data(), receiver.data(), own.data(), sender.shape(1)};
  }
};

// The tuple (senders, targets).
inline std::shared_ptr<const Pairs> read_pairs(Index n_sources, const py::tuple& given) {
  if (given.size() != 2) fail("pairs must be (senders, targets)");
  const auto last = Source(n_sources - 1);
  const auto from = Input<Source>("senders", given[0], {kAny}).within(0, last);
  const auto to = Input<Source>("targets", given[1], {from.size()}).within(0, last);
  for (Index j = 0; j < from.size(); ++j) {
    if (from[j] == to[j]) fail("pair ", j, " joins source ", from[j], " to itself; use own");
  }
  return std::make_shared<Pairs>(n_sources, from.span(), to.span());
}

// The tuple (decay, same_bin, sender, receiver, own, pair, fertility); all but the last end in the
// time scales. Rows are padded to a multiple of `lanes`.
inline Excitation read_excitation(const Cascades& data, std::shared_ptr<const Pairs> pairs,
                                  const py::tuple& given, Index n_age_steps, int lanes) {
  if (given.size() != 7)
    fail("excitation must be (decay, same_bin, sender, receiver, own, pair, fertility)");
  constexpr double kLimit = GivenFactors::kLimit;
  const auto decay = Input<double>("decay", given[0], {kAny}).within(kSlowestDecay, kLargest);
  const Index m = data.n_sources(), n = decay.size();
  if (n > 4 * kMaxScales) fail("decay has ", n, " values, over the limit of ", 4 * kMaxScales);
  const auto same = Input<double>("same_bin", given[1], {n}).within(0, data.lag * (1 - 1e-9));
  const auto sender = Input<double>("sender", given[2], {m, kAny, n}).within(0, kLimit);
  const auto receiver =
      Input<double>("receiver", given[3], {m, sender.shape(1), n}).within(0, kLimit);
  const auto own = Input<double>("own", given[4], {m, n}).within(-kLargest, kLargest);
  const auto pair = Input<double>("pair", given[5], {pairs->size(), n}).within(0, kLargest);
  const ExcitationLayout at{m, sender.shape(1), pairs->size(), int(n),
                            int(n_chunks(n, lanes) * lanes)};
  Excitation e{std::move(pairs), at, std::vector<double>(at.size())};
  std::fill_n(e.values.begin(), at.width, 1.0);
  double* to = e.values.data();
  for (const auto* array : {&decay, &same, &sender, &receiver, &own, &pair}) {
    for (Index j = 0; j < array->size(); j += n, to += at.width)
      std::copy_n(array->data() + j, n, to);
  }
  const Kernel kernel(decay.span(), decay.span(), data.lag > 0);
  std::copy(kernel.decay.begin(), kernel.decay.end(), e.values.begin());
  const auto fertility = Input<double>("fertility", given[6], {kAny}).within(0, kLimit);
  e.fertility.assign(fertility.span().begin(), fertility.span().end());
  if (fertility.size() > 0 &&
      (fertility.size() != n_age_steps || data.timeline.n_segments() > 1 || e.reaches_own_bin()))
    fail("fertility needs one value for each age step, no exposure and no same_bin");
  return e;
}

// The tuple (ages, knots).
inline ProfileSteps read_steps(const py::tuple& given) {
  if (given.size() != 2) fail("steps must be (ages, knots)");
  const auto sorted = [](const char* name, py::handle value, double least) {
    const auto times = Input<double>(name, value, {kAny}).within(least, kLargest);
    if (!std::is_sorted(times.span().begin(), times.span().end())) fail(name, " must be sorted");
    return std::vector(times.span().begin(), times.span().end());
  };
  return {sorted("ages", given[0], 0), sorted("knots", given[1], -kLargest)};
}

// The tuple (by source, by age, by beat).
struct GivenRates {
  Input<double> by_source, by_age, by_beat;

  GivenRates(const py::tuple& given, Index n_sources, const ProfileSteps& steps, double least) {
    if (given.size() != 3) fail("baseline must be (by source, by age, by beat)");
    by_source = Input<double>("baseline", given[0], {n_sources}).within(least, kLargest);
    by_age = Input<double>("by_age", given[1], {steps.n_age_steps()}).within(1e-50, 1e50);
    by_beat = Input<double>("by_beat", given[2], {steps.n_beats()}).within(1e-50, 1e50);
  }
};

// None, or the tuple (each cascade's shape, the rate).
struct GivenPopularity {
  Input<double> shape;
  double rate = 1;

  GivenPopularity(const Cascades& data, const py::object& given) {
    if (given.is_none()) return;
    const py::tuple both(given);
    if (both.size() != 2) fail("popularity must be (shapes, rate)");
    shape = Input<double>("shapes", both[0], {std::ssize(data.windows)}).within(0.01, 1e12);
    rate = Input<double>("rate", both[1], {}).within(1e-12, 1e12)[0];
  }
};

void bind_cascade_parts(py::module_& module);

}  // namespace cohawkes
