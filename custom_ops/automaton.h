// Epsilon-free weighted automata, and their construction from RASR's batch layout.
#ifndef TFASR_AUTOMATON_H_
#define TFASR_AUTOMATON_H_

#include <cstdint>
#include <vector>

#include "batch.h"

namespace tfasr {

struct Edge {
  int32_t source, target;
  int32_t emission;  // An index into Automaton::classes.
  float cost;        // Finite, as -log.
};

// Paths run from state 0 to one of `final_states`, and each edge consumes one frame.
struct Automaton {
  int64_t num_states = 0;
  std::vector<Edge> edges;
  std::vector<int32_t> final_states;
  std::vector<int32_t> classes;   // The columns of the scores that the edges emit.
  std::vector<int32_t> edge_ids;  // Where each edge stood in the packed batch.
};

struct PackedAutomata {
  const int32_t* edges;  // [4, num_edges]: source, target, class, sequence.
  const float* weights;  // [num_edges]
  int64_t num_edges;
  const int32_t* start_end_states;  // [2, size]: each automaton's first and last state.
  int64_t size;                     // That of the batch, or 1 for an automaton shared by all.
};

// The checked automata for a batch of scores.
class AutomatonBatch {
 public:
  // Throws std::invalid_argument if anything is malformed, or does not fit `scores`.
  // `max_active`, unless it is 0, bounds the states that the search will keep at a frame.
  AutomatonBatch(const PackedAutomata& packed, const Batch& scores, int64_t max_cells,
                 int64_t max_active = 0);

  const Automaton& operator[](int64_t b) const { return automata_[automata_.size() == 1 ? 0 : b]; }

 private:
  std::vector<Automaton> automata_;
};

// True if a class that `automaton` emits has a score of NaN or +inf.
bool HasInvalidScore(const Automaton& automaton, const Frames& scores);

}  // namespace tfasr

#endif  // TFASR_AUTOMATON_H_
