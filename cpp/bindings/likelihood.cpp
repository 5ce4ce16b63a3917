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

// Kept while the decays stay the same, since a slow one looks back over all the history.
std::shared_ptr<const Segments> segments_of(const HeldSequences& held,
                                            std::span<const double> decay) {
  std::shared_ptr<const Segments> segments = held.segments;
  if (!segments || !std::ranges::equal(segments->decay, decay)) {
    const Schedule& schedule = schedule_of(held);
    py::gil_scoped_release released;
    segments = std::make_shared<const Segments>(held.view, schedule, decay);
  }
  return held.segments = segments;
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
  const auto segments = segments_of(held, {decay.data(), std::size_t(n)});
  with_free_shape(n, [&]<class S>(S shape) {
    py::gil_scoped_release released;
    Pooled<S, kOrder>(shape, natural, weights.data())
        .evaluate(held.view, schedule, *segments, found);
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

constexpr const char* kPooledParameters = R"(Parameters
----------
times : array or Sequences
    Event times, sorted within each sequence. `Sequences` brings its own offsets and windows.
baseline : float
    The rate of events that no other sets off.
excitation, decay : float or (P,) array
    For each time scale, the offspring of an event and one over their mean delay.
offsets : (N + 1,) integers, optional
    Sequence ``i`` is ``times[offsets[i]:offsets[i + 1]]``. By default there is one.
start : float or (N,) array, optional
    By default a window opens at its first event, which is not scored.
end : float or (N,) array, optional
    By default all windows close at the latest time.
weights : (N,) array, optional
    How much each sequence counts.

Returns
-------
value : float
    The total log-likelihood, in nats.
)";

constexpr const char* kGradient = R"(gradient : (1 + 2 P,) array
    In the baseline, the excitations and the decays.
)";

constexpr const char* kHessian = R"(hessian : (1 + 2 P, 1 + 2 P) array
    In the same order.
)";

constexpr const char* kRecursion = R"(
For each event, the sum of exp(-decay * age) over earlier events of its sequence.

Parameters
----------
times : array
    Event times, sorted within each sequence.
decay : float
    How fast an event fades.
offsets : (N + 1,) integers, optional
    Where each sequence begins in `times`. By default there is one.

Returns
-------
array
    One sum for each of `times`. Events at one instant do not count for each other.
)";

constexpr const char* kLogLikelihoods = R"(
The log-likelihood of each sequence under each of its sets of parameters.

Parameters
----------
sequences : Sequences
    N sequences.
particles : (N or 1, S, 1 + 2 P) array
    S sets of a baseline, P excitations and P decays.

Returns
-------
(N, S) array
    In nats.
)";

}  // namespace

void bind_likelihood(py::module_& module) {
  const auto define = [&](const char* name, auto function, const std::string& summary,
                          const std::string& results) {
    module.def(name, function, "times"_a, "baseline"_a, "excitation"_a, "decay"_a,
               "offsets"_a = py::none(), "start"_a = py::none(), "end"_a = py::none(),
               "weights"_a = py::none(), (summary + "\n\n" + kPooledParameters + results).c_str());
  };
  define("log_likelihood", &pooled<0>, "The log-likelihood of sequences without sources.", "");
  define("gradient", &pooled<1>,
         "The log-likelihood of sequences without sources, and its gradient.", kGradient);
  define("hessian", &pooled<2>,
         "The log-likelihood of sequences without sources, with two derivatives.",
         std::string(kGradient) + kHessian);
  module.def("recursion", &recursion_of, "times"_a, "decay"_a, "offsets"_a = py::none(),
             kRecursion);
  module.def("log_likelihoods", &log_likelihoods, "sequences"_a, "particles"_a, kLogLikelihoods);
}

}  // namespace cohawkes
