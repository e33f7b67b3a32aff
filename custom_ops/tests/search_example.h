// Random graphs for the word search, and the cost of a sentence found without any search.
#ifndef TFASR_TESTS_SEARCH_EXAMPLE_H_
#define TFASR_TESTS_SEARCH_EXAMPLE_H_

#include <cstdint>
#include <vector>

#include "../search/lattice.h"
#include "../search/search_graph.h"
#include "testing.h"

namespace tfasr {

struct Alphabet {
  int32_t num_classes, separator;
  bool is_ctc;
};

// From 1 to `most` random words, sorted. Some may sound alike, or begin with another.
std::vector<Ints> RandomWords(const Alphabet& alphabet, int32_t most);

// The prefix tree of some sorted words, and a random back-off model of them.
struct Graph {
  Graph(const Alphabet& alphabet, const std::vector<Ints>& words, int32_t num_states);

  GraphArrays Arrays() const;
  int32_t num_entries() const { return static_cast<int32_t>(words.size()); }
  int32_t num_states() const { return static_cast<int32_t>(states.size()) - 1; }

  Alphabet alphabet;
  std::vector<Ints> words;  // The classes of each entry.
  std::vector<TreeNode> nodes;
  std::vector<LmState> states;
  std::vector<LmArc> arcs;
  int32_t start_state;
};

// A graph, with extra entries such as hotwords, and the scores [frames, classes] of a recording.
struct Example {
  // A few words and frames, so that all sentences can be listed.
  static Example Small();

  int32_t num_entries() const { return base.num_entries() + extra.num_entries(); }
  int64_t num_frames() const { return scores.size() / base.alphabet.num_classes; }

  // The cost of a sentence along its best alignment. It is infinite if the frames are too few.
  double Cost(const Ints& sentence, const Weights& weights) const;

  // The costs of all sentences that fit the frames, the least first.
  std::vector<double> AllCosts(const Weights& weights) const;

  Graph base, extra;
  Ints targets;
  int32_t first_fragment;
  Floats scores;
};

}  // namespace tfasr

#endif  // TFASR_TESTS_SEARCH_EXAMPLE_H_
