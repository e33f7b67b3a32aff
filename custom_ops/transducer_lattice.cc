#include "transducer_lattice.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "batch.h"
#include "parallel.h"
#include "softmax.h"

TFASR_BEGIN_VECTOR_CODE
namespace tfasr {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr double kLargestFactor = 1e4;
constexpr double kNegligibleOccupancy = 1e-16;

// The number `factor * exp(log)`, with a factor of at least 1. A sum of such numbers needs no
// logarithm until its factor grows large, and cannot underflow.
struct Weight {
  double log = kNever, factor = 1;
};

// One way to leave a cell.
struct Arc {
  int64_t token;     // 0 for the blank and 1 for the label: its score, and the labels it emits.
  int64_t duration;  // The index of the duration's score, or 0 in an RNN-T.
  int64_t frames;
};

std::vector<Arc> ArcsOf(const LatticeBatch& batch) {
  if (batch.num_durations == 0) return {{0, 0, 1}, {1, 0, 0}};
  std::vector<Arc> arcs;
  for (int64_t d = 0; d < batch.num_durations; ++d) {
    const int64_t frames = batch.durations[d];
    Require(frames >= 0, "A duration must not be negative; got ", frames, ".");
    if (frames > 0) arcs.push_back({0, 2 + d, frames});
    arcs.push_back({1, 2 + d, frames});
  }
  return arcs;
}

// One sequence. The backward pass sums the paths from each cell to the end. That gives the chance
// of each arc out of a cell, along which the forward pass spreads an occupancy of 1 from the start.
class Lattice {
 public:
  Lattice(const LatticeBatch& batch, int64_t b, const std::vector<Arc>& arcs, float* shares)
      : arcs_(arcs),
        length_(batch.lengths[b]),
        count_(batch.counts[b]),
        positions_(batch.positions),
        num_scores_(2 + batch.num_durations),
        size_(batch.time * positions_ * num_scores_),
        scores_(batch.scores + b * size_),
        shares_(shares + b * size_),
        to_end_((length_ + 1) * (count_ + 1)),
        through_(arcs.size()) {}

  double Solve() {
    std::fill_n(shares_, size_, 0.0f);
    if (HasBadScore()) {
      for (int64_t t = 0; t < length_; ++t) {
        std::fill(shares_ + Offset(t, 0), shares_ + Offset(t, count_ + 1), NAN);
      }
      return NAN;
    }
    Backward();
    if (to_end_[0].log > kNever) Forward();
    return 0 - (to_end_[0].log + std::log(to_end_[0].factor));
  }

 private:
  int64_t Offset(int64_t t, int64_t u) const { return (t * positions_ + u) * num_scores_; }
  int64_t Index(int64_t t, int64_t u) const { return t * (count_ + 1) + u; }

  bool HasBadScore() const {
    int is_bad = 0;
    for (int64_t t = 0; t < length_; ++t) {
      const int64_t start = Offset(t, 0), end = Offset(t, count_ + 1);
#pragma omp simd reduction(| : is_bad)
      for (int64_t k = start; k < end; ++k) is_bad |= !(scores_[k] < INFINITY);
    }
    return is_bad;
  }

  // Writes the weight of the paths through each arc of a cell, and returns the largest `log`.
  double WeighArcs(int64_t t, int64_t u) {
    const float* scores = scores_ + Offset(t, u);
    double best = kNever;
    for (size_t a = 0; a < arcs_.size(); ++a) {
      const Arc& arc = arcs_[a];
      Weight weight;
      // Only a blank may land past the last frame.
      if (t + arc.frames + arc.token <= length_ && u + arc.token <= count_) {
        weight = to_end_[Index(t + arc.frames, u + arc.token)];
        weight.log += scores[arc.token];
        if (arc.duration > 0) weight.log += scores[arc.duration];
      }
      through_[a] = weight;
      best = std::max(best, weight.log);
    }
    return best;
  }

  // `weight / exp(best)`.
  static double Relative(const Weight& weight, double best) {
    const double nats = std::max<double>(weight.log - best, softmax::kLeastNats);
    return weight.factor * ExpOfNegative(static_cast<float>(nats));
  }

  void Backward() {
    to_end_[Index(length_, count_)].log = 0;
    for (int64_t t = length_ - 1; t >= 0; --t) {
      for (int64_t u = count_; u >= 0; --u) {
        const float* scores = scores_ + Offset(t, u);
        if (scores[0] == kNever && scores[1] == kNever) continue;  // The cell was pruned.
        const double best = WeighArcs(t, u);
        if (best == kNever) continue;
        double sum = 0;
        for (const Weight& weight : through_) sum += Relative(weight, best);
        to_end_[Index(t, u)] =
            sum < kLargestFactor ? Weight{best, sum} : Weight{best + std::log(sum), 1};
      }
    }
  }

  void Forward() {
    std::vector<double> occupancies(to_end_.size());
    occupancies[0] = 1;
    for (int64_t t = 0; t < length_; ++t) {
      for (int64_t u = 0; u <= count_; ++u) {
        const double occupancy = occupancies[Index(t, u)];
        if (occupancy < kNegligibleOccupancy) continue;
        const double best = WeighArcs(t, u);
        double sum = 0;
        for (Weight& weight : through_) {
          weight.factor = Relative(weight, best);
          sum += weight.factor;
        }
        float* shares = shares_ + Offset(t, u);
        for (size_t a = 0; a < arcs_.size(); ++a) {
          if (through_[a].factor == 0) continue;
          const Arc& arc = arcs_[a];
          const double share = occupancy / sum * through_[a].factor;
          occupancies[Index(t + arc.frames, u + arc.token)] += share;
          if (occupancy < kLeastOccupancy) continue;
          shares[arc.token] += static_cast<float>(share);
          if (arc.duration > 0) shares[arc.duration] += static_cast<float>(share);
        }
      }
    }
  }

  const std::vector<Arc>& arcs_;
  const int64_t length_, count_, positions_, num_scores_, size_;
  const float* const scores_;
  float* const shares_;
  std::vector<Weight> to_end_;   // [length + 1, count + 1]
  std::vector<Weight> through_;  // For each arc of the cell at hand.
};

}  // namespace

void SumTransducerPaths(const Cpu& cpu, const LatticeBatch& batch, float* losses, float* shares) {
  Batch{batch.scores, batch.lengths, batch.size, batch.time, 0}.CheckLengths();
  for (int64_t b = 0; b < batch.size; ++b) {
    Require(0 <= batch.counts[b] && batch.counts[b] < batch.positions, "Sequence ", b,
            " has label length ", batch.counts[b], ", but the lattice has room for ",
            batch.positions - 1, " labels.");
  }
  const std::vector<Arc> arcs = ArcsOf(batch);
  VectorizedFor(cpu, batch.size, [&](int64_t b) {
    losses[b] = static_cast<float>(Lattice(batch, b, arcs, shares).Solve());
  });
}

}  // namespace tfasr
TFASR_END_VECTOR_CODE
