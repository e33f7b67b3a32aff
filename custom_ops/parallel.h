// A parallel loop. TensorFlow's C API offers no thread pool, so the library keeps its own.
#ifndef TFASR_PARALLEL_H_
#define TFASR_PARALLEL_H_

#include <cstdint>
#include <functional>

#include "cpu.h"

namespace tfasr {

// Calls body(0) ... body(count - 1) on at most `threads` threads, the caller's among them.
// If a call throws, the exception is thrown again here once the other calls have ended.
void ParallelFor(int threads, int64_t count, const std::function<void(int64_t)>& body);

// The same, with `body` compiled for each instruction set.
template <typename Body>
void VectorizedFor(const Cpu& cpu, int64_t count, const Body& body) {
  ParallelFor(cpu.threads, count, [&](int64_t i) { Vectorized(cpu, [&] { body(i); }); });
}

}  // namespace tfasr

#endif  // TFASR_PARALLEL_H_
