#include <optional>

#include "bindings/univariate.hpp"
#include "univariate/pooled.hpp"

namespace cohawkes {
namespace {

using Arg = py::handle;

// `times` as Sequences: as given, or checked now and kept in `made`.
const HeldSequences& as_sequences(Arg times, Arg offsets, Arg start, Arg end,
                                  std::optional<HeldSequences>& made) {
  if (!py::isinstance<HeldSequences>(times)) {
    return made.emplace(hold_sequences(times, offsets, start, end, Py_None));
  }
  if (!offsets.is_none() || !start.is_none() || !end.is_none()) {
    fail("Sequences already holds offsets, start and end; leave them out");
  }
  return times.cast<const HeldSequences&>();
}

template <int kOrder>
py::object pooled(Arg times, Arg baseline_in, Arg excitation_in, Arg decay_in, Arg offsets,
                  Arg start, Arg end, Arg weights_in) {
  const Numbers baseline("baseline", baseline_in), excitation("excitation", excitation_in),
      decay("decay", decay_in);
  const int n = check_scales("decay", decay.within(kSlowestDecay, kLargest).size());
  if (baseline.within(0, kLargest).size() != 1) fail("baseline must be one number");
  if (excitation.within(0, kLargest).size() != n) {
    fail("excitation has ", excitation.size(), " values, but decay has ", n);
  }
  constexpr int kRoom = 1 + 2 * kMaxScales;
  double natural[kRoom], found[1 + kRoom + kRoom * kRoom];
  natural[0] = *baseline.data();
  for (int p = 0; p < n; ++p)
    natural[1 + p] = excitation.data()[p], natural[1 + n + p] = decay.data()[p];

  std::optional<HeldSequences> made;
  const HeldSequences& held = as_sequences(times, offsets, start, end, made);
  Input<double> weights;
  if (!weights_in.is_none()) {
    weights = Input<double>("weights", weights_in, {held.view.size()}).within(0, kLargest);
  }
  const Schedule& schedule = schedule_of(held);
  with_free_shape(n, [&]<class S>(S shape) {
    py::gil_scoped_release released;
    Pooled<S, kOrder>(shape, natural, weights.data()).evaluate(held.view, schedule, found);
  });
  if constexpr (kOrder == 0) return py::float_(found[0]);
  const int size = 1 + 2 * n;
  const double* const last = found + 1 + size + (kOrder == 2 ? size * size : 0);
  if (!std::all_of(std::as_const(found) + 1, last, [](double x) { return std::isfinite(x); })) {
    fail("the derivatives are not finite: an event has an intensity of 0, or nearly");
  }
  py::object gradient = new_array({size}, found + 1);
  if constexpr (kOrder == 1) return py::make_tuple(found[0], gradient);
  return py::make_tuple(found[0], gradient, new_array({size, size}, found + 1 + size));
}

py::array recursion_of(Arg times, double decay, Arg offsets) {
  if (!(kSlowestDecay <= decay && decay <= kLargest))
    fail("decay=", decay, " must be positive and finite");
  const py::float_ end(kLargest);
  const HeldSequences held = hold_sequences(times, offsets, Py_None, end, Py_None);
  Output<> r({std::ssize(held.view.times)});
  {
    py::gil_scoped_release released;
    recursion(held.view, decay, r.data);
  }
  return r.array;
}

py::array log_likelihoods(const HeldSequences& held, Arg particles_in) {
  const Sequences& data = held.view;
  const Input<double> particles = read_particles(particles_in, data.size());
  const Index count = particles.shape(1), width = particles.shape(2);
  const Index stride = particles.shape(0) == 1 ? 0 : count * width;
  const Schedule& schedule = schedule_of(held);
  Output<> values({data.size(), count});
  const auto run = [&]<class S>(S shape) {
    py::gil_scoped_release released;
    for_each_bundle(
        shape, data, schedule, count, [&](const Bundle<S>& bundle, LaneIds ids, Index s) {
          Vec natural[S::kRoom];
          for (int j = 0; j < shape.size(); ++j) {
            natural[j] = lanes([&](int l) { return particles[ids[l] * stride + s * width + j]; });
          }
          Derivatives<S> found;
          bundle.template evaluate<0>(natural, found);
          ids.scatter(found.value, values.data + s, count);
        });
  };
  with_free_shape(int(width / 2), run);
  return values.array;
}

}  // namespace

void bind_likelihood(py::module_& module) {
  const auto define = [&](const char* name, auto function, const char* doc) {
    module.def(name, function, "times"_a, "baseline"_a, "excitation"_a, "decay"_a,
               "offsets"_a = py::none(), "start"_a = py::none(), "end"_a = py::none(),
               "weights"_a = py::none(), doc);
  };
  define("log_likelihood", &pooled<0>, "The total log-likelihood of univariate sequences.");
  define("gradient", &pooled<1>, "(value, gradient) in baseline, excitations and decays.");
  define("hessian", &pooled<2>, "(value, gradient, Hessian) in baseline, excitations and decays.");
  module.def("recursion", &recursion_of, "times"_a, "decay"_a, "offsets"_a = py::none(),
             "For each event, the sum of exp(-decay * age) over earlier events of its sequence.");
  module.def("log_likelihoods", &log_likelihoods, "sequences"_a, "particles"_a,
             "The (N, S) log-likelihoods of each sequence under each of its parameter sets.");
}

}  // namespace cohawkes
