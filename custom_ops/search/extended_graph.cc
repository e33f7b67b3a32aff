#include "extended_graph.h"

#include "../batch.h"

namespace tfasr {
namespace {

constexpr int32_t kInsideWord = 1;  // Among the extra graph's own states.

}  // namespace

ExtendedGraph::ExtendedGraph(const GraphArrays& base)
    : base_(std::make_shared<SearchGraph>(base)),
      base_nodes_(base.nodes),
      first_extra_node_(static_cast<int32_t>(base.num_nodes)),
      first_extra_entry_(base_->sentence_end()),
      first_fragment_(first_extra_entry_),
      inside_word_(static_cast<int32_t>(base.num_states)),
      extra_nodes_{base.nodes[base.num_nodes]} {}

ExtendedGraph::ExtendedGraph(const ExtendedGraph& other, const GraphArrays& extra,
                             const int32_t* targets, int32_t first_fragment)
    : ExtendedGraph(other) {
  const int32_t num_entries = extra_.emplace(extra).sentence_end();
  Require(extra.num_states == kInsideWord + 1 && extra.num_classes == base_->arrays().num_classes &&
              0 <= first_fragment && first_fragment <= num_entries,
          "The extra words do not fit the graph.");
  first_fragment_ = first_extra_entry_ + first_fragment;
  targets_.assign(targets, targets + num_entries);
  for (const int32_t target : targets_) {
    Require(0 <= target && target <= inside_word_, "The graph has no state ", target, ".");
  }
  extra_nodes_.assign(extra.nodes + 1, extra.nodes + extra.num_nodes + 1);
  extra_nodes_.back().end = 0;  // The closing node's is not used, and so was not checked.
  for (TreeNode& node : extra_nodes_) {
    node.end += first_extra_node_ - 1;
    node.first_entry += first_extra_entry_;
  }
}

ExtendedGraph::Step ExtendedGraph::Read(int32_t state, int32_t entry) const {
  if (entry < first_extra_entry_) {
    const Step from = InBase(state);
    const Step step = base_->Read(from.state, entry);
    return {step.state, from.cost + step.cost};
  }
  const Step from = InExtra(state);
  const int32_t own_entry = entry - first_extra_entry_;
  return {targets_[own_entry], from.cost + extra_->Read(from.state, own_entry).cost};
}

ExtendedGraph::Step ExtendedGraph::Enter(int32_t state, int32_t node, float& ahead) const {
  if (node < first_extra_node_) {
    const Step from = InBase(state);
    const Step step = base_->Enter(from.state, node, ahead);
    return {step.state, from.cost + step.cost};
  }
  const Step from = InExtra(state);
  const Step step = extra_->Enter(from.state, node - first_extra_node_ + 1, ahead);
  return {step.state == kInsideWord ? inside_word_ : 0, from.cost + step.cost};
}

float ExtendedGraph::SentenceEndCost(int32_t state) const {
  // The last word needs no separator, so leaving its inside costs nothing here.
  return base_->Read(InBase(state).state, base_->sentence_end()).cost;
}

ExtendedGraph::Step ExtendedGraph::InBase(int32_t state) const {
  if (state != inside_word_) return {state, 0};
  return {0, extra_->arrays().states[kInsideWord].backoff_cost};
}

ExtendedGraph::Step ExtendedGraph::InExtra(int32_t state) const {
  if (state == inside_word_) return {kInsideWord, 0};
  const LmState* states = base_->arrays().states;
  float cost = 0;
  for (; state != 0; state = states[state].backoff) cost += states[state].backoff_cost;
  return {0, cost};
}

}  // namespace tfasr
