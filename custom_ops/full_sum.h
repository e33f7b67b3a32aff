// The forward-backward algorithm over any epsilon-free automaton.
#ifndef TFASR_FULL_SUM_H_
#define TFASR_FULL_SUM_H_

#include "automaton.h"
#include "cpu.h"

namespace tfasr {

// Writes `losses` [batch], -log of the sum over paths, and `gradient`, which has the shape of
// `scores` and holds minus each class's occupancy. Padding is never read and has gradient 0.
// A sequence with no path has loss +inf and gradient 0; one with a NaN or +inf score has loss NaN.
void FullSumLoss(const Cpu& cpu, const Batch& scores, const AutomatonBatch& automata, float* losses,
                 float* gradient);

}  // namespace tfasr

#endif  // TFASR_FULL_SUM_H_
