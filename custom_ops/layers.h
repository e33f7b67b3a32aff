// The steps of an encoder block between its matrix products, each in one pass over memory.
// TensorFlow's own CPU kernels take longer over them than over the products.
#ifndef TFASR_LAYERS_H_
#define TFASR_LAYERS_H_

#include <cstdint>

#include "batch.h"
#include "bfloat.h"
#include "cpu.h"

namespace tfasr {

struct DepthwiseKernel {
  const float* taps;  // [size, width]
  int64_t size;
  int64_t left;  // The number of taps that lie before the output frame.
};

enum class Activation { kLinear, kRelu, kSwish };

struct Dropout {
  float rate;
  uint32_t seed;  // With an element's position, it decides whether that element is dropped.
};

// Frames and their gradients are float or Bfloat. Weights and their gradients are always float.
template <typename Element>
struct Layers {
  // Convolves each channel over time. Padding counts as 0, and is 0 in the output.
  static void DepthwiseConv(const Cpu& cpu, const BatchOf<Element>& inputs,
                            const DepthwiseKernel& kernel, Element* outputs);
  static void DepthwiseConvGradient(const Cpu& cpu, const BatchOf<Element>& inputs,
                                    const DepthwiseKernel& kernel, const Element* upstream,
                                    Element* by_inputs, float* by_taps);

  // Gives each frame mean 0 and variance 1. `scales` [length] receives the factors applied.
  static void LayerNorm(const Cpu& cpu, const FramesOf<Element>& inputs, Element* outputs,
                        float* scales);
  static void LayerNormGradient(const Cpu& cpu, const FramesOf<Element>& outputs,
                                const float* scales, const Element* upstream, Element* by_inputs);

  // outputs = dropout(activation(inputs + bias)). `slopes` receives the derivatives by the inputs.
  static void Activate(const Cpu& cpu, const FramesOf<Element>& inputs, const float* bias,
                       Activation activation, const Dropout& dropout, Element* outputs,
                       Element* slopes);
  static void ActivateGradient(const Cpu& cpu, const FramesOf<Element>& slopes,
                               const Element* upstream, Element* by_inputs, float* by_bias);
};

}  // namespace tfasr

#endif  // TFASR_LAYERS_H_
