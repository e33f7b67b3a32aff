#include "log_domain.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "rescaling.h"

namespace tfasr {
namespace {

constexpr double kNegligible = -37;  // exp(-37) is below the precision of a double.

inline double LogAdd(double a, double b) {
  const double high = std::max(a, b), gap = std::min(a, b) - high;  // NaN if both are -inf.
  return gap > kNegligible ? high + std::log(1 + std::exp(gap)) : high;
}

}  // namespace

double SumOverPathsInLogDomain(const Automaton& automaton, const Frames& scores, float* gradient) {
  const int64_t states = automaton.num_states;
  const auto score = [&](int64_t t, const Edge& edge) {
    return static_cast<double>(scores[t][automaton.classes[edge.emission]]) - edge.cost;
  };

  std::vector<double> alphas((scores.length + 1) * states, -kInfinity);
  alphas[0] = 0;
  for (int64_t t = 0; t < scores.length; ++t) {
    double *before = &alphas[t * states], *after = before + states;
    for (const Edge& edge : automaton.edges) {
      after[edge.target] = LogAdd(after[edge.target], before[edge.source] + score(t, edge));
    }
  }

  std::vector<double> beta(states, -kInfinity), earlier(states);
  double total = -kInfinity;
  for (const int32_t state : automaton.final_states) {
    total = LogAdd(total, alphas[scores.length * states + state]);
    beta[state] = 0;
  }
  if (total == -kInfinity) return kInfinity;

  // Each frame's occupancies are normalised by themselves, because with scores of 1e30 the
  // rounding of `total` alone would make them overflow.
  std::vector<double> through(automaton.edges.size()), occupancy(automaton.classes.size());
  for (int64_t t = scores.length - 1; t >= 0; --t) {
    std::fill(earlier.begin(), earlier.end(), -kInfinity);
    double best = -kInfinity, sum = 0;
    for (size_t e = 0; e < through.size(); ++e) {
      const Edge& edge = automaton.edges[e];
      const double onward = score(t, edge) + beta[edge.target];
      earlier[edge.source] = LogAdd(earlier[edge.source], onward);
      through[e] = alphas[t * states + edge.source] + onward;
      best = std::max(best, through[e]);
    }
    for (size_t e = 0; e < through.size(); ++e) {
      if (through[e] - best < kNegligible) continue;
      const double share = std::exp(through[e] - best);
      occupancy[automaton.edges[e].emission] += share;
      sum += share;
    }
    for (size_t c = 0; c < occupancy.size(); ++c) {
      gradient[t * scores.width + automaton.classes[c]] -=
          static_cast<float>(std::exchange(occupancy[c], 0.0) / sum);
    }
    beta.swap(earlier);
  }
  return -total;
}

}  // namespace tfasr
