// The sum over the paths of an RNN-T (Graves, 2012) or a TDT (Xu et al., 2023).
//
// Cell (t, u) stands at frame t with u labels emitted. In an RNN-T, a blank advances one frame and
// a label none. In a TDT, either advances by any of the durations, but a blank never by 0. A path
// starts in (0, 0) and ends with a blank that lands just past the last frame, after the last label.
#ifndef TFASR_TRANSDUCER_LATTICE_H_
#define TFASR_TRANSDUCER_LATTICE_H_

#include <cstdint>

#include "cpu.h"

namespace tfasr {

// A cell that holds less of the paths' probability counts as unused, which saves its gradient.
constexpr double kLeastOccupancy = 1e-8;

struct LatticeBatch {
  const float* scores;     // [size, time, positions, 2 + num_durations], as from CellScores().
  const int32_t* lengths;  // [size] numbers of frames.
  const int32_t* counts;   // [size] numbers of labels.
  int64_t size, time, positions;
  const int32_t* durations;  // None for an RNN-T.
  int64_t num_durations;
};

// Writes `losses` [size], and `shares`: the share of the paths' probability that uses each score,
// which is minus the loss's derivative by it. Padding is never read and has shares of 0. A sequence
// with no path has loss +inf and shares of 0; one with a NaN or +inf score has NaN for both.
// Throws std::invalid_argument on a bad length or duration.
void SumTransducerPaths(const Cpu& cpu, const LatticeBatch& batch, float* losses, float* shares);

}  // namespace tfasr

#endif  // TFASR_TRANSDUCER_LATTICE_H_
