#include "conv2d.h"

#include <algorithm>
#include <vector>

#include "parallel.h"
#include "tile.h"

TFASR_BEGIN_VECTOR_CODE
namespace tfasr {
namespace {

constexpr int64_t kRows = 6;
constexpr size_t kPositionsAtOnce = 128;  // Their part of a gradient stays in the first cache.
using Offsets = std::vector<int64_t>;

// Multiplies the matrix whose element (i, k) is left[rows[i] + steps[k]] by `right`, and hands
// the product to take(row, column, values) in runs of kChannelUnit.
template <int64_t kVectorLanes, int64_t kColumns, typename Take>
void MultiplyInTiles(const float* left, const Offsets& rows, const Offsets& steps,
                     const float* right, int64_t columns, const Take& take) {
  const int64_t count = rows.size();
  const int64_t* step = steps.data();
  for (int64_t first = 0; first < count; first += kRows) {
    const float* starts[kRows];
    for (int64_t i = 0; i < kRows; ++i) starts[i] = left + rows[std::min(first + i, count - 1)];
    for (int64_t column = 0; column < columns; column += kColumns) {
      float product[kRows][kColumns];
      MultiplyTile<kVectorLanes>([&](int64_t i, int64_t k) { return starts[i][step[k]]; },
                                 right + column, columns, steps.size(), product);
      for (int64_t i = 0; i < std::min(kRows, count - first); ++i) {
        for (int64_t j = 0; j < kColumns; j += kChannelUnit) {
          take(first + i, column + j, product[i] + j);
        }
      }
    }
  }
}

// The same, in the widest tiles that fit the columns and the processor.
template <typename Take>
void Multiply(const Cpu& cpu, const float* left, const Offsets& rows, const Offsets& steps,
              const float* right, int64_t columns, const Take& take) {
  constexpr int64_t kWideLanes = 2 * kLanes, kWideColumns = 2 * kChannelUnit;
  if (UsesAvx512(cpu) && columns % kWideColumns == 0) {
    WidelyVectorized(cpu, [&] {
      MultiplyInTiles<kWideLanes, kWideColumns>(left, rows, steps, right, columns, take);
    });
  } else {
    MultiplyInTiles<kLanes, kChannelUnit>(left, rows, steps, right, columns, take);
  }
}

// One sequence with zeros around it. Tap k of output position p reads image[corners[p] + taps[k]].
struct Patches {
  Patches(const Batch& inputs, int64_t b, const Conv2dKernel& kernel)
      : frames(inputs[b]),
        pitch(inputs.width + (kernel.height - 1) * kernel.channels),
        origin(kernel.left * pitch + kernel.height / 2 * kernel.channels),
        image((frames.length + kernel.size) * pitch) {
    for (int64_t t = 0; t < frames.length; ++t) {
      std::copy_n(frames[t], frames.width, &image[origin + t * pitch]);
    }
    const int64_t bands = kernel.OutputBands(inputs);
    for (int64_t t = 0; t < frames.length; t += kernel.time_stride) {
      for (int64_t f = 0; f < bands; ++f) {
        corners.push_back(t * pitch + f * kernel.band_stride * kernel.channels);
      }
    }
    for (int64_t t = 0; t < kernel.size; ++t) {
      for (int64_t k = 0; k < kernel.height * kernel.channels; ++k) taps.push_back(t * pitch + k);
    }
  }

  const Frames frames;
  const int64_t pitch, origin;
  std::vector<float> image;
  Offsets corners, taps;
};

Offsets Multiples(int64_t count, int64_t step) {
  Offsets offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * step;
  return offsets;
}

int64_t OutputStride(const Batch& inputs, const Conv2dKernel& kernel) {
  return kernel.OutputTime(inputs.time) * kernel.OutputBands(inputs) * kernel.filters;
}

// Uses the image as scratch space. `transposed` is the weights as [filters, taps].
inline void SpreadToInputs(const Cpu& cpu, Patches& patches, const float* by_sums,
                           const float* transposed, int64_t filters, float* by_inputs) {
  std::fill(patches.image.begin(), patches.image.end(), 0.0f);
  Multiply(cpu, by_sums, Multiples(patches.corners.size(), filters), Multiples(filters, 1),
           transposed, patches.taps.size(), [&](int64_t p, int64_t k, const float* values) {
             float* target = &patches.image[patches.corners[p] + patches.taps[k]];
#pragma omp simd
             for (int64_t c = 0; c < kChannelUnit; ++c) target[c] += values[c];
           });
  for (int64_t t = 0, width = patches.frames.width; t < patches.frames.length; ++t) {
    std::copy_n(&patches.image[patches.origin + t * patches.pitch], width, by_inputs + t * width);
  }
}

}  // namespace

void Conv2dKernel::Check(const Batch& inputs) const {
  inputs.CheckLengths();
  Require(channels > 0 && inputs.width > 0 && inputs.width % channels == 0, "Frames of width ",
          inputs.width, " do not divide into ", channels, " channels.");
  Require(filters > 0 && filters % kChannelUnit == 0 && height % 2 == 1, "The kernel needs an odd ",
          "height, and a multiple of ", kChannelUnit, " filters.");
  Require(0 <= left && left < size && 0 < time_stride && time_stride <= size && 0 < band_stride &&
              band_stride <= height,
          "left and the strides must lie within the kernel.");
}

void Conv2d(const Cpu& cpu, const Batch& inputs, const Conv2dKernel& kernel, const float* bias,
            float* outputs) {
  const int64_t stride = OutputStride(inputs, kernel), filters = kernel.filters;
  VectorizedFor(cpu, inputs.size, [&](int64_t b) {
    const Patches patches(inputs, b, kernel);
    float* own = outputs + b * stride;
    Multiply(cpu, patches.image.data(), patches.corners, patches.taps, kernel.weights, filters,
             [&](int64_t p, int64_t n, const float* sums) {
#pragma omp simd
               for (int64_t c = 0; c < kChannelUnit; ++c) {
                 const float sum = sums[c] + bias[n + c];
                 own[p * filters + n + c] = sum < 0 ? 0.0f : sum;
               }
             });
    std::fill(own + patches.corners.size() * filters, own + stride, 0.0f);
  });
}

void Conv2dGradient(const Cpu& cpu, const Batch& inputs, const Conv2dKernel& kernel,
                    const float* outputs, const float* upstream, float* by_inputs,
                    float* by_weights, float* by_bias) {
  Require(!by_inputs || kernel.channels % kChannelUnit == 0, "The inputs' gradient needs a ",
          "multiple of ", kChannelUnit, " channels.");
  const int64_t stride = OutputStride(inputs, kernel), filters = kernel.filters;
  const int64_t taps = kernel.size * kernel.height * kernel.channels, weights = taps * filters;
  std::vector<float> transposed(weights);
  for (int64_t k = 0; k < taps; ++k) {
    for (int64_t n = 0; n < filters; ++n) transposed[n * taps + k] = kernel.weights[k * filters + n];
  }
  // Each sequence has its own sums, added up in order afterwards, whichever thread made them.
  std::vector<float> parts(inputs.size * (weights + filters));
  VectorizedFor(cpu, inputs.size, [&](int64_t b) {
    Patches patches(inputs, b, kernel);
    float* part = &parts[b * (weights + filters)];
    std::vector<float> by_sums(patches.corners.size() * filters);
    for (int64_t p = 0, at = b * stride; p < static_cast<int64_t>(by_sums.size()); p += filters) {
#pragma omp simd
      for (int64_t n = 0; n < filters; ++n) {
        const float above = upstream[at + p + n];
        by_sums[p + n] = outputs[at + p + n] > 0 ? above : 0.0f;
        part[weights + n] += by_sums[p + n];
      }
    }
    if (by_inputs) std::fill_n(by_inputs + b * inputs.stride(), inputs.stride(), 0.0f);
    if (by_sums.empty()) return;
    for (size_t first = 0; first < patches.corners.size(); first += kPositionsAtOnce) {
      const size_t count = std::min(kPositionsAtOnce, patches.corners.size() - first);
      const Offsets corners(&patches.corners[first], &patches.corners[first] + count);
      Multiply(cpu, patches.image.data(), patches.taps, corners, &by_sums[first * filters], filters,
               [&](int64_t k, int64_t n, const float* sums) {
#pragma omp simd
                 for (int64_t c = 0; c < kChannelUnit; ++c) part[k * filters + n + c] += sums[c];
               });
    }
    if (by_inputs) {
      SpreadToInputs(cpu, patches, by_sums.data(), transposed.data(), filters,
                     by_inputs + b * inputs.stride());
    }
  });
  std::fill_n(by_weights, weights, 0.0f);
  std::fill_n(by_bias, filters, 0.0f);
  for (int64_t b = 0; b < inputs.size; ++b) {
    const float* part = &parts[b * (weights + filters)];
    for (int64_t i = 0; i < weights; ++i) by_weights[i] += part[i];
    for (int64_t n = 0; n < filters; ++n) by_bias[n] += part[weights + n];
  }
}

}  // namespace tfasr
TFASR_END_VECTOR_CODE
