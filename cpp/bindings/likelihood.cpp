#include <optional>

#include "bindings/fast_call.hpp"
#include "bindings/univariate.hpp"
#include "univariate/pooled.hpp"
#include "univariate/tiny.hpp"

namespace cohawkes {
namespace {

using Arg = py::handle;

// `times` as Sequences: as given, or checked now and kept in `made`.
const HeldSequences& as_sequences(Arg times, Arg offsets, Arg start, Arg end,
                                  std::optional<HeldSequences>& made) {
  if (py::isinstance<py::array>(times) || !py::isinstance<HeldSequences>(times)) {
    return made.emplace(hold_sequences(times, offsets, start, end, Py_None));
  }
  if (!offsets.is_none() || !start.is_none() || !end.is_none()) {
    fail("Sequences already holds offsets, start and end; leave them out");
  }
  return times.cast<const HeldSequences&>();
}

// Answers a call on one sequence of a few events without the heap; false if it is another call.
template <int kOrder>
bool try_tiny(Arg times_in, Arg start_in, Arg end_in, const double* natural, double* found) {
  if (!py::isinstance<py::array>(times_in) && py::isinstance<HeldSequences>(times_in)) return false;
  const Input<double> times("times", times_in, {kAny});
  const Numbers start("start", start_in), end("end", end_in);
  const Index n = times.size();
  if (n == 0 || n > kTinyWindow) return false;
  check_sorted("times", times.span(), std::array{Index{0}, n});
  const Window window = make_window(times.span(), 0, 0, n, start.per_sequence(1),
                                    end_in.is_none() ? times[n - 1] : end.per_sequence(1)[0], {});
  if (!is_tiny(times.data(), window, natural[0])) return false;
  evaluate_tiny<kOrder>(times.data(), window, natural[0], natural[1], natural[2], found);
  return true;
}

template <int kOrder>
[[gnu::noinline]] void run_pooled(const HeldSequences& held, Arg weights_in, int n_scales,
                                  const double* natural, double* found) {
  Input<double> weights;
  if (!weights_in.is_none()) {
    weights = Input<double>("weights", weights_in, {held.view.size()}).within(0, kLargest);
  }
  const Schedule& schedule = schedule_of(held);
  const auto run = [&]<class S>(S shape) {
    py::gil_scoped_release released;
    Pooled<S, kOrder>(shape, natural, weights.data()).evaluate(held.view, schedule, found);
  };
  with_free_shape(n_scales, run);
}

struct PooledSignature {
  static constexpr std::array names{"times",   "baseline", "excitation", "decay",
                                    "offsets", "start",    "end",        "weights"};
  static constexpr std::size_t required = 4;
};

template <int kOrder>
py::object pooled(Arg times, Arg baseline_in, Arg excitation_in, Arg decay_in, Arg offsets,
                  Arg start, Arg end, Arg weights) {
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

  const bool plain = kOrder < 2 && n == 1 && offsets.is_none() && weights.is_none();
  if (!plain || !try_tiny<kOrder>(times, start, end, natural, found)) {
    std::optional<HeldSequences> made;
    run_pooled<kOrder>(as_sequences(times, offsets, start, end, made), weights, n, natural, found);
  }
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
  FastCall<PooledSignature, &pooled<0>>::define(
      module, "log_likelihood", "The total log-likelihood of univariate sequences.");
  FastCall<PooledSignature, &pooled<1>>::define(
      module, "gradient", "(value, gradient) in baseline, excitations and decays.");
  FastCall<PooledSignature, &pooled<2>>::define(
      module, "hessian", "(value, gradient, Hessian) in baseline, excitations and decays.");
  module.def("recursion", &recursion_of, "times"_a, "decay"_a, "offsets"_a = py::none(),
             "For each event, the sum of exp(-decay * age) over earlier events of its sequence.");
  module.def("log_likelihoods", &log_likelihoods, "sequences"_a, "particles"_a,
             "The (N, S) log-likelihoods of each sequence under each of its parameter sets.");
}

}  // namespace cohawkes
