#include "layers.h"

#include <algorithm>
#include <cmath>
#include <vector>

TFASR_BEGIN_VECTOR_CODE
namespace tfasr {
namespace {

constexpr float kVarianceFloor = 1e-5f;
constexpr int64_t kChannelsAtOnce = 32;  // Their sums stay in registers.

// Some channels of one sequence as floats, with frames of zeros on both sides.
class Strip {
 public:
  template <typename Element>
  void Load(const FramesOf<Element>& frames, int64_t first_channel, int64_t before, int64_t after) {
    const int64_t channels = std::min(kChannelsAtOnce, frames.width - first_channel);
    values_.assign((before + frames.length + after) * kChannelsAtOnce, 0.0f);
    for (int64_t t = 0; t < frames.length; ++t) {
      float* row = &values_[(before + t) * kChannelsAtOnce];
      const Element* source = frames[t] + first_channel;
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) row[c] = Widen(source[c]);
    }
  }

  const float* operator[](int64_t t) const { return values_.data() + t * kChannelsAtOnce; }

 private:
  std::vector<float> values_;
};

// For each channel of two strips, writes the sum over `count` frames of their products.
// The second strip's frames run backwards if `direction` is -1.
template <typename Element>
inline void SumProducts(const float* first, const float* second, int64_t direction, int64_t count,
                        int64_t channels, Element* target) {
  float sums[kChannelsAtOnce] = {};
  for (int64_t k = 0; k < count; ++k) {
#pragma omp simd
    for (int64_t c = 0; c < kChannelsAtOnce; ++c) sums[c] += first[c] * second[c];
    first += kChannelsAtOnce;
    second += direction * kChannelsAtOnce;
  }
#pragma omp simd
  for (int64_t c = 0; c < channels; ++c) Store(sums[c], target[c]);
}

template <typename Element>
void ClearPadding(const BatchOf<Element>& like, Element* values) {
  for (int64_t b = 0; b < like.size; ++b, values += like.stride()) {
    std::fill(values + like.lengths[b] * like.width, values + like.stride(), Element{});
  }
}

// A bijection of 32-bit integers in which every input bit changes about half the output bits.
inline uint32_t Scramble(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

template <Activation kActivation, typename Element>
void ActivateRows(const FramesOf<Element>& inputs, const float* bias, const Dropout& dropout,
                  Element* outputs, Element* slopes) {
  const int32_t threshold = static_cast<int32_t>(dropout.rate * (1 << 24));
  const float boost = 1 / (1 - dropout.rate);
  const uint32_t seed = Scramble(dropout.seed);
  const int32_t width = static_cast<int32_t>(inputs.width);
  for (int64_t t = 0; t < inputs.length; ++t) {
    const Element* input = inputs[t];
    Element *output = outputs + t * width, *slope = slopes + t * width;
    const uint32_t row_seed = Scramble(seed + static_cast<uint32_t>(t));
#pragma omp simd
    for (int32_t c = 0; c < width; ++c) {
      const int32_t draw = static_cast<int32_t>(Scramble(row_seed + c) >> 8);
      const float keep = draw >= threshold ? boost : 0.0f, x = Widen(input[c]) + bias[c];
      float gate = 1, derivative = 1;
      if constexpr (kActivation == Activation::kRelu) {
        gate = derivative = x > 0 ? 1.0f : 0.0f;
      } else if constexpr (kActivation == Activation::kSwish) {
        gate = Sigmoid(x);
        derivative = gate * (1 + x * (1 - gate));
      }
      Store(x * gate * keep, output[c]);
      Store(derivative * keep, slope[c]);
    }
  }
}

}  // namespace

template <typename Element>
void Layers<Element>::DepthwiseConv(const Cpu& cpu, const BatchOf<Element>& inputs,
                                    const DepthwiseKernel& kernel, Element* outputs) {
  inputs.CheckLengths();
  ClearPadding(inputs, outputs);
  const int64_t width = inputs.width, right = kernel.size - 1 - kernel.left;
  WidelyVectorized(cpu, [&] {
    Strip frames, taps;
    for (int64_t b = 0; b < inputs.size; ++b) {
      for (int64_t c = 0; c < width; c += kChannelsAtOnce) {
        frames.Load(inputs[b], c, kernel.left, right);
        taps.Load(Frames{kernel.taps, kernel.size, width}, c, 0, 0);
        const int64_t channels = std::min(kChannelsAtOnce, width - c);
        for (int64_t t = 0; t < inputs.lengths[b]; ++t) {
          Element* output = outputs + b * inputs.stride() + t * width + c;
          SumProducts(frames[t], taps[0], 1, kernel.size, channels, output);
        }
      }
    }
  });
}

template <typename Element>
void Layers<Element>::DepthwiseConvGradient(const Cpu& cpu, const BatchOf<Element>& inputs,
                                            const DepthwiseKernel& kernel, const Element* upstream,
                                            Element* by_inputs, float* by_taps) {
  inputs.CheckLengths();
  ClearPadding(inputs, by_inputs);
  const int64_t width = inputs.width, right = kernel.size - 1 - kernel.left;
  std::fill_n(by_taps, kernel.size * width, 0.0f);
  WidelyVectorized(cpu, [&] {
    Strip frames, above, taps;
    for (int64_t b = 0; b < inputs.size; ++b) {
      const int64_t length = inputs.lengths[b];
      for (int64_t c = 0; c < width; c += kChannelsAtOnce) {
        frames.Load(inputs[b], c, kernel.left, right);
        above.Load(FramesOf<Element>{upstream + b * inputs.stride(), length, width}, c, right,
                   kernel.left);
        taps.Load(Frames{kernel.taps, kernel.size, width}, c, 0, 0);
        const int64_t channels = std::min(kChannelsAtOnce, width - c);
        for (int64_t t = 0; t < length; ++t) {
          Element* below = by_inputs + b * inputs.stride() + t * width + c;
          SumProducts(above[t], taps[kernel.size - 1], -1, kernel.size, channels, below);
        }
        for (int64_t k = 0; k < kernel.size; ++k) {
          float sums[kChannelsAtOnce];
          SumProducts(frames[k], above[right], 1, length, channels, sums);
          for (int64_t i = 0; i < channels; ++i) by_taps[k * width + c + i] += sums[i];
        }
      }
    }
  });
}

template <typename Element>
void Layers<Element>::LayerNorm(const Cpu& cpu, const FramesOf<Element>& inputs, Element* outputs,
                                float* scales) {
  const int64_t width = inputs.width;
  WidelyVectorized(cpu, [&] {
    for (int64_t t = 0; t < inputs.length; ++t) {
      const Element* input = inputs[t];
      Element* output = outputs + t * width;
      float sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t c = 0; c < width; ++c) sum += Widen(input[c]);
      const float mean = sum / width;
#pragma omp simd reduction(+ : squares)
      for (int64_t c = 0; c < width; ++c) {
        const float centred = Widen(input[c]) - mean;
        squares += centred * centred;
      }
      const float scale = scales[t] = 1 / std::sqrt(squares / width + kVarianceFloor);
#pragma omp simd
      for (int64_t c = 0; c < width; ++c) Store((Widen(input[c]) - mean) * scale, output[c]);
    }
  });
}

template <typename Element>
void Layers<Element>::LayerNormGradient(const Cpu& cpu, const FramesOf<Element>& outputs,
                                        const float* scales, const Element* upstream,
                                        Element* by_inputs) {
  const int64_t width = outputs.width;
  WidelyVectorized(cpu, [&] {
    for (int64_t t = 0; t < outputs.length; ++t) {
      const Element *output = outputs[t], *above = upstream + t * width;
      Element* below = by_inputs + t * width;
      float sum = 0, dot = 0;
#pragma omp simd reduction(+ : sum, dot)
      for (int64_t c = 0; c < width; ++c) {
        sum += Widen(above[c]);
        dot += Widen(above[c]) * Widen(output[c]);
      }
      const float mean = sum / width, projection = dot / width, scale = scales[t];
#pragma omp simd
      for (int64_t c = 0; c < width; ++c) {
        Store((Widen(above[c]) - mean - Widen(output[c]) * projection) * scale, below[c]);
      }
    }
  });
}

template <typename Element>
void Layers<Element>::Activate(const Cpu& cpu, const FramesOf<Element>& inputs, const float* bias,
                               Activation activation, const Dropout& dropout, Element* outputs,
                               Element* slopes) {
  Require(0 <= dropout.rate && dropout.rate < 1, "The dropout rate must be in [0, 1); got ",
          dropout.rate, ".");
  Require(Activation::kLinear <= activation && activation <= Activation::kSwish,
          "Unknown activation.");
  WidelyVectorized(cpu, [&] {
    if (activation == Activation::kLinear) {
      ActivateRows<Activation::kLinear>(inputs, bias, dropout, outputs, slopes);
    } else if (activation == Activation::kRelu) {
      ActivateRows<Activation::kRelu>(inputs, bias, dropout, outputs, slopes);
    } else {
      ActivateRows<Activation::kSwish>(inputs, bias, dropout, outputs, slopes);
    }
  });
}

template <typename Element>
void Layers<Element>::ActivateGradient(const Cpu& cpu, const FramesOf<Element>& slopes,
                                       const Element* upstream, Element* by_inputs,
                                       float* by_bias) {
  const int64_t width = slopes.width;
  std::fill_n(by_bias, width, 0.0f);
  WidelyVectorized(cpu, [&] {
    for (int64_t t = 0; t < slopes.length; ++t) {
      const Element *slope = slopes[t], *above = upstream + t * width;
      Element* below = by_inputs + t * width;
#pragma omp simd
      for (int64_t c = 0; c < width; ++c) {
        const float gradient = Widen(slope[c]) * Widen(above[c]);
        Store(gradient, below[c]);
        by_bias[c] += gradient;
      }
    }
  });
}

template struct Layers<float>;
template struct Layers<Bfloat>;

}  // namespace tfasr
TFASR_END_VECTOR_CODE
