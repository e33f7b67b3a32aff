// The best path through an automaton.
#ifndef TFASR_VITERBI_H_
#define TFASR_VITERBI_H_

#include "automaton.h"
#include "cpu.h"

namespace tfasr {

// Writes `paths` [batch, time], the edge taken at each frame, and `costs` [batch]. Of equally good
// edges into a state, the first wins. Padding is -1. So is all of a sequence with no path, whose
// cost is +inf, and of one with a NaN or +inf score, whose cost is NaN.
void Viterbi(const Cpu& cpu, const Batch& scores, const AutomatonBatch& automata, int32_t* paths,
             float* costs);

}  // namespace tfasr

#endif  // TFASR_VITERBI_H_
