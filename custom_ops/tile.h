// The innermost step of a matrix product, for the layers whose operands are not plain matrices.
#ifndef TFASR_TILE_H_
#define TFASR_TILE_H_

#include <cstdint>

#include "cpu.h"

TFASR_BEGIN_VECTOR_CODE
namespace tfasr {

constexpr int64_t kLanes = 8;

inline int64_t RoundUp(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

// product[i][j] = the sum over k of left(i, k) * right[k * stride + j]. Twelve vectors of sums
// leave just enough of AVX2's registers for the operands. AVX-512 takes 16 as `kVectorLanes`.
template <int64_t kVectorLanes = kLanes, int64_t kRows, int64_t kColumns, typename Left>
void MultiplyTile(const Left& left, const float* right, int64_t stride, int64_t depth,
                  float (&product)[kRows][kColumns]) {
  typedef float Vector
      __attribute__((vector_size(kVectorLanes * sizeof(float)), aligned(4), may_alias));
  constexpr int64_t kVectors = kColumns / kVectorLanes;
  Vector sums[kRows][kVectors] = {};
  for (int64_t k = 0; k < depth; ++k) {
    const Vector* row = reinterpret_cast<const Vector*>(right + k * stride);
    for (int64_t i = 0; i < kRows; ++i) {
      const float factor = left(i, k);
      for (int64_t v = 0; v < kVectors; ++v) sums[i][v] += factor * row[v];
    }
  }
  for (int64_t i = 0; i < kRows; ++i) {
    for (int64_t v = 0; v < kVectors; ++v) reinterpret_cast<Vector*>(product[i])[v] = sums[i][v];
  }
}

}  // namespace tfasr
TFASR_END_VECTOR_CODE

#endif  // TFASR_TILE_H_
