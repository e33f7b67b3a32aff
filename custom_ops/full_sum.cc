#include "full_sum.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "log_domain.h"
#include "parallel.h"
#include "rescaling.h"

namespace tfasr {
namespace {

// Adds the floor to `values` and returns their sum.
inline double RaiseAndSum(double* values, int64_t size) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < size; ++i) {
    values[i] += kFloor;
    sum += values[i];
  }
  return sum;
}

// Writes the factor of each class in use to `emissions` [time, classes]. Returns the sum of the
// scores that they are relative to, or NaN if some frame has no finite best score.
inline double LoadEmissions(const Automaton& automaton, const Frames& scores, double* emissions) {
  const int64_t classes = automaton.classes.size();
  std::vector<float> used(classes), factors(classes);
  double offset = 0;
  for (int64_t t = 0; t < scores.length; ++t) {
    for (int64_t c = 0; c < classes; ++c) used[c] = scores[t][automaton.classes[c]];
    const Exponentiated frame = Exponentiate(used.data(), classes, factors.data());
    if (!(frame.sum >= 1)) return NAN;
    offset += frame.best;
    for (int64_t c = 0; c < classes; ++c) *emissions++ = frame.Factor(used[c], factors[c]);
  }
  return offset;
}

// Returns nothing if underflow may have changed the result; see rescaling.h.
inline std::optional<double> Rescaled(const Automaton& automaton, const Frames& scores,
                                      float* gradient) {
  const int64_t time = scores.length, states = automaton.num_states;
  const int64_t classes = automaton.classes.size(), num_edges = automaton.edges.size();
  if (num_edges == 0) return std::nullopt;
  const Edge* edges = automaton.edges.data();
  double least_cost = kInfinity;
  for (const Edge& edge : automaton.edges) least_cost = std::min<double>(least_cost, edge.cost);
  std::vector<double> weights(num_edges);
  for (int64_t e = 0; e < num_edges; ++e) weights[e] = std::exp(least_cost - edges[e].cost);
  const std::unique_ptr<double[]> emissions(new double[time * classes]);
  double loss = least_cost * time - LoadEmissions(automaton, scores, emissions.get());
  if (std::isnan(loss)) return std::nullopt;

  // Each row of alphas is stored divided by its mass.
  std::vector<double> alphas((time + 1) * states), masses(time + 1, 1.0);
  alphas[0] = 1;
  for (int64_t t = 0; t < time; ++t) {
    const double *before = &alphas[t * states], *emission = &emissions[t * classes];
    double* after = &alphas[(t + 1) * states];
    for (int64_t e = 0; e < num_edges; ++e) {
      after[edges[e].target] += before[edges[e].source] * weights[e] * emission[edges[e].emission];
    }
    masses[t + 1] = RaiseAndSum(after, states);
    const double scale = 1 / masses[t + 1];
    for (int64_t s = 0; s < states; ++s) after[s] *= scale;
    loss += std::log(scale);
  }

  std::vector<double> beta(states), earlier(states), occupancy(classes);
  double overlap = 0;
  for (const int32_t state : automaton.final_states) {
    overlap += alphas[time * states + state];
    beta[state] = 1;
  }
  loss -= std::log(overlap);
  for (int64_t t = time - 1; t >= 0; --t) {
    overlap *= masses[t + 1];
    if (!(overlap >= kLeastOverlap)) return std::nullopt;
    const double *alpha = &alphas[t * states], *emission = &emissions[t * classes];
    std::fill(earlier.begin(), earlier.end(), 0.0);
    for (int64_t e = 0; e < num_edges; ++e) {
      const double onward = beta[edges[e].target] * weights[e] * emission[edges[e].emission];
      earlier[edges[e].source] += onward;
      occupancy[edges[e].emission] += alpha[edges[e].source] * onward;
    }
    const double share = -1 / overlap, scale = 1 / RaiseAndSum(earlier.data(), states);
    for (int64_t c = 0; c < classes; ++c) {
      gradient[t * scores.width + automaton.classes[c]] =
          static_cast<float>(std::exchange(occupancy[c], 0.0) * share);
    }
    for (int64_t s = 0; s < states; ++s) beta[s] = earlier[s] * scale;
    overlap *= scale;
  }
  return loss;
}

}  // namespace

void FullSumLoss(const Cpu& cpu, const Batch& scores, const AutomatonBatch& automata, float* losses,
                 float* gradient) {
  VectorizedFor(cpu, scores.size, [&](int64_t b) {
    float* own = gradient + b * scores.stride();
    std::fill_n(own, scores.stride(), 0.0f);
    std::optional<double> loss = Rescaled(automata[b], scores[b], own);
    if (!loss) {
      const bool invalid = HasInvalidScore(automata[b], scores[b]);
      std::fill_n(own, scores.lengths[b] * scores.width, invalid ? NAN : 0.0f);
      loss = invalid ? NAN : SumOverPathsInLogDomain(automata[b], scores[b], own);
    }
    losses[b] = static_cast<float>(*loss);
  });
}

}  // namespace tfasr
