#include "shared_sum.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <numeric>
#include <utility>

#include "rescaling.h"

TFASR_BEGIN_VECTOR_CODE
namespace tfasr {
namespace {

constexpr int64_t kSequences = SharedSum::kSequences;
// No frame is scaled up by more than its reciprocal, so what underflowed stays below kFloor.
constexpr double kLeastSum = 1e-8;

// One value for each sequence.
struct Lanes {
  typedef double Vector __attribute__((vector_size(kSequences * sizeof(double)), aligned(8)));
  Vector values;
};

struct Entry {
  int32_t row, column;
  double weight;
};

SharedSum::SparseRows ToRows(const std::vector<Entry>& entries, int64_t num_rows) {
  SharedSum::SparseRows rows{std::vector<int32_t>(num_rows + 1),
                             std::vector<int32_t>(entries.size()),
                             std::vector<double>(entries.size())};
  for (const Entry& entry : entries) ++rows.starts[entry.row + 1];
  std::partial_sum(rows.starts.begin(), rows.starts.end(), rows.starts.begin());
  std::vector<int32_t> next_places = rows.starts;
  for (const Entry& entry : entries) {
    const int32_t place = next_places[entry.row]++;
    rows.columns[place] = entry.column;
    rows.weights[place] = entry.weight;
  }
  return rows;
}

// product = matrix * vector. Four partial sums keep the additions from waiting for each other.
inline void Multiply(const SharedSum::SparseRows& matrix, const Lanes* vector, Lanes* product) {
  const int32_t* columns = matrix.columns.data();
  const double* weights = matrix.weights.data();
  for (size_t row = 0; row + 1 < matrix.starts.size(); ++row) {
    Lanes::Vector sums[4] = {};
    int64_t e = matrix.starts[row];
    const int64_t end = matrix.starts[row + 1];
    for (; e + 4 <= end; e += 4) {
      for (int64_t i = 0; i < 4; ++i) sums[i] += weights[e + i] * vector[columns[e + i]].values;
    }
    for (; e < end; ++e) sums[0] += weights[e] * vector[columns[e]].values;
    product[row].values = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
}

}  // namespace

SharedSum::SharedSum(const Automaton& automaton) : automaton_(automaton), least_cost_(kInfinity) {
  for (const Edge& edge : automaton.edges) least_cost_ = std::min<double>(least_cost_, edge.cost);
  std::map<std::pair<int32_t, int32_t>, int32_t> numbers;
  std::vector<Entry> entries;
  for (const Edge& edge : automaton.edges) {
    const auto [place, is_new] = numbers.try_emplace({edge.target, edge.emission}, numbers.size());
    if (is_new) arrivals_.push_back({edge.target, edge.emission});
    entries.push_back({place->second, edge.source, std::exp(least_cost_ - edge.cost)});
  }
  const auto step_of = [&](std::vector<Entry> edges) {
    const SparseRows forward = ToRows(edges, arrivals_.size());
    for (Entry& edge : edges) std::swap(edge.row, edge.column);
    return Step{forward, ToRows(edges, automaton.num_states)};
  };
  last_step_ = step_of(entries);
  const std::vector<int32_t>& starts = last_step_.arrivals_of_sources.starts;
  const auto is_dead_end = [&](const Entry& edge) {
    const int32_t target = arrivals_[edge.row].target;
    return starts[target] == starts[target + 1];
  };
  entries.erase(std::remove_if(entries.begin(), entries.end(), is_dead_end), entries.end());
  inner_step_ = step_of(entries);
}

SharedSum::Losses SharedSum::Solve(const Cpu& cpu, const Batch& scores, int64_t first,
                                   float* gradient) const {
  Losses losses;
  if (!arrivals_.empty()) Vectorized(cpu, [&] { losses = SolveInLanes(scores, first, gradient); });
  return losses;
}

SharedSum::Losses SharedSum::SolveInLanes(const Batch& scores, int64_t first,
                                          float* gradient) const {
  const int64_t states = automaton_.num_states, classes = automaton_.classes.size();
  const int64_t arrivals = arrivals_.size(), final_state = automaton_.final_states[0];
  const int64_t count = std::min(kSequences, scores.size - first);
  const int32_t* lengths = scores.lengths + first;
  const int64_t time = *std::max_element(lengths, lengths + count);
  const auto step_at = [&](int64_t t) -> const Step& {
    return std::count(lengths, lengths + count, t + 1) > 0 ? last_step_ : inner_step_;
  };

  // Forward. `arriving` keeps each arrival's value after its emission, and `emissions` is divided
  // by the sum of the frame before, which is the only scaling.
  const std::unique_ptr<Lanes[]> emissions(new Lanes[time * classes]());
  const std::unique_ptr<Lanes[]> arriving(new Lanes[time * arrivals]);
  std::vector<Lanes> values(states);
  std::vector<double> factors(classes);
  double log_scales[kSequences] = {}, totals[kSequences] = {};
  values[0].values += 1;
  Lanes sum = values[0];
  for (int64_t t = 0; t < time; ++t) {
    Lanes *emission = &emissions[t * classes], *arrived = &arriving[t * arrivals];
    for (int64_t b = 0; b < count; ++b) {
      if (t >= lengths[b]) continue;
      const Frames frame{scores[first + b][t], 1, scores.width};
      log_scales[b] += LoadEmissions(automaton_.classes, frame, factors.data());
      log_scales[b] += std::log(sum.values[b]) - least_cost_;
      const double scale = 1 / sum.values[b];
      for (int64_t c = 0; c < classes; ++c) emission[c].values[b] = factors[c] * scale;
    }
    Multiply(step_at(t).sources_of_arrivals, values.data(), arrived);
    for (Lanes& value : values) value.values = Lanes::Vector{} + kFloor;
    sum.values = Lanes::Vector{} + kLeastSum;
    for (int64_t a = 0; a < arrivals; ++a) {
      arrived[a].values *= emission[arrivals_[a].emission].values;
      values[arrivals_[a].target].values += arrived[a].values;
      sum.values += arrived[a].values;
    }
    for (int64_t b = 0; b < count; ++b) {
      if (t + 1 == lengths[b]) totals[b] = values[final_state].values[b];
    }
  }

  // Backward. A sequence's lane holds zeros until its last frame.
  std::vector<Lanes> onward(arrivals), occupancy(classes);
  std::fill(values.begin(), values.end(), Lanes{});
  Lanes backward_sum{};
  for (int64_t t = time - 1; t >= 0; --t) {
    const Lanes *emission = &emissions[t * classes], *arrived = &arriving[t * arrivals];
    for (int64_t b = 0; b < count; ++b) {
      if (t + 1 == lengths[b]) values[final_state].values[b] = 1 / totals[b];
    }
    for (const Lanes& value : values) backward_sum.values += value.values;
    std::fill(occupancy.begin(), occupancy.end(), Lanes{});
    for (int64_t a = 0; a < arrivals; ++a) {
      const auto [target, emitted] = arrivals_[a];
      occupancy[emitted].values += arrived[a].values * values[target].values;
      onward[a].values = emission[emitted].values * values[target].values;
    }
    Multiply(step_at(t).arrivals_of_sources, onward.data(), values.data());
    for (int64_t b = 0; b < count; ++b) {
      if (t >= lengths[b]) continue;
      float* row = gradient + (first + b) * scores.stride() + t * scores.width;
      for (int64_t c = 0; c < classes; ++c) {
        row[automaton_.classes[c]] = -static_cast<float>(occupancy[c].values[b]);
      }
    }
  }

  Losses losses;
  for (int64_t b = 0; b < count; ++b) {
    const double loss = -log_scales[b] - std::log(totals[b]);
    if (std::isfinite(loss) && backward_sum.values[b] < kMostBackwardSum) losses[b] = loss;
  }
  return losses;
}

}  // namespace tfasr
TFASR_END_VECTOR_CODE
