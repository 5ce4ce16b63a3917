#include "fit/gradient.hpp"

#include "bindings/intensity.hpp"

namespace cohawkes::sequence {
namespace {

py::dict gradient_of(const HeldStreams& self, py::handle weights_in) {
  const Intensity& model = self.intensity->view;
  if (self.view.memory.data || model.excitation.by_subject) {
    fail("the gradient needs whole sequences, and parameters that they all share");
  }
  Input<double> weights;
  if (!weights_in.is_none())
    weights = Input<double>("weights", weights_in, {self.size()}).within(0, kLargest);
  const RowPlan plan(self.view);
  const Pacing& pacing = model.pacing;
  const Index r = plan.n_rows, k = model.n_components, n = self.size();
  py::dict result;
  const auto zeros = [&](const char* name, std::initializer_list<py::ssize_t> shape) {
    Output<> made(shape);
    std::fill_n(made.data, made.array.size(), 0.0);
    result[name] = made.array;
    return made.data;
  };
  const Gradient out{zeros("baseline", {r, k, 2}),
                     zeros("columns", {r, k, model.n_columns, 3}),
                     zeros("ages", {r, k, model.n_ages, 2}),
                     zeros("leaving", {r, k, 3}),
                     zeros("drift", {r, k, 1}),
                     zeros("gap", {r, 3, pacing.gap.gradient_size() / 3}),
                     zeros("own_weight", {r}),
                     zeros("rhythm", {pacing.shared.gradient_size() + pacing.days.gradient_size()}),
                     zeros("value", {n}),
                     zeros("responsibility", {n, k}),
                     zeros("log_scale", {n})};
  result["first_row"] = py::array_t<Index>(n, plan.first_row.data());
  {
    py::gil_scoped_release released;
    gradient(model, self.view, plan, weights.data(), out);
  }
  return result;
}

}  // namespace

void bind_gradient(PredictorClass& predictor) {
  predictor.def("gradient", &gradient_of, "weights"_a = py::none(),
                "By name: each sequence's value, and rows that sum to the gradient in the logs of "
                "the intensity's parameters. See cpp/fit/gradient.hpp.");
}

}  // namespace cohawkes::sequence
