// The passes over one row of scores that make a softmax. With subwords, they are most of a loss.
//
// Each works on whole vectors. The last vector of a row overlaps the one before it, since a scalar
// loop over the remainder would take longer than all the rest of a short row.
#ifndef TFASR_SOFTMAX_H_
#define TFASR_SOFTMAX_H_

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>

#include "cpu.h"
#include "tile.h"

TFASR_BEGIN_VECTOR_CODE
namespace tfasr {

// exp(x) for -88 <= x <= 0, in fewer steps than Exp(). Its relative error is about 2e-7, and grows
// by at most 1e-7 * |x|. It is exactly 1 at 0 and 0 at -88, and keeps NaN.
inline float ExpOfNegative(float x) {
  constexpr float kLog2E = 1.44269504f;
  // Adding 1.5 * 2^23 leaves an integer in the low bits, and 127 is the bias of a float's exponent.
  constexpr float kRounder = 12582912.0f + 127;
  const float shifted = x * kLog2E + kRounder;
  const float fraction = x * kLog2E - (shifted - kRounder);
  float series = 0.00132647271f;  // The minimax polynomial for 2^fraction that is 1 at 0.
  series = series * fraction + 0.00967151286f;
  series = series * fraction + 0.0555073375f;
  series = series * fraction + 0.240222421f;
  series = series * fraction + 0.693146978f;
  series = series * fraction + 1.0f;
  uint32_t bits;
  std::memcpy(&bits, &shifted, sizeof bits);
  bits <<= 23;
  float power_of_two;
  std::memcpy(&power_of_two, &bits, sizeof bits);
  return series * power_of_two;
}

namespace softmax {

// If GCC knew this value, it would turn the clamp into a branch, which it cannot vectorise.
inline const volatile float kLeastNats = -88.0f;

template <int64_t kWidth>
float Largest(const float* scores, int64_t size) {
  float lanes[kWidth];
  std::copy_n(scores + size - kWidth, kWidth, lanes);
  for (int64_t start = 0; start + kWidth < size; start += kWidth) {
#pragma omp simd
    for (int64_t i = 0; i < kWidth; ++i) {
      lanes[i] = lanes[i] > scores[start + i] ? lanes[i] : scores[start + i];
    }
  }
  float best = lanes[0];
#pragma omp simd reduction(max : best)
  for (int64_t i = 0; i < kWidth; ++i) best = best > lanes[i] ? best : lanes[i];
  return best;
}

// The best scores, whose factor is 1, are counted apart from the rest. A sum such as 1 + 1e-9,
// which gives the tiny loss of a confident model, thus keeps its digits in floats.
template <int64_t kWidth, bool kStore>
double SumOfExps(const float* scores, int64_t size, float best, float* factors, int64_t ahead) {
  const float least = kLeastNats;
  int32_t num_lesser[kWidth] = {};
  float lesser[kWidth] = {};
  const auto add_vector = [&](int64_t start, int32_t first_new) {
#pragma omp simd
    for (int32_t i = 0; i < kWidth; ++i) {
      const float nats = scores[start + i] - best;
      const float factor = ExpOfNegative(least > nats ? least : nats);
      if constexpr (kStore) factors[start + i] = factor;
      const bool is_lesser = (i >= first_new) & (nats != 0);
      num_lesser[i] += is_lesser;
      lesser[i] += is_lesser ? factor : 0;
    }
  };
  int64_t start = 0;
  for (; start + kWidth <= size; start += kWidth) {
    __builtin_prefetch(scores + ahead + start);
    if constexpr (kStore) __builtin_prefetch(factors + ahead + start);
    add_vector(start, 0);
  }
  if (start < size) add_vector(size - kWidth, static_cast<int32_t>(start + kWidth - size));
  float sum = 0;
  int32_t count = 0;
#pragma omp simd reduction(+ : sum, count)
  for (int64_t i = 0; i < kWidth; ++i) {
    sum += lesser[i];
    count += num_lesser[i];
  }
  return static_cast<double>(size - count) + sum;
}

}  // namespace softmax

// The largest score. It may or may not be NaN if one of them is.
inline float Largest(const float* scores, int64_t size) {
  if (size >= 4 * kLanes) return softmax::Largest<4 * kLanes>(scores, size);
  if (size >= kLanes) return softmax::Largest<kLanes>(scores, size);
  return size > 0 ? softmax::Largest<1>(scores, size) : -std::numeric_limits<float>::infinity();
}

// The sum of exp(scores - best), where `best` is the largest score. It is NaN if a score is NaN or
// +inf, or if all are -inf. With `kStore`, the terms are written to `factors`. Meanwhile it fetches
// the rows that lie `ahead` floats further on, since wide rows would otherwise wait for memory.
template <bool kStore>
double SumOfExps(const float* scores, int64_t size, float best, float* factors, int64_t ahead) {
  if (size >= 16 * kLanes) {
    return softmax::SumOfExps<2 * kLanes, kStore>(scores, size, best, factors, ahead);
  }
  if (size >= kLanes) return softmax::SumOfExps<kLanes, kStore>(scores, size, best, factors, ahead);
  return softmax::SumOfExps<1, kStore>(scores, size, best, factors, ahead);
}

}  // namespace tfasr
TFASR_END_VECTOR_CODE

#endif  // TFASR_SOFTMAX_H_
