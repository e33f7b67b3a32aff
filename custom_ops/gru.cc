#include "gru.h"

#include <algorithm>
#include <vector>

#include "parallel.h"
#include "tile.h"

TFASR_BEGIN_VECTOR_CODE
namespace tfasr {
namespace {

constexpr int64_t kRows = 4, kColumns = 24;

// A matrix that is multiplied at every frame, laid out once in the order in which it is read.
class PackedMatrix {
 public:
  PackedMatrix(const float* values, int64_t depth, int64_t columns, bool transposed)
      : depth_(depth), width_(RoundUp(columns, kColumns)), panels_(depth * width_) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < columns; ++j) {
        panels_[(j / kColumns * depth + k) * kColumns + j % kColumns] =
            transposed ? values[j * depth + k] : values[k * columns + j];
      }
    }
  }

  int64_t width() const { return width_; }

  // product [rows, width] = left [rows, depth] times this. `rows` is a multiple of kRows.
  void Multiply(const float* left, int64_t rows, float* product) const {
    for (int64_t j = 0; j < width_; j += kColumns) {
      for (int64_t i = 0; i < rows; i += kRows) {
        float tile[kRows][kColumns];
        MultiplyTile([&](int64_t row, int64_t k) { return left[(i + row) * depth_ + k]; },
                     &panels_[j * depth_], kColumns, depth_, tile);
        for (int64_t row = 0; row < kRows; ++row) {
          std::copy_n(tile[row], kColumns, product + (i + row) * width_ + j);
        }
      }
    }
  }

 private:
  int64_t depth_, width_;
  std::vector<float> panels_;
};

// Calls run(first, count, longest) for one group of sequences per thread.
template <typename Run>
void ForEachGroup(const Cpu& cpu, const Batch& batch, const Run& run) {
  batch.CheckLengths();
  if (batch.size == 0 || batch.width == 0) return;
  const int64_t group = RoundUp((batch.size + cpu.threads - 1) / cpu.threads, kRows);
  VectorizedFor(cpu, (batch.size + group - 1) / group, [&](int64_t g) {
    const int64_t first = g * group, count = std::min(group, batch.size - first);
    run(first, count, *std::max_element(batch.lengths + first, batch.lengths + first + count));
  });
}

// The row of a [batch * time, ...] tensor that sequence b visits at `step`.
inline int64_t RowAt(const Batch& batch, const GruWeights& weights, int64_t b, int64_t step) {
  return b * batch.time + (weights.reverse ? batch.lengths[b] - 1 - step : step);
}

inline void ZeroPadding(const Batch& batch, int64_t b, int64_t width, float* values) {
  std::fill(values + (b * batch.time + batch.lengths[b]) * width,
            values + (b + 1) * batch.time * width, 0.0f);
}

}  // namespace

void Gru(const Cpu& cpu, const Batch& inputs, const GruWeights& weights, float* states,
         float* gates) {
  const int64_t n = inputs.width / 3;
  const PackedMatrix kernel(weights.kernel, n, 3 * n, false);
  ForEachGroup(cpu, inputs, [&](int64_t first, int64_t count, int64_t longest) {
    const int64_t rows = RoundUp(count, kRows);
    std::vector<float> current(rows * n), products(rows * kernel.width());
    for (int64_t step = 0; step < longest; ++step) {
      kernel.Multiply(current.data(), rows, products.data());
      for (int64_t i = 0; i < count; ++i) {
        if (step >= inputs.lengths[first + i]) continue;
        const int64_t row = RowAt(inputs, weights, first + i, step);
        const float *input = inputs.values + row * 3 * n, *product = &products[i * kernel.width()];
        const float* bias = weights.bias;
        float *state = &current[i * n], *gate = gates + row * 4 * n;
#pragma omp simd
        for (int64_t c = 0; c < 2 * n; ++c) gate[c] = Sigmoid(input[c] + product[c]);
#pragma omp simd
        for (int64_t c = 0; c < n; ++c) {
          const float recurrent = product[2 * n + c] + bias[c];
          const float candidate = 2 * Sigmoid(2 * (input[2 * n + c] + gate[n + c] * recurrent)) - 1;
          gate[2 * n + c] = candidate;
          gate[3 * n + c] = recurrent;
          state[c] = candidate + gate[c] * (state[c] - candidate);
        }
        std::copy_n(state, n, states + row * n);
      }
    }
    for (int64_t b = first; b < first + count; ++b) {
      ZeroPadding(inputs, b, n, states);
      ZeroPadding(inputs, b, 4 * n, gates);
    }
  });
}

void GruGradient(const Cpu& cpu, const Batch& states, const float* gates, const GruWeights& weights,
                 const float* upstream, float* by_inputs, float* by_products) {
  const int64_t n = states.width;
  const PackedMatrix kernel(weights.kernel, 3 * n, n, true);
  ForEachGroup(cpu, states, [&](int64_t first, int64_t count, int64_t longest) {
    const int64_t rows = RoundUp(count, kRows);
    // A state's derivative comes from above, through the update gate, and through the product.
    std::vector<float> via_gates(rows * n), via_products(rows * kernel.width());
    std::vector<float> current(rows * 3 * n), zeros(n);
    for (int64_t step = longest - 1; step >= 0; --step) {
      for (int64_t i = 0; i < count; ++i) {
        if (step >= states.lengths[first + i]) continue;
        const int64_t row = RowAt(states, weights, first + i, step);
        const float* previous =
            step ? states.values + RowAt(states, weights, first + i, step - 1) * n : zeros.data();
        const float *gate = gates + row * 4 * n, *above = upstream + row * n;
        const float* via_product = &via_products[i * kernel.width()];
        float *via_gate = &via_gates[i * n], *by_product = &current[i * 3 * n];
        float* by_input = by_inputs + row * 3 * n;
#pragma omp simd
        for (int64_t c = 0; c < n; ++c) {
          const float update = gate[c], reset = gate[n + c], candidate = gate[2 * n + c];
          const float by_state = above[c] + via_gate[c] + via_product[c];
          const float by_candidate = by_state * (1 - update) * (1 - candidate * candidate);
          by_product[c] = by_state * (previous[c] - candidate) * update * (1 - update);
          by_product[n + c] = by_candidate * gate[3 * n + c] * reset * (1 - reset);
          by_product[2 * n + c] = by_candidate * reset;
          by_input[2 * n + c] = by_candidate;
          via_gate[c] = by_state * update;
        }
        std::copy_n(by_product, 2 * n, by_input);
        std::copy_n(by_product, 3 * n, by_products + row * 3 * n);
      }
      kernel.Multiply(current.data(), rows, via_products.data());
    }
    for (int64_t b = first; b < first + count; ++b) {
      ZeroPadding(states, b, 3 * n, by_inputs);
      ZeroPadding(states, b, 3 * n, by_products);
    }
  });
}

}  // namespace tfasr
TFASR_END_VECTOR_CODE
