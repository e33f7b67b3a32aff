// The word histories of a search, with the rivals that lost to them.
#ifndef TFASR_SEARCH_LATTICE_H_
#define TFASR_SEARCH_LATTICE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace tfasr {

struct Weights {
  float lm_weight, word_penalty;

  // Throws std::invalid_argument if either is not in range.
  void Check() const;
};

// A way from an earlier point of the lattice, with the unweighted costs along it.
struct Link {
  int32_t from;
  float acoustic, lm;
};

struct Sentence {
  std::vector<int32_t> entries;
  double cost;
};

// A word, or the end of the sentence, between two nodes. `cost` is weighted, and `lm` is not.
struct WordArc {
  int32_t source, target, entry;
  float cost, lm;
};

class Lattice {
 public:
  // Point 0 is the start.
  Lattice() : points_(1) {}

  // These return a new point: after a word, or where two ways meet.
  int32_t AddWord(const Link& link, int32_t entry, bool is_fragment) {
    return Add({{link, link}, entry, !is_fragment});
  }
  int32_t Join(const Link& best, const Link& rival) { return Add({{best, rival}, kNoWord, false}); }

  // The entries on the way to `point` that won in the search.
  std::vector<int32_t> Best(int32_t point) const;

  // The entries on the way that is best under other weights.
  std::vector<int32_t> Rescored(int32_t point, const Weights& weights) const;

  // The `count` best ways that differ in their words, the best first. `words` maps each entry to
  // the one that stands for all pronunciations of its word.
  std::vector<Sentence> NBest(int32_t point, const Weights& weights, const int32_t* words,
                              size_t count) const;

  // Ways drawn at random, each with a probability in proportion to exp(-scale * cost).
  std::vector<std::vector<int32_t>> Samples(int32_t point, const Weights& weights, float scale,
                                            int count) const;

  // The ways to `point` that lose by at most `beam`, through the `most_words` best ends of words.
  // Node 0 is the start, and each other node is the end of a word. Arcs are sorted by their targets,
  // which follow their sources. Those into the last node end the sentence, and have the entry -1.
  std::vector<WordArc> WordArcs(int32_t point, const Weights& weights, double beam,
                                size_t most_words) const;

  // Drops the points that lead to none of `live`, and renumbers those.
  void Collect(const std::vector<int32_t*>& live);

  int32_t size() const { return static_cast<int32_t>(points_.size()); }
  void Truncate(int32_t size) { points_.resize(size); }

 private:
  static constexpr int32_t kNoWord = -1;

  struct Point {
    Link links[2];
    int32_t entry = kNoWord;
    bool has_penalty = false;
  };

  double Cost(int32_t point, int link, const Weights& weights) const;

  // For each point up to `point`, the least cost from the start through each of its links.
  using Costs = std::array<double, 2>;
  std::vector<Costs> LeastCosts(int32_t point, const Weights& weights) const;

  // The same for the cost by which the best way to `point` through each link loses.
  std::vector<Costs> Losses(int32_t point, const std::vector<Costs>& costs) const;

  int32_t Add(const Point& point) {
    points_.push_back(point);
    return size() - 1;
  }

  template <typename Choice>
  std::vector<int32_t> Trace(int32_t point, const Choice& choice) const;

  std::vector<Point> points_;  // Links lead only to earlier points.
};

}  // namespace tfasr

#endif  // TFASR_SEARCH_LATTICE_H_
