// The time loop of a gated recurrent unit, with the reset gate after the product, as in cuDNN.
// The input projections and the weight gradients are large matrix products, left to the caller.
#ifndef TFASR_GRU_H_
#define TFASR_GRU_H_

#include "batch.h"
#include "cpu.h"

namespace tfasr {

struct GruWeights {
  const float* kernel;  // [units, 3 * units]: update gate, reset gate, candidate.
  const float* bias;    // [units], added to the candidate's recurrent term.
  bool reverse;         // Start at each sequence's last valid frame.
};

// `inputs` is [batch, time, 3 * units]. Writes `states` [batch, time, units], 0 in the padding, and
// for the gradient `gates` [batch, time, 4 * units]: update, reset, candidate, recurrent term.
void Gru(const Cpu& cpu, const Batch& inputs, const GruWeights& weights, float* states,
         float* gates);

// Writes the derivatives by the inputs and by the recurrent products, both [batch, time, 3 * units].
void GruGradient(const Cpu& cpu, const Batch& states, const float* gates, const GruWeights& weights,
                 const float* upstream, float* by_inputs, float* by_products);

}  // namespace tfasr

#endif  // TFASR_GRU_H_
