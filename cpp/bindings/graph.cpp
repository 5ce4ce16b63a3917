#include "bindings/arrays.hpp"
#include "graph/collapsed.hpp"
#include "graph/mean_field.hpp"

namespace cohawkes {
namespace {

using Arg = py::handle;

Input<Node> read_nodes(const char* name, Arg given, Index length, Index n_nodes) {
  return Input<Node>(name, given, {length}).within(0, Node(n_nodes - 1));
}

int check_communities(Index n) {
  if (n < 1 || n > kMaxCommunities)
    fail("there must be 1 to ", kMaxCommunities, " communities, not ", n);
  return static_cast<int>(n);
}

Adjacency make_adjacency(Index n_nodes, Arg tail_in, Arg head_in, bool both_ways) {
  if (n_nodes < 0 || n_nodes > INT32_MAX) fail("n_nodes=", n_nodes, " must lie between 0 and 2^31");
  const auto tail = read_nodes("tail", tail_in, kAny, n_nodes);
  const auto head = read_nodes("head", head_in, tail.size(), n_nodes);
  py::gil_scoped_release released;
  return {n_nodes, tail.span(), head.span(), both_ways};
}

template <auto field>
py::array view_of(const py::object& self) {
  const auto& values = self.cast<const Adjacency&>().*field;
  py::array view(std::ssize(values), values.data(), self);
  view.attr("flags").attr("writeable") = false;
  return view;
}

py::tuple sweep(const Adjacency& outgoing, const Adjacency* incoming, Arg own_in, Arg membership_in,
                Arg block_in, Arg total_in, double alpha, bool degree_corrected, Arg affinity_in) {
  const Index n = outgoing.size();
  if (incoming && incoming->size() != n) fail("incoming has ", incoming->size(), " nodes, not ", n);
  if (!(0 < alpha && alpha <= kLargest)) fail("alpha=", alpha, " must be positive and finite");
  const Input<double> own("own", own_in, {n, kAny});
  const int c = check_communities(own.shape(1));
  const Input<double> membership("membership", membership_in, {n, c});
  const auto block = Input<double>("block", block_in, {c, c}).within(0, 1);
  const auto total = Input<double>("total", total_in, {2, c}).within(0, kLargest);
  const auto affinity =
      affinity_in.is_none() ? Input<double>() : Input<double>("affinity", affinity_in, {n, c});
  Output<> new_own({n, c}), new_membership({n, c});
  const Sweep task{outgoing,         incoming,          c,
                   own.data(),       membership.data(), block.data(),
                   total.data(),     affinity.data(),   alpha,
                   degree_corrected, new_own.data,      new_membership.data};
  std::vector<double> sums(task.width());
  {
    py::gil_scoped_release released;
    collapsed_sweep(task, sums.data());
  }
  if (!std::isfinite(sums.back()))
    fail("own, membership and affinity must be finite and not negative");
  return py::make_tuple(new_own.array, new_membership.array, new_array({c, c}, &sums[0]),
                        new_array({c, c}, &sums[c * c]), new_array({2, c}, &sums[2 * c * c]),
                        sums.back());
}

struct PairArguments {
  Input<double> expected_log, log_block;
  int n;

  PairArguments(Arg expected_log_in, Index n_nodes, Arg log_block_in)
      : expected_log(
            Input<double>("expected_log", expected_log_in, {n_nodes, kAny}).within(-kLargest, 0)),
        n(check_communities(expected_log.shape(1))) {
    log_block = Input<double>("log_block", log_block_in, {n, n}).within(-600, 0);
  }

  PairSolver solver() const { return {n, expected_log.data(), log_block.data()}; }
};

py::tuple edge_pairs(Arg tail_in, Arg head_in, Arg expected_log, Arg log_block, Arg start_in) {
  const PairArguments given(expected_log, kAny, log_block);
  const auto tail = read_nodes("tail", tail_in, kAny, given.expected_log.shape(0));
  const auto head = read_nodes("head", head_in, tail.size(), given.expected_log.shape(0));
  const auto start = Input<double>("start", start_in, {tail.size(), given.n}).within(0, 1 + 1e-9);
  Output<> phi({tail.size(), given.n}), psi({tail.size(), given.n}), bound({tail.size()});
  {
    py::gil_scoped_release released;
    solve_edges(given.solver(), tail.span(), head.span(), start.data(), phi.data, psi.data,
                bound.data);
  }
  return py::make_tuple(phi.array, psi.array, bound.array);
}

py::tuple non_edge_pairs(const Adjacency& graph, Arg senders_in, Arg receivers_in, Arg expected_log,
                         Arg log_block) {
  const PairArguments given(expected_log, graph.size(), log_block);
  const auto senders = read_nodes("senders", senders_in, kAny, graph.size());
  const auto receivers = read_nodes("receivers", receivers_in, kAny, graph.size());
  if (!std::ranges::is_sorted(receivers.span())) fail("receivers must be sorted");
  const Index n = given.n;
  Output<> sent({senders.size(), n});
  std::vector<double> sums((receivers.size() + n) * n + 1);
  {
    py::gil_scoped_release released;
    solve_non_edges(given.solver(), graph, senders.span(), receivers.span(), sent.data,
                    sums.data());
  }
  return py::make_tuple(sent.array, new_array({receivers.size(), n}, &sums[0]),
                        new_array({n, n}, &sums[receivers.size() * n]), sums.back());
}

constexpr const char* kAdjacency = R"(
Sorted neighbour lists, without repeats or self-loops.

Parameters
----------
n_nodes : int
    Nodes are numbered from 0.
tail, head : integers
    Each edge runs from its tail to its head.
both_ways : bool
    Whether it also runs back.
)";

constexpr const char* kSweep = R"(
Update the memberships of N nodes in C communities, once.

Parameters
----------
outgoing, incoming : Adjacency
    The edges. `incoming` is None for an undirected graph.
own, membership : (N, C) arrays
    Memberships without and with the evidence of each node's own sequence.
block : (C, C) array
    The chance of an edge between communities.
total : (2, C) array
    Memberships summed over senders and over receivers, weighted by any degree correction.
alpha : float
    The Dirichlet prior on memberships.
degree_corrected : bool
    Whether the chance of an edge is scaled by both degrees.
affinity : (N, C) array, optional
    The likelihood of a node's sequence in each community, up to a factor; 0 if it has none.

Returns
-------
own, membership : (N, C) arrays
    After the update.
edges, self_pairs : (C, C) arrays
    The expected edges between communities, and the pairs that a node forms with itself.
total : (2, C) array
    After the update.
gain : float
    In nats.
)";

constexpr const char* kEdgePairs = R"(
Solve the mean-field updates of E edges.

Parameters
----------
tail, head : (E,) integers
    The ends of the edges.
expected_log : (N, C) array
    Each node's expected log-memberships.
log_block : (C, C) array
    The log of the chance of an edge between communities.
start : (E, C) array
    A first guess of psi.

Returns
-------
phi, psi : (E, C) arrays
    The chances of each community, for the tail and for the head.
bound : (E,) array
    Each edge's term of the variational bound.
)";

constexpr const char* kNonEdgePairs = R"(
Solve the mean-field updates of the pairs that have no edge, and sum them.

Parameters
----------
graph : Adjacency
    The edges, which are skipped.
senders, receivers : integers
    Every sender is paired with every receiver. Receivers must be sorted.
expected_log : (N, C) array
    Each node's expected log-memberships.
log_block : (C, C) array
    The log of the chance of no edge between communities.

Returns
-------
sent, received : arrays
    The sums of phi by sender, and of psi by receiver.
pairs : (C, C) array
    The sum of phi psi'.
bound : float
    These pairs' term of the variational bound.
)";

}  // namespace

void bind_graph(py::module_& module) {
  py::class_<Adjacency>(module, "Adjacency", py::module_local(), kAdjacency)
      .def(py::init(&make_adjacency), "n_nodes"_a, "tail"_a, "head"_a, "both_ways"_a)
      .def_property_readonly("offsets", &view_of<&Adjacency::offsets>, "Where each list begins.")
      .def_property_readonly("neighbours", &view_of<&Adjacency::neighbours>, "All the lists.");
  module.def("collapsed_sweep", &sweep, "outgoing"_a, "incoming"_a, "own"_a, "membership"_a,
             "block"_a, "total"_a, "alpha"_a, "degree_corrected"_a, "affinity"_a = py::none(),
             kSweep);
  module.def("edge_pairs", &edge_pairs, "tail"_a, "head"_a, "expected_log"_a, "log_block"_a,
             "start"_a, kEdgePairs);
  module.def("non_edge_pairs", &non_edge_pairs, "graph"_a, "senders"_a, "receivers"_a,
             "expected_log"_a, "log_block"_a, kNonEdgePairs);
}

}  // namespace cohawkes
