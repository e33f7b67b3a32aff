// Chooses, in each frame, the few classes of a large alphabet by which a word may begin.
//
// The root of the prefix tree then has thousands of children, and nearly all lie within the beam.
// They are ranked by their acoustic score and their n-grams after the best word ends. That takes
// one pass over those ends' arcs, in place of a binary search for each pair of a child and an end.
#ifndef TFASR_SEARCH_SHORTLIST_H_
#define TFASR_SEARCH_SHORTLIST_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "search_graph.h"

namespace tfasr {

class Shortlist {
 public:
  // A child of the root, with the number of the word end from which it costs least.
  struct Choice {
    float cost;
    int32_t node, word_end;
  };

  static bool IsNeeded(const SearchGraph& graph);

  // The list's length grows with `max_active`.
  Shortlist(const SearchGraph& graph, float lm_weight, int32_t max_active);

  size_t length() const { return length_; }

  // Takes the state and cost of some word ends, and a frame's log scores. Returns length() choices,
  // the best first.
  const std::vector<Choice>& Choose(const std::vector<SearchGraph::Step>& word_ends,
                                    const float* scores);

 private:
  void AddNgrams(int32_t state, float cost, int32_t word_end);

  const SearchGraph& graph_;
  const float lm_weight_;
  size_t length_;
  std::vector<int32_t> nodes_, labels_;  // Of each child.
  std::vector<float> unigram_costs_;     // Of each child, with the weight.
  std::vector<int32_t> child_of_entry_;

  // Of the frame under way.
  std::vector<Choice> children_, chosen_;
  std::vector<std::pair<int32_t, float>> added_states_;
};

}  // namespace tfasr

#endif  // TFASR_SEARCH_SHORTLIST_H_
