// Sums over paths in probabilities rather than logs, with a proof that underflow did no harm.
//
// The forward and backward vectors are rescaled at every frame, and kFloor is added to each entry.
// They are therefore upper bounds of the true vectors, whatever underflowed. The share of the total
// that the floors make up is at most kFloor * states / overlap per frame, where the overlap is the
// dot product of the frame's two vectors. While every overlap is at least kLeastOverlap, that share
// is below rounding. Otherwise the sequence is done again in the log domain.
#ifndef TFASR_RESCALING_H_
#define TFASR_RESCALING_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "cpu.h"

namespace tfasr {

constexpr double kFloor = 1e-295;
constexpr double kLeastOverlap = 1e-270;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// One frame of scores, as factors relative to the best score.
struct Exponentiated {
  double sum;  // NaN if a score is NaN or +inf, or if all are -inf.
  float best;
  bool wide;  // Some factors are too small for a float; use Factor() to read them.

  double Factor(float score, float factor) const {
    return wide && factor < 1e-34f ? std::exp(static_cast<double>(score) - best) : factor;
  }
};

// Writes exp(scores - max(scores)) to `factors`. Meanwhile it fetches the rows that lie `ahead`
// floats further on in both arrays, since wide rows spend as long waiting for memory as computing.
inline Exponentiated Exponentiate(const float* scores, int64_t size, float* factors,
                                  int64_t ahead = 0) {
  float best = -std::numeric_limits<float>::infinity(), worst = -best;
#pragma omp simd reduction(max : best) reduction(min : worst)
  for (int64_t k = 0; k < size; ++k) {
    best = scores[k] > best ? scores[k] : best;
    worst = scores[k] < worst ? scores[k] : worst;
  }
  constexpr int64_t kLine = 16, kBlock = 8 * kLine;
  double sum = 0;
  for (int64_t start = 0; start < size; start += kBlock) {
    const int64_t end = std::min(start + kBlock, size);
    for (int64_t k = start; k < end; k += kLine) {
      __builtin_prefetch(scores + ahead + k);
      __builtin_prefetch(factors + ahead + k);
    }
#pragma omp simd
    for (int64_t k = start; k < end; ++k) factors[k] = Exp(scores[k] - best);
#pragma omp simd reduction(+ : sum)
    for (int64_t k = start; k < end; ++k) sum += factors[k];
  }
  return {sum, best, worst - best < -78.0f};
}

}  // namespace tfasr

#endif  // TFASR_RESCALING_H_
