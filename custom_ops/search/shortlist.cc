#include "shortlist.h"

#include <algorithm>
#include <limits>

namespace tfasr {
namespace {

constexpr size_t kMostChildrenWithoutShortlist = 1000;
constexpr size_t kShortestList = 32;
constexpr size_t kActiveTokensForEachChoice = 80;
constexpr float kNever = std::numeric_limits<float>::infinity();

std::vector<int32_t> ChildrenOfRoot(const SearchGraph& graph) {
  std::vector<int32_t> children;
  for (int32_t n = 1; n < graph.node(0).end; n = graph.node(n).end) children.push_back(n);
  return children;
}

}  // namespace

bool Shortlist::IsNeeded(const SearchGraph& graph) {
  return ChildrenOfRoot(graph).size() > kMostChildrenWithoutShortlist;
}

Shortlist::Shortlist(const SearchGraph& graph, float lm_weight, int32_t max_active)
    : graph_(graph), lm_weight_(lm_weight), nodes_(ChildrenOfRoot(graph)) {
  length_ = std::clamp(max_active / kActiveTokensForEachChoice, kShortestList, nodes_.size());
  for (size_t child = 0; child < nodes_.size(); ++child) {
    const TreeNode& node = graph.node(nodes_[child]);
    float ahead;
    graph.Enter(0, nodes_[child], ahead);
    labels_.push_back(node.label);
    unigram_costs_.push_back(lm_weight * ahead);
    child_of_entry_.resize(graph.node(node.end).first_entry, static_cast<int32_t>(child));
  }
  children_.resize(nodes_.size());
  chosen_.resize(length_);
}

const std::vector<Shortlist::Choice>& Shortlist::Choose(
    const std::vector<SearchGraph::Step>& word_ends, const float* scores) {
  const LmState* states = graph_.arrays().states;
  for (size_t child = 0; child < nodes_.size(); ++child) {
    children_[child] = {kNever, nodes_[child], 0};
  }
  added_states_.clear();
  Choice backed_off{kNever, 0, 0};
  for (int32_t end = 0; end < static_cast<int32_t>(word_ends.size()); ++end) {
    auto [state, cost] = word_ends[end];
    for (; state != 0; state = states[state].backoff) {
      AddNgrams(state, cost, end);
      cost += lm_weight_ * states[state].backoff_cost;
    }
    if (cost < backed_off.cost) backed_off = {cost, 0, end};
  }
  for (size_t child = 0; child < nodes_.size(); ++child) {
    Choice& choice = children_[child];
    const float by_unigram = backed_off.cost + unigram_costs_[child];
    if (by_unigram < choice.cost) choice = {by_unigram, choice.node, backed_off.word_end};
    choice.cost -= scores[labels_[child]];
  }
  std::partial_sort_copy(children_.begin(), children_.end(), chosen_.begin(), chosen_.end(),
                         [](const Choice& a, const Choice& b) { return a.cost < b.cost; });
  return chosen_;
}

void Shortlist::AddNgrams(int32_t state, float cost, int32_t word_end) {
  for (const auto& [added_state, added_cost] : added_states_) {
    if (added_state == state && added_cost <= cost) return;
  }
  added_states_.emplace_back(state, cost);
  const GraphArrays& arrays = graph_.arrays();
  const LmArc* last = arrays.arcs + arrays.states[state + 1].first_arc;
  for (const LmArc* arc = arrays.arcs + arrays.states[state].first_arc; arc < last; ++arc) {
    if (static_cast<size_t>(arc->entry) >= child_of_entry_.size()) break;  // The sentence end.
    Choice& choice = children_[child_of_entry_[arc->entry]];
    const float total = cost + lm_weight_ * arc->cost;
    if (total < choice.cost) choice = {total, choice.node, word_end};
  }
}

}  // namespace tfasr
