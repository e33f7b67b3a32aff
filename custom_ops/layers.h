// The steps of an encoder block between its matrix products, each in one pass over memory.
// TensorFlow's own CPU kernels take longer over them than over the products.
#ifndef TFASR_LAYERS_H_
#define TFASR_LAYERS_H_

#include <cstdint>

#include "batch.h"
#include "cpu.h"

namespace tfasr {

struct DepthwiseKernel {
  const float* taps;  // [size, width]
  int64_t size;
  int64_t left;  // The number of taps that lie before the output frame.
};

// Convolves each channel over time. Padding counts as 0, and is 0 in the output.
void DepthwiseConv(const Cpu& cpu, const Batch& inputs, const DepthwiseKernel& kernel,
                   float* outputs);
void DepthwiseConvGradient(const Cpu& cpu, const Batch& inputs, const DepthwiseKernel& kernel,
                           const float* upstream, float* by_inputs, float* by_taps);

// Gives each frame mean 0 and variance 1. `scales` [length] receives the factors applied.
void LayerNorm(const Cpu& cpu, const Frames& inputs, float* outputs, float* scales);
void LayerNormGradient(const Cpu& cpu, const Frames& outputs, const float* scales,
                       const float* upstream, float* by_inputs);

enum class Activation { kLinear, kRelu, kSwish };

struct Dropout {
  float rate;
  uint32_t seed;  // With an element's position, it decides whether that element is dropped.
};

// outputs = dropout(activation(inputs + bias)). `slopes` receives their derivatives by the inputs.
void Activate(const Cpu& cpu, const Frames& inputs, const float* bias, Activation activation,
              const Dropout& dropout, float* outputs, float* slopes);

}  // namespace tfasr

#endif  // TFASR_LAYERS_H_
