#include "viterbi.h"

#include <algorithm>
#include <cmath>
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

}  // namespace

void Viterbi(const Cpu& cpu, const Batch& scores, const AutomatonBatch& automata, int32_t* paths,
             float* costs) {
  ParallelFor(cpu.threads, scores.size, [&](int64_t b) {
    int32_t* path = paths + b * scores.time;
    std::fill_n(path, scores.time, -1);
    costs[b] = static_cast<float>(BestPath(automata[b], scores[b], path));
  });
}

}  // namespace tfasr
