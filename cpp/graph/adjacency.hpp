#pragma once

#include "core/grouping.hpp"

namespace cohawkes {

using Node = std::int32_t;

inline constexpr int kMaxCommunities = 64;

// Sorted neighbour lists, without repeats or self-loops.
struct Adjacency {
  Buffer<Index> offsets;
  Buffer<Node> neighbours;

  // Edge e leads from tail[e] to head[e], and also back if both_ways.
  Adjacency(Index n_nodes, std::span<const Node> tail, std::span<const Node> head, bool both_ways)
      : offsets(n_nodes + 1), neighbours(tail.size() * (both_ways ? 2 : 1)) {
    const Index n = std::ssize(tail);
    sort_into_groups(
        std::ssize(neighbours), n_nodes, [&](Index e) { return e < n ? tail[e] : head[e - n]; },
        [&](Index e) { return e < n ? head[e] : tail[e - n]; }, offsets.data(), neighbours.data());
    Index kept = 0;
    for (Index i = 0, e = 0; i < n_nodes; offsets[++i] = kept) {
      for (Node previous = -1; e < offsets[i + 1]; ++e) {
        const Node j = neighbours[e];
        neighbours[kept] = j;
        kept += j != previous && j != i;
        previous = j;
      }
    }
    neighbours.resize(kept);
  }

  Index size() const { return std::ssize(offsets) - 1; }
  std::span<const Node> of(Index i) const {
    return {neighbours.data() + offsets[i], neighbours.data() + offsets[i + 1]};
  }
};

}  // namespace cohawkes
