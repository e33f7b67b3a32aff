#include "ctc.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "log_domain.h"
#include "parallel.h"
#include "rescaling.h"

namespace tfasr {
namespace {

// One sequence. Label i stands between blank i and blank i + 1. Labels and blanks are kept in
// separate rows, which turns each recursion into element-wise arithmetic. Rows are padded with
// labels that have probability 0, up to a whole number of vectors.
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
        may_skip_(row_ + 1),
        emissions_(row_) {
    for (int64_t i = 1; i < count; ++i) may_skip_[i] = labels[i] != labels[i - 1];
  }

  double Solve() {
    const int64_t repeats =
        count_ == 0 ? 0 : std::count(&may_skip_[1], &may_skip_[count_], 0.0);
    if (logits_.length < count_ + repeats) return Fail(kInfinity, 0);
    for (int64_t t = 0; t < logits_.length; ++t) {
      const int64_t ahead = t + 1 < logits_.length ? logits_.width : 0;
      frames_[t] = Exponentiate(logits_[t], logits_.width, GradientRow(t), ahead);
      if (std::isnan(frames_[t].sum)) return Fail(NAN, NAN);
    }
    const std::optional<double> loss = Rescaled();
    return std::max(loss ? *loss : InLogDomain(), 0.0);
  }

 private:
  float* GradientRow(int64_t t) const { return gradient_ + t * logits_.width; }

  double Fail(double loss, float gradient) const {
    std::fill(gradient_, GradientRow(logits_.length), gradient);
    return loss;
  }

  // Reads the labels' factors at frame t into `emissions_`, and returns the blank's.
  double LoadEmissions(int64_t t) {
    const float *scores = logits_[t], *factors = GradientRow(t);
    const Exponentiated frame = frames_[t];
    if (frame.wide) {
      for (int64_t i = 0; i < count_; ++i) {
        emissions_[i] = frame.Factor(scores[labels_[i]], factors[labels_[i]]);
      }
    } else {
      for (int64_t i = 0; i < count_; ++i) emissions_[i] = factors[labels_[i]];
    }
    return frame.Factor(scores[blank_], factors[blank_]);
  }

  void FactorsToSoftmax(int64_t t) const {
    float* row = GradientRow(t);
    const float scale = static_cast<float>(1 / frames_[t].sum);
#pragma omp simd
    for (int64_t k = 0; k < logits_.width; ++k) row[k] *= scale;
  }

  // Returns nothing if underflow may have changed the result; see rescaling.h.
  std::optional<double> Rescaled() {
    const int64_t time = logits_.length, row = row_, stride = row + 4;
    const double *may_skip = may_skip_.data(), *emission = emissions_.data();
    // Only the labels' alphas are kept: the blank's occupancy is what the labels leave.
    const std::unique_ptr<double[]> alphas(new double[(time + 1) * stride]);
    const auto alpha = [&](int64_t t) { return &alphas[t * stride + 4]; };
    std::vector<double> blank_row(row + 1), masses(time + 1);
    double* blanks = blank_row.data();
    std::fill_n(&alphas[0], stride, 0.0);
    blanks[0] = masses[0] = 1;
    double loss = 0;
    for (int64_t t = 0; t < time; ++t) {
      const double blank_emission = LoadEmissions(t), scale = 1 / masses[t];
      const double* before = alpha(t);
      double *after = alpha(t + 1), mass = 0;
      after[-1] = 0;
#pragma omp simd reduction(+ : mass)
      for (int64_t i = 0; i < row; ++i) {
        const double into_label = before[i] + blanks[i] + may_skip[i] * before[i - 1];
        const double label = into_label * scale * emission[i] + kFloor;
        const double blank = (blanks[i] + before[i - 1]) * scale * blank_emission + kFloor;
        after[i] = label;
        blanks[i] = blank;
        mass += label + blank;
      }
      masses[t + 1] = mass;
      loss += std::log(frames_[t].sum * scale);
    }
    double overlap = blanks[count_] + alpha(time)[count_ - 1];
    loss -= std::log(overlap);

    std::vector<double> betas(4 * (row + 1)), occupancies(row);
    double *label_beta = betas.data(), *blank_beta = label_beta + row + 1;
    double *via_label = blank_beta + row + 1, *via_blank = via_label + row + 1;
    double *occupancy = occupancies.data(), mass = 1;
    blank_beta[count_] = 1;
    if (count_ > 0) label_beta[count_ - 1] = 1;
    for (int64_t t = time - 1; t >= 0; --t) {
      if (!(overlap >= kLeastOverlap)) return std::nullopt;
      const double blank_emission = LoadEmissions(t), scale = 1 / mass, share = 1 / overlap;
      const double* forward = alpha(t + 1);
      double in_labels = 0;
#pragma omp simd reduction(+ : in_labels)
      for (int64_t i = 0; i < row; ++i) {
        occupancy[i] = forward[i] * label_beta[i] * share;
        in_labels += occupancy[i];
        via_label[i] = label_beta[i] * scale * emission[i];
        via_blank[i] = blank_beta[i] * scale * blank_emission;
      }
      FactorsToSoftmax(t);
      float* gradient = GradientRow(t);
      for (int64_t i = 0; i < count_; ++i) gradient[labels_[i]] -= static_cast<float>(occupancy[i]);
      gradient[blank_] -= static_cast<float>(1 - in_labels);
      mass = 0;
#pragma omp simd reduction(+ : mass)
      for (int64_t i = 0; i < row; ++i) {
        label_beta[i] =
            via_label[i] + via_blank[i + 1] + may_skip[i + 1] * via_label[i + 1] + kFloor;
        blank_beta[i] = via_label[i] + via_blank[i] + kFloor;
        mass += label_beta[i] + blank_beta[i];
      }
      overlap = overlap * scale * masses[t];
    }
    if (!(overlap >= kLeastOverlap)) return std::nullopt;
    return loss;
  }

  double InLogDomain() {
    double normalizer = 0;
    for (int64_t t = 0; t < logits_.length; ++t) {
      Exponentiate(logits_[t], logits_.width, GradientRow(t));
      FactorsToSoftmax(t);
      normalizer += frames_[t].best + std::log(frames_[t].sum);
    }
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
  std::vector<Exponentiated> frames_;
  std::vector<double> may_skip_;  // 1 where label i may follow label i - 1 without a blank.
  std::vector<double> emissions_;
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
             int64_t max_cells, float* losses, float* gradient) {
  logits.CheckLengths();
  CheckLabels(logits, labels, blank, max_cells);
  VectorizedFor(cpu, logits.size, [&](int64_t b) {
    float* own = gradient + b * logits.stride();
    CtcSequence sequence(logits[b], labels.values + b * labels.width, labels.lengths[b],
                         static_cast<int32_t>(blank), own);
    losses[b] = static_cast<float>(sequence.Solve());
    std::fill(own + logits.lengths[b] * logits.width, own + logits.stride(), 0.0f);
  });
}

}  // namespace tfasr
