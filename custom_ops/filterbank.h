// Kaldi's mel filterbank, without dither and before the log. Each lane of a vector holds one frame.
#ifndef TFASR_FILTERBANK_H_
#define TFASR_FILTERBANK_H_

#include <cstdint>

#include "batch.h"
#include "cpu.h"

namespace tfasr {

struct Filterbank {
  const float* window;   // [frame_size]
  const float* filters;  // [fft_size / 2 + 1, bins]
  int64_t frame_size, shift, fft_size, bins;

  // Throws std::invalid_argument unless the sizes fit together.
  void Check() const;

  int64_t NumFrames(int64_t samples) const {
    return samples < frame_size ? 0 : 1 + (samples - frame_size) / shift;
  }
};

// Each frame loses its mean, and is pre-emphasised and windowed. Writes `mel` [frames, bins], and
// `energies` [frames], which are taken before the pre-emphasis and the window.
void MelEnergies(const Cpu& cpu, const float* samples, int64_t count, const Filterbank& bank,
                 float* mel, float* energies);

}  // namespace tfasr

#endif  // TFASR_FILTERBANK_H_
