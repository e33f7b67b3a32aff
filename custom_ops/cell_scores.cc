#include "cell_scores.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "parallel.h"
#include "softmax.h"

TFASR_BEGIN_VECTOR_CODE
namespace tfasr {
namespace {

constexpr float kNever = -std::numeric_limits<float>::infinity();
constexpr int64_t kLogitsPerTask = 1 << 16;

// Calls body(cell, ahead), where `ahead` is the number of floats to the next row, if there is one.
template <typename Body>
void ForEachCell(const Cpu& cpu, const Frames& logits, const Body& body) {
  const int64_t step = kLogitsPerTask / logits.width + 1;
  VectorizedFor(cpu, (logits.length + step - 1) / step, [&](int64_t task) {
    const int64_t end = std::min((task + 1) * step, logits.length);
    for (int64_t cell = task * step; cell < end; ++cell) {
      body(cell, cell + 1 < logits.length ? logits.width : 0);
    }
  });
}

class LogSoftmax {
 public:
  LogSoftmax(const float* logits, int64_t size, int64_t ahead)
      : logits_(logits),
        best_(Largest(logits, size)),
        log_sum_(static_cast<float>(std::log(SumOfExps<false>(logits, size, best_, nullptr, ahead)))) {}

  float operator[](int64_t k) const { return (logits_[k] - best_) - log_sum_; }

 private:
  const float* const logits_;
  const float best_, log_sum_;
};

void WriteScaledSoftmax(const float* logits, int64_t size, float scale, float* row, int64_t ahead) {
  scale /= static_cast<float>(SumOfExps<true>(logits, size, Largest(logits, size), row, ahead));
#pragma omp simd
  for (int64_t k = 0; k < size; ++k) row[k] *= scale;
}

}  // namespace

void Cells::Check() const {
  Require(0 <= num_durations && num_durations < logits.width, "The logits have ", logits.width,
          " values a cell, which leaves no class beside ", num_durations, " durations.");
  Require(0 <= blank && blank < classes(), "The blank is class ", blank, ", but the logits have ",
          classes(), " classes.");
  const auto is_wrong = [&](int32_t label) { return label < kNoCell || label >= classes(); };
  Require(std::none_of(next_labels, next_labels + logits.length, is_wrong),
          "A label is not one of the ", classes(), " classes.");
}

void CellScores(const Cpu& cpu, const Cells& cells, float* scores) {
  ForEachCell(cpu, cells.logits, [&](int64_t cell, int64_t ahead) {
    float* own = scores + cell * cells.num_scores();
    const int32_t label = cells.next_labels[cell];
    if (label == kNoCell) {
      std::fill_n(own, cells.num_scores(), kNever);
      return;
    }
    const LogSoftmax tokens(cells.logits[cell], cells.classes(), ahead);
    own[0] = tokens[cells.blank];
    own[1] = label == kNoLabel ? kNever : tokens[label];
    if (cells.num_durations == 0) return;
    const LogSoftmax durations(cells.logits[cell] + cells.classes(), cells.num_durations, 0);
    for (int64_t d = 0; d < cells.num_durations; ++d) own[2 + d] = durations[d];
  });
}

void CellScoresGradient(const Cpu& cpu, const Cells& cells, const float* upstream, float* gradient) {
  ForEachCell(cpu, cells.logits, [&](int64_t cell, int64_t ahead) {
    const float *by_scores = upstream + cell * cells.num_scores(), *logits = cells.logits[cell];
    float* row = gradient + cell * cells.logits.width;
    const int32_t label = cells.next_labels[cell];
    const auto is_zero = [](float value) { return value == 0; };
    if (label == kNoCell || std::all_of(by_scores, by_scores + cells.num_scores(), is_zero)) {
      std::fill_n(row, cells.logits.width, 0.0f);
      return;
    }
    const int64_t classes = cells.classes();
    const float by_blank = by_scores[0], by_label = label == kNoLabel ? 0 : by_scores[1];
    WriteScaledSoftmax(logits, classes, -(by_blank + by_label), row, ahead);
    row[cells.blank] += by_blank;
    if (label != kNoLabel) row[label] += by_label;
    if (cells.num_durations == 0) return;
    float total = 0;
    for (int64_t d = 0; d < cells.num_durations; ++d) total += by_scores[2 + d];
    WriteScaledSoftmax(logits + classes, cells.num_durations, -total, row + classes, 0);
    for (int64_t d = 0; d < cells.num_durations; ++d) row[classes + d] += by_scores[2 + d];
  });
}

}  // namespace tfasr
TFASR_END_VECTOR_CODE
