// The Python types Intensity and SequencePredictor: checked arrays, kept alive for their views.
#pragma once

#include "bindings/arrays.hpp"
#include "intensity/intensity.hpp"

namespace cohawkes::sequence {

struct HeldIntensity {
  std::vector<Input<double>> arrays;
  Intensity view;
  Index n_subjects = kAny;  // where the parameters differ by subject
};

struct HeldStreams {
  std::shared_ptr<const HeldIntensity> intensity;
  HeldSequences own, received;
  std::vector<Input<double>> arrays;
  Streams view;
  std::shared_ptr<const HeldStreams> mail;

  Index size() const { return own.view.size(); }
};

using PredictorClass = py::class_<HeldStreams, std::shared_ptr<HeldStreams>>;

void bind_gradient(PredictorClass& predictor);

}  // namespace cohawkes::sequence
