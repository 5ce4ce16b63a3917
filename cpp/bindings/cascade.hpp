// Arguments that the cascade bindings share.
#pragma once

#include "bindings/arrays.hpp"
#include "cascade/cascades.hpp"

namespace cohawkes {

inline Shapes read_shapes(const Cascades& data, py::handle decay_in, py::handle shares_in) {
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

}  // namespace cohawkes
