#include "bindings/cascade.hpp"

#include "cascade/plain/likelihood.hpp"
#include "cascade/plain/vanilla.hpp"

namespace cohawkes {
namespace {

using Arg = py::handle;

std::shared_ptr<Cascades> make_cascades(const HeldSequences& held, Arg source_in, Index n_sources,
                                        const py::object& exposure, const std::string& gate,
                                        bool discrete, Arg weights_in) {
  if (n_sources < 1 || n_sources > 100'000'000)
    fail("n_sources=", n_sources, " must lie between 1 and 1e8");
  if (gate != "all" && gate != "cross") fail("gate='", gate, "' must be 'all' or 'cross'");
  const auto source = Input<Source>("source", source_in, {std::ssize(held.view.times)})
                          .within(0, Source(n_sources - 1));
  Input<double> weights, time, size, active;
  Input<Index> offsets;
  if (!weights_in.is_none())
    weights = Input<double>("weights", weights_in, {held.view.size()}).within(0, 1e15);
  if (!exposure.is_none()) {
    const py::tuple rows(exposure);
    if (rows.size() != 4) fail("exposure must be (offsets, time, size, active)");
    offsets = Input<Index>("exposure offsets", rows[0], {n_sources + 1});
    time = Input<double>("exposure time", rows[1], {kAny});
    size = Input<double>("exposure size", rows[2], {time.size()}).within(0, 1e50);
    active = Input<double>("exposure active", rows[3], {time.size()}).within(0, 1);
    check_offsets("exposure offsets", offsets.span(), time.size());
    check_sorted("exposure time", time.span(), offsets.span());
  }
  py::gil_scoped_release released;
  Timeline timeline(n_sources, {offsets.span(), time.span(), size.span(), active.span()},
                    gate == "all");
  return std::make_shared<Cascades>(held.view, source.span(), std::move(timeline), discrete,
                                    weights.data());
}

// (value, by factor, by decay, by share), as views of one flat array.
py::tuple unflatten(const KernelTerms& terms, const Factors& factors, const Output<>& flat,
                    bool by_kernel) {
  const GradientLayout at(terms, factors);
  const Index m = terms.data().n_sources(), scales = terms.kernel().size();
  const auto part = [&](bool present, Index from, std::vector<Index> shape) -> py::object {
    if (!present) return py::none();
    return py::array_t<double>(std::move(shape), flat.data + from, flat.array);
  };
  const py::tuple by_factor = py::make_tuple(
      part(true, at.baseline, {m}), part(true, at.sender, {m, factors.rank}),
      part(factors.receiver, at.receiver, {m, factors.rank}), part(true, at.own, {m}));
  return py::make_tuple(flat.data[0], by_factor, part(by_kernel, at.decay, {scales}),
                        part(by_kernel, at.share, {scales}));
}

template <Want kWant>
py::object evaluate(const KernelTerms& terms, const py::tuple& factors_in) {
  const GivenFactors given(terms.data(), factors_in);
  const Factors factors = given.view();
  const GradientLayout at(terms, factors);
  Output<> flat({kWant == Want::kValue ? at.sender : at.size});
  const bool slopes = kWant == Want::kGradient && terms.has_slopes();
  {
    py::gil_scoped_release released;
    slopes ? cascade_pass<Want::kKernelGradient>(terms, factors, flat.data)
           : cascade_pass<kWant>(terms, factors, flat.data);
  }
  if constexpr (kWant == Want::kValue) return py::float_(flat.data[0]);
  py::tuple all = unflatten(terms, factors, flat, slopes);
  if constexpr (kWant == Want::kCurvature) return all[1];
  return all;
}

py::tuple compensator(const KernelTerms& terms, const py::tuple& factors_in) {
  const GivenFactors given(terms.data(), factors_in);
  const Factors factors = given.view();
  const Index size = GradientLayout(terms, factors).size;
  Output<> flat({size});
  std::fill_n(flat.data, size, 0.0);
  subtract_compensator<true>(terms, factors, flat.data);
  std::transform(flat.data, flat.data + size, flat.data, std::negate());
  return unflatten(terms, factors, flat, true);
}

py::tuple solve_vanilla(const KernelTerms& terms, Arg baseline_in, Arg excitation_in,
                        Arg allowed_in, double l1, double l2, double tolerance, Index max_iter,
                        double least_baseline) {
  const Index m = terms.data().n_sources();
  const auto start = Input<double>("baseline", baseline_in, {m}).within(0, kLargest);
  const auto matrix = Input<double>("excitation", excitation_in, {m, m}).within(0, kLargest);
  const auto allowed =
      allowed_in.is_none() ? Input<double>() : Input<double>("allowed", allowed_in, {m, m});
  for (const double option : {l1, l2, tolerance, least_baseline}) {
    if (!(0 <= option && option <= kLargest))
      fail("l1, l2, tolerance and least_baseline must be finite and not negative");
  }
  Output<> baseline({m}), excitation({m, m}), gain({m});
  std::copy_n(start.data(), m, baseline.data);
  std::copy_n(matrix.data(), m * m, excitation.data);
  std::vector<PoissonFit::Result> results(m);
  {
    py::gil_scoped_release released;
    VanillaFit(terms, {allowed.data(), l1, l2, tolerance, max_iter, least_baseline})
        .run(baseline.data, excitation.data, results.data());
  }
  Index iterations = 0;
  double value = -terms.data().log_factorials;
  for (Index v = 0; v < m; ++v) {
    value += results[v].value;
    gain.data[v] = results[v].gain;
    iterations = std::max(iterations, results[v].iterations);
  }
  return py::make_tuple(baseline.array, excitation.array, value, gain.array, iterations);
}

py::array source_recursion(const Cascades& data, double decay) {
  const Kernel kernel = read_kernel(data, py::float_(decay), Py_None);
  const Index m = data.n_sources();
  Output<> r({data.n_events(), m});
  {
    py::gil_scoped_release released;
    SourceRecursion(data, kernel.decay[0]).fill(r.data);
  }
  return r.array;
}

constexpr const char* kCascades = R"(
Sequences with a source for each event, packed once.

Parameters
----------
sequences : Sequences
    N cascades.
source : integers
    The source of each of their times, from 0.
n_sources : int
    Their number, M.
exposure : tuple, optional
    (offsets by source, time, size, active). A row holds until its source's next.
gate : {"all", "cross"}
    Whether an inactive source is silent, or only deaf to the others.
discrete : bool
    Whether times are bin numbers. A window then scores the bins in [start, end).
weights : (N,) array, optional
    How much each cascade counts.
)";

constexpr const char* kRecursion = R"(
For each event, the sum of exp(-decay * age) over each source's earlier events.

Parameters
----------
decay : float
    How fast an event fades.

Returns
-------
(events, M) array
    The sums.
)";

constexpr const char* kLikelihood = R"(
The likelihood of cascades under one kernel, whose exponentials it keeps.

Parameters
----------
cascades : Cascades
    The events.
decay : float or (P,) array
    One over the mean delay of an offspring, for each time scale.
shares : (P,) array, optional
    The share of offspring on each time scale.
kernel_gradient : bool
    Whether `gradient` also gives the slopes in the decays and shares.
)";

constexpr const char* kValue = R"(
The log-likelihood.

Parameters
----------
factors : tuple
    (baseline, sender, receiver, own), for the excitation sender @ receiver.T + diag(own).

Returns
-------
float
    In nats.
)";

constexpr const char* kGradient = R"(
The log-likelihood and its gradient.

Parameters
----------
factors : tuple
    (baseline, sender, receiver, own), for the excitation sender @ receiver.T + diag(own).

Returns
-------
value : float
    In nats.
by_factor : tuple
    Shaped like the factors.
by_decay, by_share : (P,) arrays or None
    With `kernel_gradient`.
)";

constexpr const char* kCurvature = R"(
About minus the Hessian's diagonal, with which to scale an optimiser.

Parameters
----------
factors : tuple
    (baseline, sender, receiver, own), for the excitation sender @ receiver.T + diag(own).

Returns
-------
tuple
    Shaped like the factors.
)";

constexpr const char* kSolveVanilla = R"(
The best baselines and full matrix for this kernel, by Newton's method.

Parameters
----------
baseline, excitation : (M,) and (M, M) arrays
    A start, or zeros.
allowed : (M, M) array, optional
    Where it is 0, so is the excitation.
l1, l2 : float
    Penalties on the excitations.
tolerance : float
    The gain left at which it stops.
max_iter : int
    The most steps for any one target.
least_baseline : float
    No baseline goes below this.

Returns
-------
baseline, excitation : arrays
    The optimum.
value : float
    The penalised log-likelihood there.
gain_left : (M,) array
    By target.
n_iter : int
    The steps taken.
)";

}  // namespace

void bind_cascade(py::module_& module) {
  py::class_<Cascades, std::shared_ptr<Cascades>>(module, "Cascades", py::module_local(), kCascades)
      .def(py::init(&make_cascades), "sequences"_a, "source"_a, "n_sources"_a, py::kw_only(),
           "exposure"_a = py::none(), "gate"_a = "all", "discrete"_a = false,
           "weights"_a = py::none())
      .def_property_readonly(
          "counts",
          [](const Cascades& data) { return new_array({data.n_sources()}, data.counts.data()); },
          "Each source's scored events.")
      .def_property_readonly(
          "exposure",
          [](const Cascades& data) { return new_array({data.n_sources()}, data.exposure.data()); },
          "Each source's size, integrated over the windows.")
      .def("recursion", &source_recursion, "decay"_a, kRecursion);
  py::class_<KernelTerms>(module, "CascadeLikelihood", py::module_local(), kLikelihood)
      .def(
          py::init([](std::shared_ptr<Cascades> data, Arg decay, Arg shares, bool kernel_gradient) {
            Kernel kernel = read_kernel(*data, decay, shares);
            py::gil_scoped_release released;
            return std::make_unique<KernelTerms>(std::move(data), std::move(kernel),
                                                 kernel_gradient);
          }),
          py::arg("cascades").none(false), "decay"_a, "shares"_a = py::none(), py::kw_only(),
          "kernel_gradient"_a = false)
      .def("value", &evaluate<Want::kValue>, "factors"_a, kValue)
      .def("gradient", &evaluate<Want::kGradient>, "factors"_a, kGradient)
      .def("compensator", &compensator, "factors"_a,
           "The expected number of scored events, with its slopes as `gradient` gives "
           "them.\n\n:meta private:")
      .def("curvature", &evaluate<Want::kCurvature>, "factors"_a, kCurvature)
      .def("solve_vanilla", &solve_vanilla, "baseline"_a, "excitation"_a, py::kw_only(),
           "allowed"_a = py::none(), "l1"_a = 0.0, "l2"_a = 0.0, "tolerance"_a = 1e-9,
           "max_iter"_a = 100, "least_baseline"_a = 0.0, kSolveVanilla);
  bind_cascade_parts(module);
}

}  // namespace cohawkes
