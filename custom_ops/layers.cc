#include "layers.h"

#include <algorithm>
#include <cmath>

namespace tfasr {
namespace {

constexpr float kVarianceFloor = 1e-5f;

inline void MultiplyAdd(const float* a, const float* b, int64_t size, float* sums) {
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) sums[i] += a[i] * b[i];
}

// Calls visit(output, input, tap) with the offsets of every three rows that the convolution joins.
template <typename Visit>
void ForEachTap(const Batch& inputs, const DepthwiseKernel& kernel, const Visit& visit) {
  for (int64_t b = 0; b < inputs.size; ++b) {
    const int64_t length = inputs.lengths[b], base = b * inputs.time;
    for (int64_t t = 0; t < length; ++t) {
      const int64_t first = t - kernel.left, end = std::min(kernel.size, length - first);
      for (int64_t k = std::max<int64_t>(-first, 0); k < end; ++k) {
        visit((base + t) * inputs.width, (base + first + k) * inputs.width, k * inputs.width);
      }
    }
  }
}

// A bijection of 32-bit integers in which every input bit changes about half the output bits.
inline uint32_t Scramble(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

template <Activation kActivation>
void ActivateRows(const Frames& inputs, const float* bias, const Dropout& dropout, float* outputs,
                  float* slopes) {
  const int32_t threshold = static_cast<int32_t>(dropout.rate * (1 << 24));
  const float boost = 1 / (1 - dropout.rate);
  const uint32_t seed = Scramble(dropout.seed);
  const int32_t width = static_cast<int32_t>(inputs.width);
  for (int64_t t = 0; t < inputs.length; ++t) {
    const float* input = inputs[t];
    float *output = outputs + t * width, *slope = slopes + t * width;
    const uint32_t row_seed = Scramble(seed + static_cast<uint32_t>(t));
#pragma omp simd
    for (int32_t c = 0; c < width; ++c) {
      const int32_t draw = static_cast<int32_t>(Scramble(row_seed + c) >> 8);
      const float keep = draw >= threshold ? boost : 0.0f, x = input[c] + bias[c];
      float gate = 1, derivative = 1;
      if constexpr (kActivation == Activation::kRelu) {
        gate = derivative = x > 0 ? 1.0f : 0.0f;
      } else if constexpr (kActivation == Activation::kSwish) {
        gate = Sigmoid(x);
        derivative = gate * (1 + x * (1 - gate));
      }
      output[c] = x * gate * keep;
      slope[c] = derivative * keep;
    }
  }
}

}  // namespace

void DepthwiseConv(const Cpu& cpu, const Batch& inputs, const DepthwiseKernel& kernel,
                   float* outputs) {
  inputs.CheckLengths();
  std::fill_n(outputs, inputs.size * inputs.stride(), 0.0f);
  Vectorized(cpu, [&] {
    ForEachTap(inputs, kernel, [&](int64_t output, int64_t input, int64_t tap) {
      MultiplyAdd(inputs.values + input, kernel.taps + tap, inputs.width, outputs + output);
    });
  });
}

void DepthwiseConvGradient(const Cpu& cpu, const Batch& inputs, const DepthwiseKernel& kernel,
                           const float* upstream, float* by_inputs, float* by_taps) {
  inputs.CheckLengths();
  std::fill_n(by_inputs, inputs.size * inputs.stride(), 0.0f);
  std::fill_n(by_taps, kernel.size * inputs.width, 0.0f);
  Vectorized(cpu, [&] {
    ForEachTap(inputs, kernel, [&](int64_t output, int64_t input, int64_t tap) {
      MultiplyAdd(upstream + output, kernel.taps + tap, inputs.width, by_inputs + input);
      MultiplyAdd(upstream + output, inputs.values + input, inputs.width, by_taps + tap);
    });
  });
}

void LayerNorm(const Cpu& cpu, const Frames& inputs, float* outputs, float* scales) {
  const int64_t width = inputs.width;
  Vectorized(cpu, [&] {
    for (int64_t t = 0; t < inputs.length; ++t) {
      const float* input = inputs[t];
      float *output = outputs + t * width, sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t c = 0; c < width; ++c) sum += input[c];
      const float mean = sum / width;
#pragma omp simd reduction(+ : squares)
      for (int64_t c = 0; c < width; ++c) squares += (input[c] - mean) * (input[c] - mean);
      const float scale = scales[t] = 1 / std::sqrt(squares / width + kVarianceFloor);
#pragma omp simd
      for (int64_t c = 0; c < width; ++c) output[c] = (input[c] - mean) * scale;
    }
  });
}

void LayerNormGradient(const Cpu& cpu, const Frames& outputs, const float* scales,
                       const float* upstream, float* by_inputs) {
  const int64_t width = outputs.width;
  Vectorized(cpu, [&] {
    for (int64_t t = 0; t < outputs.length; ++t) {
      const float *output = outputs[t], *above = upstream + t * width, scale = scales[t];
      float *below = by_inputs + t * width, sum = 0, dot = 0;
#pragma omp simd reduction(+ : sum, dot)
      for (int64_t c = 0; c < width; ++c) {
        sum += above[c];
        dot += above[c] * output[c];
      }
      const float mean = sum / width, projection = dot / width;
#pragma omp simd
      for (int64_t c = 0; c < width; ++c) {
        below[c] = (above[c] - mean - output[c] * projection) * scale;
      }
    }
  });
}

void Activate(const Cpu& cpu, const Frames& inputs, const float* bias, Activation activation,
              const Dropout& dropout, float* outputs, float* slopes) {
  Require(0 <= dropout.rate && dropout.rate < 1, "The dropout rate must be in [0, 1); got ",
          dropout.rate, ".");
  Require(Activation::kLinear <= activation && activation <= Activation::kSwish,
          "Unknown activation.");
  Vectorized(cpu, [&] {
    if (activation == Activation::kLinear) {
      ActivateRows<Activation::kLinear>(inputs, bias, dropout, outputs, slopes);
    } else if (activation == Activation::kRelu) {
      ActivateRows<Activation::kRelu>(inputs, bias, dropout, outputs, slopes);
    } else {
      ActivateRows<Activation::kSwish>(inputs, bias, dropout, outputs, slopes);
    }
  });
}

}  // namespace tfasr
