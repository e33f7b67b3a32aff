#include "lattice.h"

#include <algorithm>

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

std::vector<int32_t> Lattice::Rescored(int32_t point, const Weights& weights) const {
  std::vector<double> costs(point + 1);
  const auto via = [&](int32_t p, int i) {
    const Link& link = points_[p].links[i];
    return costs[link.from] + link.acoustic + weights.lm_weight * link.lm;
  };
  for (int32_t p = 1; p <= point; ++p) {
    const float penalty = points_[p].entry == kNoWord ? 0 : weights.word_penalty;
    costs[p] = std::min(via(p, 0), via(p, 1)) + penalty;
  }
  return Trace(point, [&](int32_t p) { return via(p, 1) < via(p, 0); });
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
