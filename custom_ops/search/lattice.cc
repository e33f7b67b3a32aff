#include "lattice.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <queue>
#include <random>
#include <set>
#include <tuple>
#include <utility>

#include "../batch.h"
#include "search_graph.h"

namespace tfasr {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr size_t kMostArcsIntoANode = 16;

// A way from the end of a word to a later point. `loss` is beside the best way to that point.
struct OpenArc {
  int32_t source;
  double loss, cost, lm;
};

// Keeps the best arcs, and only one from each source.
void KeepBest(std::vector<OpenArc>& arcs) {
  std::stable_sort(arcs.begin(), arcs.end(), [](auto& a, auto& b) { return a.loss < b.loss; });
  std::vector<OpenArc> kept;
  for (const OpenArc& arc : arcs) {
    const auto has_same_source = [&](const OpenArc& other) { return other.source == arc.source; };
    if (std::none_of(kept.begin(), kept.end(), has_same_source)) kept.push_back(arc);
    if (kept.size() == kMostArcsIntoANode) break;
  }
  arcs = std::move(kept);
}

}  // namespace

void Weights::Check() const {
  Require(IsInRange(lm_weight) && IsInRange(word_penalty), "lm_weight is ", lm_weight,
          " and word_penalty is ", word_penalty, "; each must lie within ", kLargestValue, " of 0.");
}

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

std::vector<Lattice::Costs> Lattice::LeastCosts(int32_t point, const Weights& weights) const {
  std::vector<Costs> costs(point + 1);
  for (int32_t p = 1; p <= point; ++p) {
    for (int i = 0; i < 2; ++i) {
      const Costs& before = costs[points_[p].links[i].from];
      costs[p][i] = std::min(before[0], before[1]) + Cost(p, i, weights);
    }
  }
  return costs;
}

std::vector<int32_t> Lattice::Rescored(int32_t point, const Weights& weights) const {
  weights.Check();
  const std::vector<Costs> costs = LeastCosts(point, weights);
  return Trace(point, [&](int32_t p) { return costs[p][1] < costs[p][0]; });
}

// An A* search from the end, which knows the exact cost of what is left. Of equal costs it takes the
// earliest point, so each way runs straight to the start, or into a better one with the same words.
std::vector<Sentence> Lattice::NBest(int32_t point, const Weights& weights, const int32_t* words,
                                     size_t count) const {
  using Ending = std::pair<int32_t, int32_t>;        // A word, and the ending that follows it.
  using Way = std::tuple<double, int32_t, int32_t>;  // Its whole cost, a point, and the ending.
  const std::vector<Costs> costs = LeastCosts(point, weights);
  std::vector<Ending> endings{{0, 0}};
  std::map<Ending, int32_t> numbers;
  std::set<std::pair<int32_t, int32_t>> visited;
  std::priority_queue<Way, std::vector<Way>, std::greater<>> ways;
  ways.emplace(std::min(costs[point][0], costs[point][1]), point, 0);

  std::vector<Sentence> sentences;
  while (!ways.empty() && sentences.size() < count) {
    auto [cost, p, ending] = ways.top();
    ways.pop();
    if (!visited.emplace(p, ending).second) continue;
    const Point& here = points_[p];
    if (p == 0) {
      Sentence& sentence = sentences.emplace_back(Sentence{{}, cost});
      for (; ending != 0; ending = endings[ending].second) {
        sentence.entries.push_back(endings[ending].first);
      }
    } else if (here.entry == kNoWord) {
      const double least = std::min(costs[p][0], costs[p][1]);
      for (int i = 0; i < 2; ++i) {
        ways.emplace(cost + (costs[p][i] - least), here.links[i].from, ending);
      }
    } else {
      const auto next = static_cast<int32_t>(endings.size());
      const auto [place, is_new] = numbers.insert({{words[here.entry], ending}, next});
      if (is_new) endings.push_back(place->first);
      ways.emplace(cost, here.links[0].from, place->second);
    }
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

std::vector<Lattice::Costs> Lattice::Losses(int32_t point, const std::vector<Costs>& costs) const {
  std::vector<Costs> losses(point + 1);
  std::vector<double> least_losses(point + 1, kNever);
  least_losses[point] = 0;
  for (int32_t p = point; p > 0; --p) {
    for (int i = 0; i < 2; ++i) {
      losses[p][i] = least_losses[p] + (costs[p][i] - std::min(costs[p][0], costs[p][1]));
      double& before = least_losses[points_[p].links[i].from];
      before = std::min(before, losses[p][i]);
    }
  }
  return losses;
}

std::vector<WordArc> Lattice::WordArcs(int32_t point, const Weights& weights, double beam,
                                       size_t most_words) const {
  const std::vector<Costs> losses = Losses(point, LeastCosts(point, weights));
  std::vector<double> word_losses;
  for (int32_t p = 1; p <= point; ++p) {
    if (points_[p].entry != kNoWord) word_losses.push_back(losses[p][0]);
  }
  if (word_losses.size() > most_words) {
    std::nth_element(word_losses.begin(), word_losses.begin() + most_words, word_losses.end());
    beam = std::min(beam, word_losses[most_words]);
  }

  std::vector<WordArc> arcs;
  int32_t last_node = 0;
  const auto add_node = [&](const std::vector<OpenArc>& ways, int32_t entry) {
    ++last_node;
    for (const OpenArc& way : ways) {
      arcs.push_back({way.source, last_node, entry, float(way.cost), float(way.lm)});
    }
  };
  std::vector<std::vector<OpenArc>> open(point + 1);
  open[0] = {{0, 0, 0, 0}};
  for (int32_t p = 1; p <= point; ++p) {
    const Point& here = points_[p];
    const double least_loss = std::min(losses[p][0], losses[p][1]);
    for (int i = 0; i < (here.entry == kNoWord ? 2 : 1); ++i) {
      for (const OpenArc& way : open[here.links[i].from]) {
        if (way.loss + losses[p][i] > beam) break;
        open[p].push_back({way.source, way.loss + (losses[p][i] - least_loss),
                           way.cost + Cost(p, i, weights), way.lm + here.links[i].lm});
      }
    }
    KeepBest(open[p]);
    if (here.entry != kNoWord && !open[p].empty()) {
      add_node(open[p], here.entry);
      open[p] = {{last_node, 0, 0, 0}};
    }
  }
  add_node(open[point], kNoWord);
  return arcs;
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
