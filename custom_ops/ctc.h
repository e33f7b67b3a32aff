// Connectionist temporal classification (Graves et al., 2006): loss and gradient in one pass.
#ifndef TFASR_CTC_H_
#define TFASR_CTC_H_

#include <cstdint>

#include "batch.h"
#include "cpu.h"

namespace tfasr {

struct LabelBatch {
  const int32_t* values;   // [batch, width]
  const int32_t* lengths;  // [batch]
  int64_t width;
};

// Writes `losses` [batch]. The derivative of each loss by its own logits is `gradient` times
// `scales` [batch, time]; the caller must scale the gradient anyway, so this saves a pass over it.
// Padding is never read and has gradient 0. A sequence with no path has loss +inf and gradient 0;
// one with a NaN or +inf logit has loss NaN. Throws std::invalid_argument on a bad index or length.
void CtcLoss(const Cpu& cpu, const Batch& logits, const LabelBatch& labels, int64_t blank,
             int64_t max_cells, float* losses, float* gradient, float* scales);

}  // namespace tfasr

#endif  // TFASR_CTC_H_
