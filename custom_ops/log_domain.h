// Forward-backward in the log domain: several times slower than rescaling, but it cannot underflow.
#ifndef TFASR_LOG_DOMAIN_H_
#define TFASR_LOG_DOMAIN_H_

#include "automaton.h"

namespace tfasr {

// Returns -log of the sum over paths, or +inf if there is none. Subtracts each class's occupancy
// from `gradient`, which has the shape of `scores`. Scores must be finite or -inf.
double SumOverPathsInLogDomain(const Automaton& automaton, const Frames& scores, float* gradient);

}  // namespace tfasr

#endif  // TFASR_LOG_DOMAIN_H_
