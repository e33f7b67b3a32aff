#include "ctc.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "log_domain.h"
#include "parallel.h"
#include "rescaling.h"

TFASR_BEGIN_VECTOR_CODE
namespace tfasr {
namespace {

constexpr float kNegligibleOccupancy = 1e-10f;

// One sequence. Label i stands between blank i and blank i + 1. Labels and blanks are kept in
// separate rows, which turns each recursion into element-wise arithmetic. Rows are padded with
// labels that have probability 0, up to a whole number of vectors. Blank i and label i share a
// scale; see rescaling.h.
class CtcSequence {
 public:
  CtcSequence(const Frames& logits, const int32_t* labels, int64_t count, int32_t blank,
              float* gradient)
      : logits_(logits),
        labels_(labels),
        count_(count),
        row_((count + 4) / 4 * 4),
        blank_(blank),
        gradient_(gradient),
        frames_(logits.length),
        blank_factors_(logits.length),
        label_factors_(new float[logits.length * row_]),
        may_skip_(row_ + 1),
        emissions_(row_),
        ratios_(row_ + 1) {
    for (int64_t i = 1; i < count; ++i) may_skip_[i] = labels[i] != labels[i - 1];
  }

  double Solve() {
    const int64_t repeats =
        count_ == 0 ? 0 : std::count(&may_skip_[1], &may_skip_[count_], 0.0);
    if (logits_.length < count_ + repeats) return Fail(kInfinity, 0);
    const std::optional<double> loss = Rescaled();
    const auto is_nan = [](const Exponentiated& frame) { return std::isnan(frame.sum); };
    if (std::any_of(frames_.begin(), frames_.end(), is_nan)) return Fail(NAN, NAN);
    return std::max(loss ? *loss : InLogDomain(), 0.0);
  }

  // What turns row t of the gradient into a derivative, once Solve() has run.
  float Scale(int64_t t) const {
    return is_scaled_ || t >= logits_.length ? 1 : static_cast<float>(1 / frames_[t].sum);
  }

 private:
  float* GradientRow(int64_t t) const { return gradient_ + t * logits_.width; }

  double Fail(double loss, float gradient) {
    is_scaled_ = true;
    std::fill(gradient_, GradientRow(logits_.length), gradient);
    return loss;
  }

  // The pairs of a blank and a label that a block of frames computes: those that a path can have
  // reached by its end, and from which one can still finish at its start.
  struct Band {
    int64_t first, end;
  };

  Band BandOf(int64_t block) const {
    const int64_t start = block * kBlockFrames;
    return {std::max<int64_t>(count_ - (logits_.length - start) - 1, 0) / 4 * 4,
            std::min((start + kBlockFrames + 4) / 4 * 4, row_)};
  }

  // Writes the factors of frame t to the gradient. Those that the recursions need are copied now,
  // while the row is in the fastest cache.
  void ReadFrame(int64_t t) {
    const int64_t ahead = t + 1 < logits_.length ? logits_.width : 0;
    float *row = GradientRow(t), *factors = &label_factors_[t * row_];
    frames_[t] = Exponentiate(logits_[t], logits_.width, row, ahead);
    blank_factors_[t] = frames_[t].Factor(logits_[t][blank_], row[blank_]);
    const Band band = BandOf(t / kBlockFrames);
    for (int64_t i = band.first, end = std::min(band.end, count_); i < end; ++i) {
      factors[i] = row[labels_[i]];
    }
    for (int64_t i = count_; i < row_; ++i) factors[i] = 1;
  }

  // Reads the band's factors at frame t into `emissions_`, and returns the blank's.
  double LoadEmissions(int64_t t, const Band& band) {
    const float* factors = &label_factors_[t * row_];
    double* emissions = emissions_.data();
    int is_inexact = 0;
#pragma omp simd simdlen(4) reduction(| : is_inexact)
    for (int64_t i = band.first; i < band.end; ++i) {
      emissions[i] = factors[i];
      is_inexact |= factors[i] < Exponentiated::kLeastExact;
    }
    for (int64_t i = count_; i < row_; ++i) emissions[i] = 0;
    if (is_inexact) {
      for (int64_t i = band.first, end = std::min(band.end, count_); i < end; ++i) {
        emissions[i] = frames_[t].Factor(logits_[t][labels_[i]], factors[i]);
      }
    }
    return blank_factors_[t];
  }

  void LoadRatios(const int64_t* exponents, const Band& band) {
    ratios_[band.first] = ratios_[band.end] = 0;
    for (int64_t i = band.first + 1; i < band.end; ++i) {
      ratios_[i] = PowerOfTwo(exponents[i - 1] - exponents[i]);
    }
  }

  // Chooses a block's exponents, and moves the forward values to them from those of the last block.
  static void Rescale(const Band& old_band, const Band& band, const int64_t* old, int64_t* exponents,
                      double* labels, double* blanks) {
    int64_t least = INT64_MIN;
    for (int64_t i = band.first; i < band.end; ++i) {
      if (i < old_band.end) least = std::max(least, old[i] + ExponentOf(labels[i] + blanks[i]));
      exponents[i] = least;
      least -= kMostDrop;
    }
    for (int64_t i = band.end - 1; i > band.first; --i) {
      exponents[i - 1] = std::max(exponents[i - 1], exponents[i] - kMostRise);
    }
    for (int64_t i = band.first; i < old_band.end; ++i) {
      labels[i] = Shifted(labels[i], old[i] - exponents[i]) + kFloor;
      blanks[i] = Shifted(blanks[i], old[i] - exponents[i]) + kFloor;
    }
    std::fill(labels + old_band.end, labels + band.end, 0.0);
    labels[band.first - 1] = 0;
  }

  // Most labels are far from any likely path at frame t, and are passed over four at a time. The
  // others will be needed again a few frames earlier, in rows that have long left the cache.
  void SubtractOccupancies(int64_t t, const Band& band, const float* occupancy) const {
    float* gradient = GradientRow(t);
    const float* earlier = GradientRow(std::max<int64_t>(t - 2, 0));
    const float sum = static_cast<float>(frames_[t].sum);
    __builtin_prefetch(earlier + blank_);
    for (int64_t start = band.first; start < band.end; start += 4) {
      const float* four = occupancy + start;
      if ((four[0] + four[1]) + (four[2] + four[3]) < kNegligibleOccupancy) continue;
      for (int64_t i = start; i < std::min(start + 4, count_); ++i) {
        gradient[labels_[i]] -= occupancy[i] * sum;
        __builtin_prefetch(earlier + labels_[i]);
      }
    }
  }

  // Only the labels' forward values are kept: the blank's occupancy is what the labels leave.
  struct Trellis {
    Trellis(int64_t time, int64_t row)
        : blocks((time + kBlockFrames - 1) / kBlockFrames),
          stride(row + 4),
          values(new double[(time + 1) * stride]),
          exponents(new int64_t[(blocks + 1) * stride]) {}

    double* After(int64_t t) const { return &values[(t + 1) * stride + 4]; }
    int64_t* Exponents(int64_t block) const { return &exponents[(block + 1) * stride]; }

    const int64_t blocks, stride;
    const std::unique_ptr<double[]> values;
    const std::unique_ptr<int64_t[]> exponents;
  };

  // Returns nothing if underflow may have changed the result; see rescaling.h.
  std::optional<double> Rescaled() {
    if (logits_.length == 0) return 0.0;
    const Trellis trellis(logits_.length, row_);
    std::vector<double> blanks(row_ + 1), labels(row_ + 1);
    const double log_normalizer = Forward(trellis, blanks.data());
    const int64_t* exponents = trellis.Exponents(trellis.blocks - 1);
    const double ratio = count_ > 0 ? ratios_[count_] : 0;
    const double in_last_label = count_ > 0 ? trellis.After(logits_.length - 1)[count_ - 1] : 0;
    const double total = blanks[count_] + ratio * in_last_label;
    std::fill(blanks.begin(), blanks.end(), 0.0);
    blanks[count_] = 1 / total;
    if (count_ > 0) labels[count_ - 1] = ratio / total;
    if (!(total < kInfinity && Backward(trellis, labels.data(), blanks.data()) < kMostBackwardSum)) {
      return std::nullopt;
    }
    const int64_t own = ExponentOf(total);  // Taken out, so that a tiny loss keeps its digits.
    return log_normalizer - std::log(Shifted(total, -own)) - M_LN2 * (exponents[count_] + own);
  }

  // Reads the frames, and returns the log of the product of the frames' sums.
  double Forward(const Trellis& trellis, double* blanks) {
    const double *may_skip = may_skip_.data(), *emission = emissions_.data(), *ratio = ratios_.data();
    double* const entering = trellis.After(-1);  // The labels at the start of a block.
    Band old_band{0, 1};
    trellis.Exponents(-1)[0] = 0;
    entering[0] = 0;
    blanks[0] = 1;
    double log_normalizer = 0;
    for (int64_t block = 0; block < trellis.blocks; ++block) {
      const Band band = BandOf(block);
      const int64_t start = block * kBlockFrames, end = std::min(start + kBlockFrames, logits_.length);
      if (block > 0) {
        const double* last = trellis.After(start - 1);
        std::copy(last + band.first, last + old_band.end, entering + band.first);
      }
      Rescale(old_band, band, trellis.Exponents(block - 1), trellis.Exponents(block), entering, blanks);
      LoadRatios(trellis.Exponents(block), band);
      double normalizer = 1;
      for (int64_t t = start; t < end; ++t) {
        ReadFrame(t);
        const double blank_emission = LoadEmissions(t, band);
        const double* before = t == start ? entering : trellis.After(t - 1);
        double* after = trellis.After(t);
        after[band.first - 1] = 0;
#pragma omp simd
        for (int64_t i = band.first; i < band.end; ++i) {
          const double previous = ratio[i] * before[i - 1];
          after[i] = (before[i] + blanks[i] + may_skip[i] * previous) * emission[i] + kFloor;
          blanks[i] = (blanks[i] + previous) * blank_emission + kFloor;
        }
        normalizer *= frames_[t].sum;
      }
      log_normalizer += std::log(normalizer);
      old_band = band;
    }
    return log_normalizer;
  }

  // Turns the factors into the gradient, and returns the sum of all backward values.
  double Backward(const Trellis& trellis, double* labels, double* blanks) {
    const double *may_skip = may_skip_.data(), *emission = emissions_.data(), *ratio = ratios_.data();
    std::vector<double> rows(2 * (row_ + 1));
    std::vector<float> occupancies(row_);
    double *via_label = rows.data(), *via_pair = via_label + row_ + 1, sum = 0;
    float* occupancy = occupancies.data();
    for (int64_t block = trellis.blocks - 1; block >= 0; --block) {
      const Band band = BandOf(block);
      const int64_t start = block * kBlockFrames, *exponents = trellis.Exponents(block);
      LoadRatios(exponents, band);
      via_pair[band.end] = 0;
      for (int64_t t = std::min(start + kBlockFrames, logits_.length) - 1; t >= start; --t) {
        const double blank_emission = LoadEmissions(t, band), *forward = trellis.After(t);
        double in_labels = 0;
#pragma omp simd reduction(+ : in_labels, sum)
        for (int64_t i = band.first; i < band.end; ++i) {
          const double share = forward[i] * labels[i], via_blank = blanks[i] * blank_emission;
          occupancy[i] = static_cast<float>(share);
          in_labels += share;
          sum += labels[i] + blanks[i];
          via_label[i] = labels[i] * emission[i];
          via_pair[i] = (via_blank + may_skip[i] * via_label[i]) * ratio[i];
          blanks[i] = via_label[i] + via_blank;
        }
#pragma omp simd
        for (int64_t i = band.first; i < band.end; ++i) labels[i] = via_label[i] + via_pair[i + 1];
        SubtractOccupancies(t, band, occupancy);
        GradientRow(t)[blank_] -= static_cast<float>((1 - in_labels) * frames_[t].sum);
        if (std::isnan(in_labels)) return NAN;
      }
      const int64_t* old = trellis.Exponents(block - 1);
      for (int64_t i = band.first, end = block > 0 ? BandOf(block - 1).end : 1; i < end; ++i) {
        sum += labels[i] + blanks[i];
        labels[i] = Shifted(labels[i], old[i] - exponents[i]);
        blanks[i] = Shifted(blanks[i], old[i] - exponents[i]);
      }
    }
    return sum;
  }

  double InLogDomain() {
    double normalizer = 0;
    for (int64_t t = 0; t < logits_.length; ++t) {
      ReadFrame(t);
      const float scale = Scale(t);
      for (int64_t k = 0; k < logits_.width; ++k) GradientRow(t)[k] *= scale;
      normalizer += frames_[t].best + std::log(frames_[t].sum);
    }
    is_scaled_ = true;
    const double cost = SumOverPathsInLogDomain(AsAutomaton(), logits_, gradient_);
    return cost == kInfinity ? Fail(kInfinity, 0) : cost + normalizer;
  }

  // Even states are blanks, and state 2i + 1 is label i.
  Automaton AsAutomaton() const {
    Automaton automaton;
    automaton.num_states = 2 * count_ + 1;
    automaton.classes = {blank_};
    automaton.classes.insert(automaton.classes.end(), labels_, labels_ + count_);
    for (int32_t state = 0; state < automaton.num_states; ++state) {
      const int32_t emission = state % 2 ? state / 2 + 1 : 0;
      const int32_t reach = state % 2 && may_skip_[state / 2] != 0 ? 2 : 1;
      for (int32_t source = std::max(state - reach, 0); source <= state; ++source) {
        automaton.edges.push_back({source, state, emission, 0});
      }
      if (state >= automaton.num_states - 2) automaton.final_states.push_back(state);
    }
    return automaton;
  }

  const Frames logits_;
  const int32_t* const labels_;
  const int64_t count_, row_;
  const int32_t blank_;
  float* const gradient_;  // A row holds the frame's factors until the backward pass reaches it.
  bool is_scaled_ = false;  // Whether the rows have been divided by the sums of their factors.
  std::vector<Exponentiated> frames_;
  std::vector<double> blank_factors_;
  const std::unique_ptr<float[]> label_factors_;  // [frames, row_], within each frame's band.
  std::vector<double> may_skip_;  // 1 where label i may follow label i - 1 without a blank.
  std::vector<double> emissions_;
  std::vector<double> ratios_;  // The scale of pair i - 1 over that of pair i, in the block at hand.
};

void CheckLabels(const Batch& logits, const LabelBatch& labels, int64_t blank, int64_t max_cells) {
  Require(0 <= blank && blank < logits.width, "The blank is class ", blank,
          ", but the logits have ", logits.width, " classes.");
  for (int64_t b = 0; b < logits.size; ++b) {
    const int64_t count = labels.lengths[b];
    Require(0 <= count && count <= labels.width, "Sequence ", b, " has label length ", count,
            ", but the tensor holds ", labels.width, " labels.");
    CheckTrellis(b, logits.lengths[b], 2 * count + 1, max_cells);
    for (int64_t i = 0; i < count; ++i) {
      const int32_t label = labels.values[b * labels.width + i];
      Require(0 <= label && label < logits.width && label != blank, "Label ", i, " of sequence ",
              b, " is ", label, "; it must be one of the ", logits.width,
              " classes, and not the blank, ", blank, ".");
    }
  }
}

}  // namespace

void CtcLoss(const Cpu& cpu, const Batch& logits, const LabelBatch& labels, int64_t blank,
             int64_t max_cells, float* losses, float* gradient, float* scales) {
  logits.CheckLengths();
  CheckLabels(logits, labels, blank, max_cells);
  VectorizedFor(cpu, logits.size, [&](int64_t b) {
    float* own = gradient + b * logits.stride();
    CtcSequence sequence(logits[b], labels.values + b * labels.width, labels.lengths[b],
                         static_cast<int32_t>(blank), own);
    losses[b] = static_cast<float>(sequence.Solve());
    for (int64_t t = 0; t < logits.time; ++t) scales[b * logits.time + t] = sequence.Scale(t);
    std::fill(own + logits.lengths[b] * logits.width, own + logits.stride(), 0.0f);
  });
}

}  // namespace tfasr
TFASR_END_VECTOR_CODE
