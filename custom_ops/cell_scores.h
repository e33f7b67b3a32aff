// From the logits of a transducer's cells to the few log probabilities that its lattice needs.
#ifndef TFASR_CELL_SCORES_H_
#define TFASR_CELL_SCORES_H_

#include <cstdint>

#include "batch.h"
#include "cpu.h"

namespace tfasr {

// In place of a cell's next label.
constexpr int32_t kNoLabel = -1;  // All labels have been emitted.
constexpr int32_t kNoCell = -2;   // Padding, whose logits are never read.

struct Cells {
  Frames logits;               // [cells, classes + num_durations]
  const int32_t* next_labels;  // [cells]
  int64_t blank, num_durations;

  int64_t classes() const { return logits.width - num_durations; }
  int64_t num_scores() const { return 2 + num_durations; }

  // Throws std::invalid_argument on a bad index. The functions below assume that it did not.
  void Check() const;
};

// Writes `scores` [cells, 2 + num_durations]: the log probabilities of the blank, of the next label
// and of each duration. The classes and the durations each have their own softmax. What a cell
// lacks scores -inf.
void CellScores(const Cpu& cpu, const Cells& cells, float* scores);

// Turns `upstream`, a gradient by the scores, into `gradient`, that by the logits. The logits of a
// cell whose `upstream` is all 0 are not read.
void CellScoresGradient(const Cpu& cpu, const Cells& cells, const float* upstream, float* gradient);

}  // namespace tfasr

#endif  // TFASR_CELL_SCORES_H_
