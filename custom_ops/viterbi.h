// The best path through an automaton.
#ifndef TFASR_VITERBI_H_
#define TFASR_VITERBI_H_

#include "automaton.h"
#include "cpu.h"

namespace tfasr {

// Writes `paths` [batch, time], the edge taken at each frame, and `costs` [batch]. Of equally good
// edges into a state, the first wins. Padding is -1. So is all of a sequence with no path, whose
// cost is +inf, and of one with a NaN or +inf score, whose cost is NaN.
//
// With `max_active` above 0, only so many of the best states that can still reach the end in time
// are kept at each frame. Time and memory then grow with the frames alone.
void Viterbi(const Cpu& cpu, const Batch& scores, const AutomatonBatch& automata, int32_t* paths,
             float* costs, int64_t max_active = 0);

}  // namespace tfasr

#endif  // TFASR_VITERBI_H_
