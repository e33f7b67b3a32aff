// A convolution over time and frequency, with its bias and ReLU. oneDNN's compiles and keeps a
// kernel for every input length that it meets, which costs time and ever more memory.
#ifndef TFASR_CONV2D_H_
#define TFASR_CONV2D_H_

#include <cstdint>

#include "batch.h"
#include "cpu.h"

namespace tfasr {

constexpr int64_t kChannelUnit = 16;

// A frame of the input is [bands, channels], and one of the output [OutputBands, filters].
// Frequency is padded by height / 2 on each side, and time by `left` before the first frame.
struct Conv2dKernel {
  const float* weights;  // [size, height, channels, filters]
  int64_t size, height, channels, filters;
  int64_t time_stride, band_stride, left;

  // Throws unless the kernel fits `inputs`, and `filters` is a multiple of kChannelUnit.
  void Check(const Batch& inputs) const;
  int64_t OutputTime(int64_t time) const { return (time + time_stride - 1) / time_stride; }
  int64_t OutputBands(const Batch& inputs) const {
    return (inputs.width / channels + band_stride - 1) / band_stride;
  }
};

// Padding counts as 0, and is 0 in the output.
void Conv2d(const Cpu& cpu, const Batch& inputs, const Conv2dKernel& kernel, const float* bias,
            float* outputs);

// `by_inputs` may be null. If it is not, `channels` must be a multiple of kChannelUnit.
void Conv2dGradient(const Cpu& cpu, const Batch& inputs, const Conv2dKernel& kernel,
                    const float* outputs, const float* upstream, float* by_inputs,
                    float* by_weights, float* by_bias);

}  // namespace tfasr

#endif  // TFASR_CONV2D_H_
