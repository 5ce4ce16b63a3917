#include "bindings/univariate.hpp"
#include "univariate/meta.hpp"
#include "univariate/posterior.hpp"

namespace cohawkes {
namespace {

using Arg = py::handle;

constexpr double kLargestLog = 230;

// Identities in log coordinates, (K, D), and the fixed decays that complete them.
struct Identities {
  Input<double> theta;
  Numbers decay;
  Index count, size;
  int n_scales;

  Identities(Arg theta_in, Arg decay_in)
      : theta(
            Input<double>("identities", theta_in, {kAny, kAny}).within(-kLargestLog, kLargestLog)),
        decay("decay", decay_in),
        count(theta.shape(0)),
        size(theta.shape(1)) {
    const bool fixed = !decay_in.is_none();
    n_scales = check_scales(fixed ? "decay" : "identities",
                            fixed ? decay.within(kSlowestDecay, kLargest).size() : size / 2);
    if (count < 1 || size != 1 + n_scales * (fixed ? 1 : 2)) {
      fail("identities has shape (", count, ", ", size,
           "); it must be (K, 1 + 2 P), or (K, 1 + P) with P fixed decays");
    }
  }
};

py::tuple adapt(const HeldSequences& held, Arg identities_in, const std::string& rule, double eta,
                int steps, double nu, Arg decay) {
  const Identities identities(identities_in, decay);
  if (rule != "none" && rule != "maml" && rule != "fomaml" && rule != "reptile") {
    fail("rule='", rule, "' must be 'none', 'maml', 'fomaml' or 'reptile'");
  }
  if (!(0 <= eta && eta <= 1e6)) fail("eta=", eta, " must lie between 0 and 1e6");
  if (!(0 <= nu && nu <= 1e6)) fail("nu=", nu, " must lie between 0 and 1e6");
  if (steps < 1 || steps > kMaxMetaSteps)
    fail("steps=", steps, " must lie between 1 and ", kMaxMetaSteps);
  const MetaOptions options{rule == "maml"      ? MetaRule::kMaml
                            : rule == "reptile" ? MetaRule::kReptile
                                                : MetaRule::kFomaml,
                            rule == "none" ? 0 : steps, eta, nu};
  const Index k = identities.count, n = held.view.size(), d = identities.size;
  const Schedule& schedule = schedule_of(held);
  Output<> value({k, n}), adapted({k, n, d}), direction({k, n, d}), curvature({k, n, d, d});
  with_shape(identities.n_scales, identities.decay.data(), [&](auto shape) {
    py::gil_scoped_release released;
    MetaAdapter(shape, options)
        .run(held.view, schedule, identities.theta.data(), k,
             {value.data, adapted.data, direction.data, curvature.data});
  });
  return py::make_tuple(value.array, adapted.array, direction.array, curvature.array);
}

py::tuple run_posterior(const HeldSequences& held, Arg identities_in, Arg factors_in, Arg points_in,
                        Index n_prior_points, Arg decay, bool stable, bool as_particles) {
  const Identities identities(identities_in, decay);
  const Index k = identities.count, n = held.view.size(), d = identities.size;
  const auto factors = Input<double>("factors", factors_in, {k, d, d}).within(-1e3, 1e3);
  const auto points = Input<double>("points", points_in, {kAny, d}).within(-20, 20);
  if (n_prior_points < 0 || n_prior_points > points.shape(0)) {
    fail("n_prior_points=", n_prior_points, " must lie between 0 and ", points.shape(0));
  }
  const Priors priors{identities.theta.data(), factors.data(),  k,
                      points.data(),           points.shape(0), n_prior_points};
  const Schedule& schedule = schedule_of(held);
  const auto run = [&](const PosteriorResult& out) {
    with_shape<true>(identities.n_scales, identities.decay.data(), [&]<class S>(S shape) {
      py::gil_scoped_release released;
      Posterior<S>::run({shape, stable}, held.view, schedule, priors, out);
    });
  };
  if (as_particles) {
    const Index s = std::max<Index>(priors.n_points, 1);
    Output<> log_weight({n, k, s}), particles({n, k, s, 1 + 2 * identities.n_scales});
    run({nullptr, nullptr, nullptr, log_weight.data, particles.data});
    return py::make_tuple(log_weight.array, particles.array);
  }
  Output<> evidence({k, n}), first({k, n, d}), second({k, n, d, d});
  run({evidence.data, first.data, second.data, nullptr, nullptr});
  return py::make_tuple(evidence.array, first.array, second.array);
}

constexpr const char* kAdapt = R"(
Adapt each identity to each sequence, by gradient steps up its log-likelihood.

Parameters
----------
sequences : Sequences
    N sequences.
identities : (K, D) array
    For each identity, the logs of its baseline, P excitations and P decays.
rule : {"maml", "fomaml", "reptile", "none"}
    How the identity's own update is found.
eta : float
    The size of a step.
steps : int
    Their number.
nu : float
    The weight of the log-barrier.
decay : (P,) array, optional
    Fixed decays, which `identities` then leaves out.

Returns
-------
value : (K, N) array
    The objective after adaptation.
adapted, direction : (K, N, D) arrays
    The subject's log-parameters, and the way in which it pulls the identity.
curvature : (K, N, D, D) array
    For a Newton step of the identity.
)";

constexpr const char* kPosteriorParameters = R"(
Parameters
----------
sequences : Sequences
    N sequences.
identities : (K, D) array
    For each identity, the logs of its baseline, P excitations and P decays.
factors : (K, D, D) array
    Lower triangular. A subject's log-parameters are identity + factor @ z, with z standard normal.
points : (S, D) array
    Standard normal points, placed around each subject's mode. With none, the mode stands alone.
n_prior_points : int
    So many of the last points are placed by the prior instead.
decay : (P,) array, optional
    Fixed decays, which `identities` then leaves out.
stable : bool
    Whether excitations are given as odds against no offspring, so that their total is below 1.

Returns
-------
)";

constexpr const char* kMoments = R"(log_evidence : (K, N) array
    The log-likelihood, with z integrated out.
first : (K, N, D) array
    The posterior mean of z.
second : (K, N, D, D) array
    That of z z'.
)";

constexpr const char* kParticles = R"(log_weights : (N, K, S) array
    Their exponentials sum over S to the evidence.
particles : (N, K, S, 1 + 2 P) array
    Baselines, excitations and decays.
)";

}  // namespace

void bind_adaptation(py::module_& module) {
  module.def("adapt", &adapt, "sequences"_a, "identities"_a, "rule"_a = "maml", py::kw_only(),
             "eta"_a = 0.1, "steps"_a = 1, "nu"_a = 0.0, "decay"_a = py::none(), kAdapt);
  const auto define = [&](const char* name, bool as_particles, const std::string& summary) {
    const std::string doc = summary + kPosteriorParameters + (as_particles ? kParticles : kMoments);
    module.def(
        name,
        [as_particles](const HeldSequences& held, Arg identities, Arg factors, Arg points,
                       Index n_prior_points, Arg decay, bool stable) {
          return run_posterior(held, identities, factors, points, n_prior_points, decay, stable,
                               as_particles);
        },
        "sequences"_a, "identities"_a, "factors"_a, "points"_a, "n_prior_points"_a = 0,
        py::kw_only(), "decay"_a = py::none(), "stable"_a = false, doc.c_str());
  };
  define("posterior", false, "Each subject's posterior under each identity, as moments.\n");
  define("posterior_particles", true, "Each subject's posterior, as weighted parameters.\n");
}

}  // namespace cohawkes
