#include "search_example.h"

#include <algorithm>

namespace tfasr {
namespace {

float RandomCost() { return std::uniform_real_distribution<float>(0, 3)(generator); }

// Adds the node for the words from `first` to `end`, which share `depth` classes, and all below it.
void AddNode(const std::vector<Ints>& words, size_t first, size_t end, size_t depth,
             std::vector<TreeNode>& nodes) {
  const size_t node = nodes.size();
  nodes.push_back({depth == 0 ? 0 : words[first][depth - 1], 0, static_cast<int32_t>(first)});
  while (first < end && words[first].size() == depth) ++first;
  while (first < end) {
    size_t next = first;
    while (next < end && words[next][depth] == words[first][depth]) ++next;
    AddNode(words, first, next, depth + 1, nodes);
    first = next;
  }
  nodes[node].end = static_cast<int32_t>(nodes.size());
}

// The cost of an entry by the definition of a back-off model. Moves `state` past the entry.
double Read(const Graph& graph, int32_t& state, int32_t entry) {
  for (double cost = 0;; state = graph.states[state].backoff) {
    for (int32_t a = graph.states[state].first_arc; a < graph.states[state + 1].first_arc; ++a) {
      if (graph.arcs[a].entry != entry) continue;
      state = graph.arcs[a].target;
      return cost + graph.arcs[a].cost;
    }
    cost += graph.states[state].backoff_cost;
  }
}

double LanguageModelCost(const Example& example, const Ints& sentence) {
  const Graph& base = example.base;
  int32_t state = base.start_state;
  double cost = 0;
  for (const int32_t entry : sentence) {
    const int32_t extra_entry = entry - base.num_entries();
    if (extra_entry < 0) {
      cost += Read(base, state, entry);
      continue;
    }
    for (; state != 0; state = base.states[state].backoff) cost += base.states[state].backoff_cost;
    cost += example.extra.arcs[extra_entry].cost;
    state = example.targets[extra_entry];
  }
  return cost + Read(base, state, base.num_entries());
}

// The least cost of passing through `labels` in order. Each takes a frame or more, but class 0 may
// be skipped, except that CTC needs it between equal labels.
double AlignmentCost(const Example& example, const Ints& labels) {
  const Alphabet& alphabet = example.base.alphabet;
  const size_t size = labels.size();
  std::vector<double> costs(size + 1, kInf);  // By the number of labels that have been entered.
  costs[0] = 0;
  for (int64_t t = 0; t < example.num_frames(); ++t) {
    for (size_t i = size; i > 0; --i) {
      double least = std::min(costs[i], costs[i - 1]);
      const bool is_repeat = alphabet.is_ctc && i > 2 && labels[i - 3] == labels[i - 1];
      if (i > 1 && labels[i - 2] == 0 && !is_repeat) least = std::min(least, costs[i - 2]);
      costs[i] = least - example.scores[t * alphabet.num_classes + labels[i - 1]];
    }
    costs[0] = kInf;
  }
  return std::min(costs[size], costs[size - 1]);
}

double AcousticCost(const Example& example, const Ints& sentence, bool omits_last_class) {
  Ints labels{0};
  for (size_t position = 0; position < sentence.size(); ++position) {
    const int32_t extra_entry = sentence[position] - example.base.num_entries();
    Ints word =
        extra_entry < 0 ? example.base.words[sentence[position]] : example.extra.words[extra_entry];
    if (omits_last_class && position + 1 == sentence.size()) word.pop_back();
    for (const int32_t label : word) {
      labels.push_back(label);
      if (example.base.alphabet.is_ctc) labels.push_back(0);
    }
    if (!example.base.alphabet.is_ctc) labels.push_back(0);
  }
  return AlignmentCost(example, labels);
}

// Adds the costs of `sentence` and of all that begin with it.
void AddCosts(const Example& example, const Weights& weights, Ints& sentence,
              std::vector<double>& costs) {
  const double cost = example.Cost(sentence, weights);
  if (cost == kInf) return;
  costs.push_back(cost);
  for (int32_t entry = 0; entry < example.num_entries(); ++entry) {
    sentence.push_back(entry);
    AddCosts(example, weights, sentence, costs);
    sentence.pop_back();
  }
}

}  // namespace

std::vector<Ints> RandomWords(const Alphabet& alphabet, int32_t most) {
  std::vector<Ints> words(Draw(1, most));
  for (Ints& word : words) {
    word.resize(Draw(1, 3));
    for (int32_t& label : word) label = Draw(alphabet.separator + 1, alphabet.num_classes - 1);
    if (alphabet.separator != 0) word.push_back(alphabet.separator);
  }
  std::sort(words.begin(), words.end());
  return words;
}

Graph::Graph(const Alphabet& alphabet, const std::vector<Ints>& words, int32_t num_states)
    : alphabet(alphabet), words(words), start_state(Draw(0, num_states - 1)) {
  AddNode(words, 0, words.size(), 0, nodes);
  nodes.push_back({0, 0, num_entries()});
  for (int32_t state = 0; state < num_states; ++state) {
    const int32_t backoff = Draw(0, std::max(state - 1, 0));
    states.push_back({static_cast<int32_t>(arcs.size()), backoff, RandomCost()});
    for (int32_t entry = 0; entry <= num_entries(); ++entry) {
      if (state == 0 || Draw(0, 1)) arcs.push_back({entry, Draw(0, num_states - 1), RandomCost()});
    }
  }
  states.push_back({static_cast<int32_t>(arcs.size()), 0, 0});
}

GraphArrays Graph::Arrays() const {
  return {nodes.data(),         static_cast<int64_t>(nodes.size()) - 1,
          states.data(),        num_states(),
          arcs.data(),          static_cast<int64_t>(arcs.size()),
          start_state,          alphabet.num_classes,
          alphabet.separator,   alphabet.is_ctc};
}

Example Example::Small() {
  const bool is_ctc = Draw(0, 1) == 1;
  const Alphabet alphabet{4, is_ctc ? Draw(0, 1) : 0, is_ctc};
  const Graph base(alphabet, RandomWords(alphabet, 4), Draw(1, 4));
  const Graph extra(alphabet, Draw(0, 1) ? RandomWords(alphabet, 2) : std::vector<Ints>(), 2);
  Ints targets(extra.num_entries());
  for (int32_t& target : targets) target = Draw(0, base.num_states() - 1);
  return {base, extra, targets, extra.num_entries(), Noise(Draw(0, 6) * alphabet.num_classes, 3)};
}

double Example::Cost(const Ints& sentence, const Weights& weights) const {
  double acoustic = AcousticCost(*this, sentence, false);
  if (base.alphabet.separator != 0) {  // The last word needs none.
    acoustic = std::min(acoustic, AcousticCost(*this, sentence, true));
  }
  return acoustic + weights.lm_weight * LanguageModelCost(*this, sentence) +
         weights.word_penalty * static_cast<double>(sentence.size());
}

std::vector<double> Example::AllCosts(const Weights& weights) const {
  Ints sentence;
  std::vector<double> costs;
  AddCosts(*this, weights, sentence, costs);
  std::sort(costs.begin(), costs.end());
  return costs;
}

}  // namespace tfasr
