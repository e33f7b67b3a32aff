// Checks the search library through the interface that Python calls, under the sanitizers.
#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>
#include <set>
#include <thread>

#include "../search/c_interface.h"
#include "search_example.h"
#include "testing.h"

namespace tfasr {
namespace {

using Sentences = std::vector<Ints>;

struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Returns the result of a call to the library, or throws the error that it reports.
template <typename Result>
Result* Checked(Result* result) {
  if (result) return result;
  Require(*TfasrSearchError() != 0, "a call failed without a message");
  throw Refusal(TfasrSearchError());
}

template <typename Call>
bool Refuses(const Call& call) {
  try {
    call();
  } catch (const Refusal&) {
    return true;
  }
  return false;
}

Sentences Unpacked(const int32_t* flat) {
  Sentences sentences(1);
  for (int32_t i = 1; i < Checked(flat)[0]; ++i) {
    if (flat[i] < 0) {
      sentences.emplace_back();
    } else {
      sentences.back().push_back(flat[i]);
    }
  }
  sentences.pop_back();
  return sentences;
}

using GraphPointer = std::unique_ptr<ExtendedGraph, decltype(&TfasrDeleteGraph)>;

GraphPointer NativeGraph(const Example& example) {
  const GraphArrays base = example.base.Arrays(), extra = example.extra.Arrays();
  GraphPointer graph(Checked(TfasrNewGraph(&base)), TfasrDeleteGraph);
  if (example.extra.num_entries() > 0) {
    graph.reset(Checked(
        TfasrExtendGraph(graph.get(), &extra, example.targets.data(), example.first_fragment)));
  }
  return graph;
}

// A search that has taken all the frames of an example.
class Search {
 public:
  Search(const Example& example, const SearchOptions& options)
      : example_(example),
        graph_(NativeGraph(example)),
        search_(Checked(TfasrNewSearch(graph_.get(), &options)), TfasrDeleteSearch) {
    const int64_t classes = example.base.alphabet.num_classes;
    const int64_t pause = Draw(0, static_cast<int32_t>(example.num_frames()));
    const float* scores = example.scores.data();
    Checked(TfasrAdvance(get(), scores, pause, classes));
    Best();  // A partial result must not disturb the search.
    Checked(TfasrAdvance(get(), scores + pause * classes, example.num_frames() - pause, classes));
  }

  WordSearch* get() const { return search_.get(); }
  Ints Best() const { return Unpacked(TfasrBest(get())).at(0); }
  Ints Rescored(const Weights& weights) const {
    return Unpacked(TfasrRescored(get(), &weights, 1)).at(0);
  }
  Sentences Samples(float scale, int32_t count) const {
    return Unpacked(TfasrSamples(get(), scale, count));
  }

  Sentences NBest(std::vector<double>& costs) const {
    Ints words(example_.num_entries());
    std::iota(words.begin(), words.end(), 0);
    return Unpacked(TfasrNBest(get(), words.data(), costs.size(), costs.data()));
  }

  // The entries along the cheapest path through the lattice's arcs.
  Ints BestByWordArcs(float beam, int64_t most_words) const {
    int64_t count = 0;
    const WordArc* arcs = Checked(TfasrWordArcs(get(), beam, most_words, &count));
    std::vector<Sentence> best(arcs[count - 1].target + 1, {{}, kInf});
    best[0].cost = 0;
    for (const WordArc* arc = arcs; arc < arcs + count; ++arc) {
      Require(arc->source < arc->target, "an arc leads back");
      Sentence way = best.at(arc->source);
      way.cost += arc->cost;
      if (arc->entry >= 0) way.entries.push_back(arc->entry);
      if (way.cost < best.at(arc->target).cost) best[arc->target] = way;
    }
    return best.back().entries;
  }

  // Asks for each kind of result, and checks that all their entries exist.
  void ExpectValidResults() const {
    std::vector<double> costs(3);
    Sentences found = NBest(costs);
    found.insert(found.end(), {Best(), Rescored({2, -1}), Samples(1, 1).at(0), BestByWordArcs(5, 9)});
    for (const Ints& sentence : found) {
      for (const int32_t entry : sentence) Require(entry < example_.num_entries(), "entry ", entry);
    }
  }

 private:
  const Example& example_;
  GraphPointer graph_;
  std::unique_ptr<WordSearch, decltype(&TfasrDeleteSearch)> search_;
};

Weights AnyWeights() { return {Draw(1, 20) / 10.0f, Draw(-20, 20) / 10.0f}; }
SearchOptions Exhaustive(const Weights& weights) { return {weights, 1e4f, 1e4f, 1 << 20}; }

SearchOptions AnyOptions() {
  return {AnyWeights(), static_cast<float>(Draw(0, 20)), static_cast<float>(Draw(0, 9)), Draw(1, 30)};
}

void TheBestSentenceIsTheCheapestOfAll() {
  const Example example = Example::Small();
  const Weights weights = AnyWeights(), others = AnyWeights();
  const Search search(example, Exhaustive(weights));
  const double least = example.AllCosts(weights).front();
  ExpectNear(example.Cost(search.Best(), weights), least);
  ExpectNear(example.Cost(search.BestByWordArcs(Draw(0, 9), Draw(0, 9)), weights), least);
  ExpectNear(example.Cost(search.Rescored(others), others), example.AllCosts(others).front());
}

void TheNBestAreTheCheapestInOrder() {
  const Example example = Example::Small();
  const Weights weights = AnyWeights();
  const std::vector<double> wanted = example.AllCosts(weights);
  std::vector<double> costs(Draw(1, 8));
  const Sentences found = Search(example, Exhaustive(weights)).NBest(costs);
  ExpectNear(found.size(), std::min(costs.size(), wanted.size()), 0);
  ExpectNear(std::set(found.begin(), found.end()).size(), found.size(), 0);
  for (size_t i = 0; i < found.size(); ++i) {
    ExpectNear(example.Cost(found[i], weights), wanted[i]);
    ExpectNear(costs[i] - costs[0], wanted[i] - wanted[0]);
  }
}

void SamplesFitTheFramesAndAHighScaleDrawsTheBest() {
  const Example example = Example::Small();
  const Weights weights = AnyWeights();
  const Search search(example, Exhaustive(weights));
  for (const Ints& sample : search.Samples(0.3f, 5)) {
    Require(example.Cost(sample, weights) < kInf, "a sample does not fit the frames");
  }
  ExpectNear(example.Cost(search.Samples(1e6f, 1).at(0), weights), example.AllCosts(weights).front());
}

// Each class but the blank is a word, and the scores clearly spell `sentence`.
Example Spelling(const Ints& sentence, int32_t num_words) {
  const Alphabet alphabet{num_words + 1, 0, true};
  std::vector<Ints> words;
  for (int32_t label = 1; label <= num_words; ++label) words.push_back({label});
  Floats scores = Noise(2 * sentence.size() * alphabet.num_classes);
  for (size_t i = 0; i < sentence.size(); ++i) {
    scores[2 * i * alphabet.num_classes + sentence[i] + 1] += 25;
    scores[(2 * i + 1) * alphabet.num_classes] += 25;
  }
  return {Graph(alphabet, words, 4), Graph(alphabet, {}, 2), {}, 0, scores};
}

void ExpectClearWords(int32_t length, int32_t num_words) {
  Ints sentence(length);
  for (int32_t& entry : sentence) entry = Draw(0, num_words - 1);
  const Example example = Spelling(sentence, num_words);
  const Search search(example, {{1, 0}, 40, 40, 300});
  Require(search.Best() == sentence, "the search found other words");
  Require(search.Rescored({0.5f, 1}) == sentence, "the lattice holds other words");
}

void ALongRecordingKeepsItsWordsWhenTheLatticeIsCollected() { ExpectClearWords(2000, 20); }
void ALargeAlphabetKeepsItsWordsThroughTheShortlist() { ExpectClearWords(20, Draw(1001, 1500)); }

void ThreadsShareAGraphButNotTheirResultsOrErrors() {
  const Example example = Spelling({2, 0, 1}, 3);
  const GraphPointer graph = NativeGraph(example);
  const SearchOptions options = Exhaustive({1, 0});
  const auto best = [&](int64_t frames) {
    WordSearch* search = Checked(TfasrNewSearch(graph.get(), &options));
    const int32_t* flat = TfasrBest(Checked(TfasrAdvance(search, example.scores.data(), frames, 4)));
    TfasrDeleteSearch(search);
    return flat;
  };
  const int32_t* own = best(6);
  Require(!TfasrViterbi(nullptr, nullptr, 0, 0, 0, 0, nullptr), "a missing automaton was accepted");
  Sentences others;
  std::string others_error;
  std::thread([&] { others = Unpacked(best(2)), others_error = TfasrSearchError(); }).join();
  Require(Unpacked(own) == Sentences{{2, 0, 1}} && others == Sentences{{2}}, "results were mixed");
  Require(others_error.empty(), "an error reached another thread");
}

// Overwrites one 32-bit field with a value that is extreme as an integer or a float, or is small.
template <typename Element>
void Damage(std::vector<Element>& values) {
  if (values.empty()) return;
  const Ints integers{INT32_MIN, INT32_MAX, 1 << 20, Draw(-1, 9), Draw(-1, 9), 0};
  const Floats floats{NAN, INFINITY, -INFINITY, 3e38f, -3e38f, 1e8f, -1e8f};
  const int32_t field = Draw(0, static_cast<int32_t>(values.size() * sizeof(Element) / 4) - 1);
  const void* value = &integers[Draw(0, 5)];
  if (Draw(0, 2) == 0) value = &floats[Draw(0, 6)];
  std::memcpy(reinterpret_cast<char*>(values.data()) + 4 * field, value, 4);
}

// Damages one number of the graphs, the scores or the options.
void Damage(Example& example, std::vector<SearchOptions>& options) {
  Graph& graph = Draw(0, 2) == 0 ? example.extra : example.base;
  Ints single{graph.start_state, graph.alphabet.separator, example.first_fragment};
  switch (Draw(0, 7)) {
    case 0: return Damage(graph.states);
    case 1: return Damage(graph.arcs);
    case 2: return Damage(example.targets);
    case 3: return Damage(example.scores);
    case 4: return Damage(options);
    case 5: Damage(single); break;
    default: return Damage(graph.nodes);
  }
  graph.start_state = single[0];
  graph.alphabet.separator = single[1];
  example.first_fragment = single[2];
}

void SearchWithDamage(Example example) {
  // Some extra entries become pieces of spelled words.
  example.first_fragment = Draw(0, example.extra.num_entries());
  for (int32_t& target : example.targets) target = Draw(0, example.base.num_states());
  std::vector<SearchOptions> options{AnyOptions()};
  Search(example, options[0]).ExpectValidResults();
  for (int count = Draw(1, 3); count > 0; --count) Damage(example, options);
  Refuses([&] { Search(example, options[0]).ExpectValidResults(); });
}

void DamagedInputIsRefusedOrGivesValidResults() { SearchWithDamage(Example::Small()); }
void DamageToALargeAlphabetIsRefusedOrGivesValidResults() { SearchWithDamage(Spelling({5, 7}, 1001)); }

void WrongArgumentsAreRefusedAndTheSearchGoesOn() {
  const Example example = Spelling({1, 0}, 3);
  const SearchOptions options = Exhaustive({1, 0});
  const Search search(example, options);
  const Floats narrow(3), not_a_number{0, NAN, 0, 0}, infinite{0, 0, -INFINITY, 0};
  const Weights huge{3e38f, 0};
  const Ints words{0, 1, 2};
  double cost;
  int64_t count;
  Require(!TfasrAdvance(search.get(), narrow.data(), 1, 3), "too few classes were accepted");
  Require(!TfasrAdvance(search.get(), not_a_number.data(), 1, 4), "NaN was accepted");
  Require(!TfasrAdvance(search.get(), infinite.data(), 1, 4), "an infinite score was accepted");
  Require(!TfasrRescored(search.get(), &huge, 1), "a huge weight was accepted");
  Require(!TfasrNBest(search.get(), words.data(), -1, &cost), "a negative count was accepted");
  Require(!TfasrSamples(search.get(), 1, -1), "a negative count of samples was accepted");
  Require(!TfasrWordArcs(search.get(), -1, 9, &count), "a negative beam was accepted");
  Require(search.Best() == Ints{1, 0}, "a refused call changed the search");
  for (const SearchOptions& wrong : {SearchOptions{{NAN, 0}, 9, 9, 9}, {{1, INFINITY}, 9, 9, 9},
                                     {{1, 0}, NAN, 9, 9}, {{1, 0}, 9, -1, 9}, {{1, 0}, 9, 9, 0}}) {
    Require(Refuses([&] { Search(example, wrong); }), "a wrong option was accepted");
  }
}

// A random automaton of one sequence, and scores for it.
struct Alignment {
  Alignment() {
    for (int32_t e = 0; e < 2 * num_edges; ++e) edges[e] = Draw(0, bounds[1]);
    for (int32_t e = 0; e < num_edges; ++e) edges[2 * num_edges + e] = Draw(0, kClasses - 1);
  }

  // The cost of the path that is found, which must be whole, or infinity if there is none.
  double Run(int64_t max_active) const {
    const PackedAutomata packed{edges.data(), weights.data(), num_edges, bounds.data(), 1};
    Ints path(frames);
    Checked(TfasrViterbi(&packed, scores.data(), frames, kClasses, max_active, 999, path.data()));
    if (path[0] < 0) return kInf;
    double cost = 0;
    int32_t state = bounds[0];
    for (int32_t t = 0; t < frames; ++t) {
      Require(edges.at(path[t]) == state, "the path has a gap");
      state = edges.at(num_edges + path[t]);
      cost += double{weights[path[t]]} - scores[t * kClasses + edges[2 * num_edges + path[t]]];
    }
    Require(state == bounds[1], "the path stops short of the last state");
    return cost;
  }

  // The cost of the best way on from `state` at frame `t`, found by trying all.
  double LeastCost(int32_t t, int32_t state) const {
    if (t == frames) return state == bounds[1] ? 0 : kInf;
    double least = kInf;
    for (int32_t e = 0; e < num_edges; ++e) {
      if (edges[e] != state) continue;
      const double step = weights[e] - scores[t * kClasses + edges[2 * num_edges + e]];
      least = std::min(least, step + LeastCost(t + 1, edges[num_edges + e]));
    }
    return least;
  }

  static constexpr int32_t kClasses = 3;
  int32_t frames = Draw(1, 4), num_edges = Draw(1, 14);
  Ints bounds{0, Draw(0, 4)}, edges = Ints(4 * num_edges);
  Floats weights = Noise(num_edges), scores = Noise(frames * kClasses);
};

void AnAlignmentIsTheBestPathAndNoBeamFindsABetterOne() {
  const Alignment alignment;
  const double least = alignment.LeastCost(0, 0);
  ExpectNear(alignment.Run(0), least);
  Require(alignment.Run(Draw(1, 4)) >= least - 1e-4, "a beam found a path that is too good");
}

void ADamagedAlignmentIsRefusedOrGivesAWholePath() {
  Alignment alignment;
  Damage(Draw(0, 3) == 0 ? alignment.bounds : alignment.edges);
  Damage(Draw(0, 1) == 0 ? alignment.weights : alignment.scores);
  Refuses([&] { alignment.Run(Draw(-1, 3)); });
}

}  // namespace
}  // namespace tfasr

int main() {
  using namespace tfasr;
  return RunTests("search", {
      TEST(TheBestSentenceIsTheCheapestOfAll, 500),
      TEST(TheNBestAreTheCheapestInOrder, 500),
      TEST(SamplesFitTheFramesAndAHighScaleDrawsTheBest, 200),
      TEST(ALongRecordingKeepsItsWordsWhenTheLatticeIsCollected, 1),
      TEST(ALargeAlphabetKeepsItsWordsThroughTheShortlist, 5),
      TEST(ThreadsShareAGraphButNotTheirResultsOrErrors, 1),
      TEST(DamagedInputIsRefusedOrGivesValidResults, 10000),
      TEST(DamageToALargeAlphabetIsRefusedOrGivesValidResults, 200),
      TEST(WrongArgumentsAreRefusedAndTheSearchGoesOn, 1),
      TEST(AnAlignmentIsTheBestPathAndNoBeamFindsABetterOne, 1000),
      TEST(ADamagedAlignmentIsRefusedOrGivesAWholePath, 5000),
  });
}
