// Run-time choice of the instruction set, and arithmetic that compilers can vectorise.
#ifndef TFASR_CPU_H_
#define TFASR_CPU_H_

#include <cmath>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

// These two enclose the functions that run inside Vectorized. A function gets the chosen instruction
// set only by being inlined there. GCC's `flatten` inlines all calls, but Clang's only the outermost.
#if defined(__clang__)
#define TFASR_BEGIN_VECTOR_CODE \
  _Pragma("clang attribute push(__attribute__((always_inline)), apply_to = function)")
#define TFASR_END_VECTOR_CODE _Pragma("clang attribute pop")
#else
#define TFASR_BEGIN_VECTOR_CODE
#define TFASR_END_VECTOR_CODE
#endif

namespace tfasr {

// How one call may use the processor.
struct Cpu {
  int threads = 1;
  bool allow_avx2 = true;
};

#if defined(__x86_64__)
// Flushes denormals, which cost a hundred cycles each, to zero on this thread and for this scope.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(_mm_getcsr()) { _mm_setcsr(saved_ | kFlushBits); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushBits = 0x8040;
  unsigned saved_;
};

template <typename Body>
__attribute__((target("avx2,fma"), flatten)) void RunWithAvx2(const Body& body) {
  body();
}

template <typename Body>
#if defined(__clang__)  // It ignores a whole target attribute that holds GCC's request for the width.
__attribute__((target("avx512f,avx512bw,avx512vl,avx512dq,fma"), min_vector_width(512), flatten))
#else
__attribute__((target("avx512f,avx512bw,avx512vl,avx512dq,fma,prefer-vector-width=512"), flatten))
#endif
void RunWithAvx512(const Body& body) {
  body();
}
#endif

// Runs `body`, which is compiled once for AVX2 and once for the platform's baseline.
template <typename Body>
void Vectorized([[maybe_unused]] const Cpu& cpu, const Body& body) {
#if defined(__x86_64__)
  const FlushDenormals flush;
  if (cpu.allow_avx2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    RunWithAvx2(body);
    return;
  }
#endif
  body();
}

inline bool UsesAvx512([[maybe_unused]] const Cpu& cpu) {
#if defined(__x86_64__)
  return cpu.allow_avx2 && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#else
  return false;
#endif
}

// As Vectorized, with a third copy for AVX-512, for bodies whose loops are long enough to gain from it.
template <typename Body>
void WidelyVectorized(const Cpu& cpu, const Body& body) {
#if defined(__x86_64__)
  if (UsesAvx512(cpu)) {
    const FlushDenormals flush;
    RunWithAvx512(body);
    return;
  }
#endif
  Vectorized(cpu, body);
}

// exp(x) to about one unit in the last place, without branches or calls. It saturates outside
// -87..87, is exactly 1 at 0, and keeps NaN.
inline float Exp(float x) {
  x = std::abs(x) > 87.0f ? std::copysign(87.0f, x) : x;
  constexpr float kRounder = 12582912.0f;  // Adding 1.5 * 2^23 leaves an integer in the low bits.
  const float shifted = x * 1.44269504f + kRounder;
  const float n = shifted - kRounder;
  const float r = (x - n * 0.693359375f) + n * 2.12194440e-4f;  // x - n ln 2, in two parts.
  float series = 1.0f / 5040;
  series = series * r + 1.0f / 720;
  series = series * r + 1.0f / 120;
  series = series * r + 1.0f / 24;
  series = series * r + 1.0f / 6;
  series = series * r + 0.5f;
  series = series * r + 1.0f;
  series = series * r + 1.0f;
  uint32_t bits;
  std::memcpy(&bits, &shifted, sizeof bits);
  bits = (bits + 127) << 23;
  float power_of_two;
  std::memcpy(&power_of_two, &bits, sizeof bits);
  return series * power_of_two;
}

inline float Sigmoid(float x) { return 1.0f / (1.0f + Exp(-x)); }

}  // namespace tfasr

#endif  // TFASR_CPU_H_
