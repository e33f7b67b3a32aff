// Seeded random values, checks, and the loop that runs a program's tests.
#ifndef TFASR_TESTS_TESTING_H_
#define TFASR_TESTS_TESTING_H_

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <limits>
#include <random>
#include <vector>

#include "../batch.h"

namespace tfasr {

constexpr double kInf = std::numeric_limits<double>::infinity();
using Floats = std::vector<float>;
using Ints = std::vector<int32_t>;

inline std::mt19937 generator(1);

inline int32_t Draw(int32_t least, int32_t most) {
  return std::uniform_int_distribution<int32_t>(least, most)(generator);
}

inline Floats Noise(int64_t count, float scale = 1) {
  Floats values(count);
  for (float& value : values) value = scale * std::normal_distribution<float>()(generator);
  return values;
}

inline void ExpectNear(double got, double wanted, double tolerance = 1e-4) {
  Require(got == wanted || std::abs(got - wanted) <= tolerance * (1 + std::abs(wanted)), "got ",
          got, ", wanted ", wanted);
}

// A test draws a new random case in each round, and fails by throwing.
struct Test {
  const char* name;
  void (*run)();
  int rounds;
};

#define TEST(name, rounds) Test{#name, name, rounds}

// Returns the program's exit status.
inline int RunTests(const char* subject, const std::vector<Test>& tests) {
  size_t failed = 0;
  for (const Test& test : tests) {
    try {
      for (int round = 0; round < test.rounds; ++round) test.run();
    } catch (const std::exception& error) {
      std::printf("%s failed: %s\n", test.name, error.what());
      ++failed;
    }
  }
  std::printf("%s: %zu passed, %zu failed\n", subject, tests.size() - failed, failed);
  return failed > 0;
}

}  // namespace tfasr

#endif  // TFASR_TESTS_TESTING_H_
