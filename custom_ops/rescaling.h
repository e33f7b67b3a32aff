// Sums over paths in probabilities rather than logs, with a proof that underflow did no harm.
//
// One scale for a whole frame does not serve: early in training the forward mass lies in the first
// states and the backward mass in the last, thousands of bits apart. So each state has its own
// power of two, which is chosen anew for each block of frames. An edge carries the ratio of its two
// states' scales. The backward pass uses the reciprocal scales, divided by the total, so that
// forward times backward is a state's occupancy.
//
// kFloor is added to each forward value, which is therefore an upper bound, whatever underflowed.
// The share of the total that the floors make up is kFloor times the sum of all backward values.
// If that is not below rounding, the sequence is done again in the log domain. It takes scores that
// are about a hundred nats apart, frame after frame.
#ifndef TFASR_RESCALING_H_
#define TFASR_RESCALING_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

#include "batch.h"
#include "cpu.h"
#include "softmax.h"

TFASR_BEGIN_VECTOR_CODE
namespace tfasr {

constexpr double kFloor = 1e-295;
constexpr double kMostBackwardSum = 1e283;
constexpr double kLeastFactor = 1e-300;
constexpr int64_t kBlockFrames = 8;
// In bits: how far a state's scale may lie under that of a state before it, which bounds its growth
// within a block, and how far over it, which keeps each edge's ratio within a double's range.
constexpr int64_t kMostDrop = 100, kMostRise = 600;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// 2 to the power of `exponent`, which is clamped to the range of normal doubles.
inline double PowerOfTwo(int64_t exponent) {
  const uint64_t bits = static_cast<uint64_t>(std::clamp<int64_t>(exponent, -1022, 1023) + 1023) << 52;
  double power;
  std::memcpy(&power, &bits, sizeof bits);
  return power;
}

// The exponent of a value that is not negative.
inline int64_t ExponentOf(double value) {
  uint64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return static_cast<int64_t>(bits >> 52 & 0x7FF) - 1023;
}

// `value` times 2 to the power of `exponent`, for exponents of up to twice a double's range.
inline double Shifted(double value, int64_t exponent) {
  return value * PowerOfTwo(exponent / 2) * PowerOfTwo(exponent - exponent / 2);
}

// One frame of scores, as factors relative to the best score.
struct Exponentiated {
  static constexpr float kLeastExact = 1e-34f;  // A smaller factor must be read with Factor().

  double sum;  // NaN if a score is NaN or +inf, or if all are -inf.
  float best;

  // NaN for a finite score whose factor is too small even for a double.
  double Factor(float score, float factor) const {
    if (factor >= kLeastExact) return factor;
    const double exact = std::exp(static_cast<double>(score) - best);
    return exact >= kLeastFactor || std::isinf(score) ? exact : NAN;
  }
};

// Writes exp(scores - max(scores)) to `factors`. For `ahead`, see SumOfExps().
inline Exponentiated Exponentiate(const float* scores, int64_t size, float* factors,
                                  int64_t ahead = 0) {
  const float best = Largest(scores, size);
  return {SumOfExps<true>(scores, size, best, factors, ahead), best};
}

// Writes the factor of each of the `columns` to `emissions` [time, columns]. Returns the sum of
// the scores that they are relative to, or NaN if some frame's factors cannot be had.
inline double LoadEmissions(const std::vector<int32_t>& columns, const Frames& scores,
                            double* emissions) {
  const int64_t classes = columns.size();
  std::vector<float> used(classes), factors(classes);
  double offset = 0;
  for (int64_t t = 0; t < scores.length; ++t) {
    for (int64_t c = 0; c < classes; ++c) used[c] = scores[t][columns[c]];
    const Exponentiated frame = Exponentiate(used.data(), classes, factors.data());
    if (!(frame.sum >= 1)) return NAN;
    offset += frame.best;
    for (int64_t c = 0; c < classes; ++c, ++emissions) {
      *emissions = frame.Factor(used[c], factors[c]);
      if (std::isnan(*emissions)) return NAN;
    }
  }
  return offset;
}

}  // namespace tfasr
TFASR_END_VECTOR_CODE

#endif  // TFASR_RESCALING_H_
