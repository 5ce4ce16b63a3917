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

}  // namespace

void bind_graph(py::module_& module) {
  py::class_<Adjacency>(module, "Adjacency", py::module_local(),
                        "Sorted neighbour lists, without repeats or self-loops.")
      .def(py::init(&make_adjacency), "n_nodes"_a, "tail"_a, "head"_a, "both_ways"_a)
      .def_property_readonly("offsets", &view_of<&Adjacency::offsets>)
      .def_property_readonly("neighbours", &view_of<&Adjacency::neighbours>);
  module.def(
      "collapsed_sweep", &sweep, "outgoing"_a, "incoming"_a, "own"_a, "membership"_a, "block"_a,
      "total"_a, "alpha"_a, "degree_corrected"_a, "affinity"_a = py::none(),
      "One update of every node: (own, membership, expected edges, self-pairs, total, gain).");
  module.def("edge_pairs", &edge_pairs, "tail"_a, "head"_a, "expected_log"_a, "log_block"_a,
             "start"_a, "Mean-field (phi, psi, ELBO term) of each edge.");
  module.def("non_edge_pairs", &non_edge_pairs, "graph"_a, "senders"_a, "receivers"_a,
             "expected_log"_a, "log_block"_a,
             "Mean-field sums over non-edges: (phi by sender, psi by receiver, phi psi', ELBO).");
}

}  // namespace cohawkes
