#include "lattice.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <utility>

namespace tfasr {

template <typename Choice>
std::vector<int32_t> Lattice::Trace(int32_t point, const Choice& choice) const {
  std::vector<int32_t> entries;
  for (; point != 0; point = points_[point].links[choice(point)].from) {
    if (points_[point].entry != kNoWord) entries.push_back(points_[point].entry);
  }
  std::reverse(entries.begin(), entries.end());
  return entries;
}

std::vector<int32_t> Lattice::Best(int32_t point) const {
  return Trace(point, [](int32_t) { return 0; });
}

double Lattice::Cost(int32_t point, int link, const Weights& weights) const {
  const Link& way = points_[point].links[link];
  return way.acoustic + weights.lm_weight * way.lm +
         (points_[point].has_penalty ? weights.word_penalty : 0);
}

std::vector<int32_t> Lattice::Rescored(int32_t point, const Weights& weights) const {
  std::vector<double> costs(point + 1);
  const auto via = [&](int32_t p, int i) {
    return costs[points_[p].links[i].from] + Cost(p, i, weights);
  };
  for (int32_t p = 1; p <= point; ++p) costs[p] = std::min(via(p, 0), via(p, 1));
  return Trace(point, [&](int32_t p) { return via(p, 1) < via(p, 0); });
}

std::vector<Sentence> Lattice::NBest(int32_t point, const Weights& weights, const int32_t* words,
                                     size_t count) const {
  using History = std::pair<int32_t, int32_t>;  // The history before, and the last word.
  std::vector<History> histories{{0, 0}};
  std::map<History, int32_t> numbers;
  std::vector<std::vector<std::pair<double, int32_t>>> best(point + 1);
  best[0] = {{0, 0}};
  for (int32_t p = 1; p <= point; ++p) {
    const int32_t entry = points_[p].entry;
    std::map<int32_t, double> costs;
    for (int i = 0; i < (entry == kNoWord ? 2 : 1); ++i) {
      for (auto [cost, history] : best[points_[p].links[i].from]) {
        if (entry != kNoWord) {
          const auto next = static_cast<int32_t>(histories.size());
          const auto [place, is_new] = numbers.insert({{history, words[entry]}, next});
          if (is_new) histories.push_back(place->first);
          history = place->second;
        }
        cost += Cost(p, i, weights);
        double& least = costs.insert({history, cost}).first->second;
        least = std::min(least, cost);
      }
    }
    for (const auto& [history, cost] : costs) best[p].emplace_back(cost, history);
    std::sort(best[p].begin(), best[p].end());
    best[p].resize(std::min(best[p].size(), count));
  }

  std::vector<Sentence> sentences;
  for (auto [cost, history] : best[point]) {
    std::vector<int32_t> entries;
    for (; history != 0; history = histories[history].first) {
      entries.push_back(histories[history].second);
    }
    sentences.push_back({{entries.rbegin(), entries.rend()}, cost});
  }
  return sentences;
}

std::vector<std::vector<int32_t>> Lattice::Samples(int32_t point, const Weights& weights,
                                                   float scale, int count) const {
  std::vector<double> sums(point + 1), rival_chances(point + 1);  // The sums are logs.
  for (int32_t p = 1; p <= point; ++p) {
    const auto via = [&](int i) { return sums[points_[p].links[i].from] - scale * Cost(p, i, weights); };
    sums[p] = via(0);
    if (points_[p].entry != kNoWord) continue;
    sums[p] = std::max(via(0), via(1)) + std::log1p(std::exp(-std::abs(via(0) - via(1))));
    rival_chances[p] = std::exp(via(1) - sums[p]);
  }
  std::mt19937 random;
  std::vector<std::vector<int32_t>> samples(count);
  for (std::vector<int32_t>& sample : samples) {
    sample = Trace(point, [&](int32_t p) { return random() < rival_chances[p] * random.max(); });
  }
  return samples;
}

void Lattice::Collect(const std::vector<int32_t*>& live) {
  std::vector<int32_t> numbers(points_.size());  // At first, whether a point is needed.
  for (const int32_t* point : live) numbers[*point] = 1;
  for (int32_t p = size() - 1; p > 0; --p) {
    if (numbers[p]) numbers[points_[p].links[0].from] = numbers[points_[p].links[1].from] = 1;
  }
  int32_t count = 1;
  numbers[0] = 0;
  for (int32_t p = 1; p < size(); ++p) {
    if (!numbers[p]) continue;
    Point& point = points_[numbers[p] = count++] = points_[p];
    for (Link& link : point.links) link.from = numbers[link.from];
  }
  points_.resize(count);
  for (int32_t* point : live) *point = numbers[*point];
}

}  // namespace tfasr
