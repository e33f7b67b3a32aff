#include "automaton.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace tfasr {
namespace {

constexpr float kNoEdge = std::numeric_limits<float>::infinity();

void CheckStateRanges(const PackedAutomata& packed) {
  std::vector<std::pair<int32_t, int32_t>> ranges;
  for (int64_t b = 0; b < packed.size; ++b) {
    const int32_t start = packed.start_end_states[b];
    const int32_t end = packed.start_end_states[packed.size + b];
    Require(0 <= start && start <= end, "Automaton ", b, " has start state ", start,
            " and end state ", end, "; they must be its first and its last state.");
    ranges.emplace_back(start, end);
  }
  std::sort(ranges.begin(), ranges.end());
  for (size_t i = 1; i < ranges.size(); ++i) {
    Require(ranges[i - 1].second < ranges[i].first, "State ", ranges[i].first,
            " belongs to two automata. Shift each automaton's states past those before it.");
  }
}

// Renumbers the emissions, so that only the classes in use are exponentiated.
void CollectClasses(Automaton& automaton) {
  std::vector<int32_t>& classes = automaton.classes;
  for (const Edge& edge : automaton.edges) classes.push_back(edge.emission);
  std::sort(classes.begin(), classes.end());
  classes.erase(std::unique(classes.begin(), classes.end()), classes.end());
  for (Edge& edge : automaton.edges) {
    edge.emission = static_cast<int32_t>(
        std::lower_bound(classes.begin(), classes.end(), edge.emission) - classes.begin());
  }
}

}  // namespace

AutomatonBatch::AutomatonBatch(const PackedAutomata& packed, const Batch& scores,
                               int64_t max_cells, int64_t max_active) {
  Require(packed.size == scores.size || packed.size == 1, "There are ", packed.size,
          " automata for ", scores.size, " sequences; give one each, or one for all.");
  Require(packed.num_edges <= std::numeric_limits<int32_t>::max(), "There are too many edges.");
  scores.CheckLengths();
  CheckStateRanges(packed);
  const int32_t *starts = packed.start_end_states, *ends = starts + packed.size;
  automata_.resize(packed.size);
  for (int64_t e = 0, n = packed.num_edges; e < n; ++e) {
    const int32_t source = packed.edges[e], target = packed.edges[n + e];
    const int32_t label = packed.edges[2 * n + e], b = packed.edges[3 * n + e];
    const float cost = packed.weights[e];
    Require(0 <= b && b < packed.size, "Edge ", e, " names sequence ", b, ", but there are ",
            packed.size, " automata.");
    Require(std::min(source, target) >= starts[b] && std::max(source, target) <= ends[b], "Edge ",
            e, " joins states ", source, " and ", target, ", but its sequence ", b,
            " has the states ", starts[b], " to ", ends[b], ".");
    Require(0 <= label && label < scores.width, "Edge ", e, " emits class ", label,
            ", but the scores have ", scores.width, " classes.");
    Require(cost > -kNoEdge, "Edge ", e, " has weight ", cost, "; it must be finite or +inf.");
    if (cost == kNoEdge) continue;
    automata_[b].edges.push_back({source - starts[b], target - starts[b], label, cost});
    automata_[b].edge_ids.push_back(static_cast<int32_t>(e));
  }
  for (int64_t b = 0; b < packed.size; ++b) {
    automata_[b].num_states = int64_t{ends[b]} - starts[b] + 1;
    automata_[b].final_states = {ends[b] - starts[b]};
    CollectClasses(automata_[b]);
  }
  for (int64_t b = 0; b < scores.size; ++b) {
    const int64_t states = (*this)[b].num_states;
    CheckTrellis(b, scores.lengths[b], max_active > 0 ? std::min(states, max_active) : states,
                 max_cells);
    CheckTrellis(b, 0, states, max_cells);
  }
}

bool HasInvalidScore(const Automaton& automaton, const Frames& scores) {
  for (int64_t t = 0; t < scores.length; ++t) {
    for (const int32_t k : automaton.classes) {
      if (!(scores[t][k] < std::numeric_limits<float>::infinity())) return true;
    }
  }
  return false;
}

}  // namespace tfasr
