// bfloat16, which is the upper half of a float. It is only stored: arithmetic is in floats.
#ifndef TFASR_BFLOAT_H_
#define TFASR_BFLOAT_H_

#include <cstdint>
#include <cstring>

namespace tfasr {

using Bfloat = uint16_t;

inline float Widen(float value) { return value; }

inline float Widen(Bfloat value) {
  const uint32_t bits = static_cast<uint32_t>(value) << 16;
  float wide;
  std::memcpy(&wide, &bits, sizeof wide);
  return wide;
}

inline void Store(float value, float& target) { target = value; }

// Rounds to the nearest, and ties to even. A NaN that arithmetic made stays one.
inline void Store(float value, Bfloat& target) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  target = static_cast<Bfloat>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

}  // namespace tfasr

#endif  // TFASR_BFLOAT_H_
