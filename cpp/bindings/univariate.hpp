// Arguments that the univariate bindings share.
#pragma once

#include "bindings/arrays.hpp"
#include "univariate/schedule.hpp"

namespace cohawkes {

// Made on first use. Call with the GIL held.
inline const Schedule& schedule_of(const HeldSequences& held) {
  if (!held.schedule) held.schedule = std::make_shared<const Schedule>(held.view);
  return *held.schedule;
}

// Parameters of shape (N or 1, S, 1 + 2 P).
inline Input<double> read_particles(py::handle given, Index n_sequences) {
  auto values = Input<double>("particles", given, {kAny, kAny, kAny}).within(0, kLargest);
  const Index width = values.shape(2);
  if ((values.shape(0) != 1 && values.shape(0) != n_sequences) || values.shape(1) < 1 ||
      width % 2 == 0) {
    fail("particles must have shape (", n_sequences, " or 1, S, 1 + 2 P), not (", values.shape(0),
         ", ", values.shape(1), ", ", width, ")");
  }
  const int n_scales = check_scales("particles", width / 2);
  for (Index row = 0; row < values.size(); row += width) {
    for (Index j = row + 1 + n_scales; j < row + width; ++j) {
      if (values[j] < kSlowestDecay)
        fail("particles[", j, "]=", values[j], " is a decay below 1e-100");
    }
  }
  return values;
}

}  // namespace cohawkes
