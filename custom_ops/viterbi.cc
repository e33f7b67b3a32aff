#include "viterbi.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

#include "parallel.h"
#include "rescaling.h"

namespace tfasr {
namespace {

double BestPath(const Automaton& automaton, const Frames& scores, int32_t* path) {
  if (HasInvalidScore(automaton, scores)) return NAN;
  const int64_t states = automaton.num_states;
  std::vector<double> before(states, kInfinity), after(states);
  std::vector<int32_t> best_edges(scores.length * states);
  before[0] = 0;
  for (int64_t t = 0; t < scores.length; ++t) {
    std::fill(after.begin(), after.end(), kInfinity);
    for (size_t e = 0; e < automaton.edges.size(); ++e) {
      const Edge& edge = automaton.edges[e];
      const double cost =
          before[edge.source] + edge.cost - scores[t][automaton.classes[edge.emission]];
      if (cost < after[edge.target]) {
        after[edge.target] = cost;
        best_edges[t * states + edge.target] = static_cast<int32_t>(e);
      }
    }
    before.swap(after);
  }
  int32_t state = *std::min_element(automaton.final_states.begin(), automaton.final_states.end(),
                                    [&](int32_t a, int32_t b) { return before[a] < before[b]; });
  const double cost = before[state];
  if (cost == kInfinity) return cost;
  for (int64_t t = scores.length - 1; t >= 0; --t) {
    const int32_t e = best_edges[t * states + state];
    path[t] = automaton.edge_ids[e];
    state = automaton.edges[e].source;
  }
  return cost;
}

// For each state, the edges that leave it, and the fewest frames in which it can reach the end.
struct Routes {
  explicit Routes(const Automaton& automaton)
      : outgoing(automaton.num_states), frames_to_end(automaton.num_states, INT64_MAX) {
    std::vector<std::vector<int32_t>> sources(automaton.num_states);
    for (size_t e = 0; e < automaton.edges.size(); ++e) {
      outgoing[automaton.edges[e].source].push_back(static_cast<int32_t>(e));
      sources[automaton.edges[e].target].push_back(automaton.edges[e].source);
    }
    std::vector<int32_t> queue = automaton.final_states;
    for (const int32_t state : queue) frames_to_end[state] = 0;
    for (size_t i = 0; i < queue.size(); ++i) {
      for (const int32_t source : sources[queue[i]]) {
        if (frames_to_end[source] != INT64_MAX) continue;
        frames_to_end[source] = frames_to_end[queue[i]] + 1;
        queue.push_back(source);
      }
    }
  }

  std::vector<std::vector<int32_t>> outgoing;
  std::vector<int64_t> frames_to_end;
};

// The last edge of a path, and the position of the rest among those kept at the frame before.
struct Step {
  int32_t edge, previous;
};

struct Token {
  double cost;
  int32_t state;
  Step step;

  bool operator<(const Token& other) const {
    return std::tie(cost, state) < std::tie(other.cost, other.state);
  }
};

double BestPathInBeam(const Automaton& automaton, const Frames& scores, size_t max_active,
                      int32_t* path) {
  if (HasInvalidScore(automaton, scores)) return NAN;
  const Routes routes(automaton);
  if (routes.frames_to_end[0] > scores.length) return kInfinity;
  std::vector<Token> active{{0, 0, {}}}, next;
  std::vector<int32_t> positions(automaton.num_states, -1);  // Of each state's token in `next`.
  std::vector<std::vector<Step>> steps(scores.length);
  for (int64_t t = 0; t < scores.length; ++t) {
    for (int32_t i = 0; i < static_cast<int32_t>(active.size()); ++i) {
      for (const int32_t e : routes.outgoing[active[i].state]) {
        const Edge& edge = automaton.edges[e];
        const double cost = active[i].cost + edge.cost - scores[t][automaton.classes[edge.emission]];
        if (cost == kInfinity || routes.frames_to_end[edge.target] >= scores.length - t) continue;
        int32_t& position = positions[edge.target];
        if (position < 0) {
          position = static_cast<int32_t>(next.size());
          next.push_back({cost, edge.target, {e, i}});
        } else if (std::tie(cost, e) < std::tie(next[position].cost, next[position].step.edge)) {
          next[position] = {cost, edge.target, {e, i}};
        }
      }
    }
    for (const Token& token : next) positions[token.state] = -1;
    if (next.size() > max_active) {
      std::nth_element(next.begin(), next.begin() + max_active, next.end());
      next.resize(max_active);
    }
    steps[t].reserve(next.size());
    for (const Token& token : next) steps[t].push_back(token.step);
    active.swap(next);
    next.clear();
  }
  if (active.empty()) return kInfinity;
  const auto best = std::min_element(active.begin(), active.end());
  for (int64_t t = scores.length - 1, i = best - active.begin(); t >= 0; --t) {
    path[t] = automaton.edge_ids[steps[t][i].edge];
    i = steps[t][i].previous;
  }
  return best->cost;
}

}  // namespace

void Viterbi(const Cpu& cpu, const Batch& scores, const AutomatonBatch& automata, int32_t* paths,
             float* costs, int64_t max_active) {
  ParallelFor(cpu.threads, scores.size, [&](int64_t b) {
    int32_t* path = paths + b * scores.time;
    std::fill_n(path, scores.time, -1);
    const bool prunes = 0 < max_active && max_active < automata[b].num_states;
    costs[b] = static_cast<float>(prunes ? BestPathInBeam(automata[b], scores[b], max_active, path)
                                         : BestPath(automata[b], scores[b], path));
  });
}

}  // namespace tfasr
