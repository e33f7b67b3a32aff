#include "c_interface.h"

#include <exception>
#include <string>

#include "../viterbi.h"

namespace tfasr {
namespace {

thread_local std::string last_error;

template <typename Body>
auto Guarded(const Body& body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::exception& error) {
    last_error = error.what();
    return {};
  }
}

using Sentences = std::vector<std::vector<int32_t>>;

// Packs sentences as c_interface.h describes.
const int32_t* Flat(const Sentences& sentences) {
  thread_local std::vector<int32_t> flat;
  flat.assign(1, 0);
  for (const std::vector<int32_t>& entries : sentences) {
    flat.insert(flat.end(), entries.begin(), entries.end());
    flat.push_back(-1);
  }
  flat[0] = static_cast<int32_t>(flat.size());
  return flat.data();
}

}  // namespace

const char* TfasrSearchError() { return last_error.c_str(); }

ExtendedGraph* TfasrNewGraph(const GraphArrays* arrays) {
  return Guarded([&] { return new ExtendedGraph(*arrays); });
}

ExtendedGraph* TfasrExtendGraph(const ExtendedGraph* graph, const GraphArrays* extra,
                                const int32_t* targets, int32_t first_fragment) {
  return Guarded([&] { return new ExtendedGraph(*graph, *extra, targets, first_fragment); });
}

void TfasrDeleteGraph(ExtendedGraph* graph) { delete graph; }

WordSearch* TfasrNewSearch(const ExtendedGraph* graph, const SearchOptions* options) {
  return Guarded([&] { return new WordSearch(*graph, *options); });
}

void TfasrDeleteSearch(WordSearch* search) { delete search; }

WordSearch* TfasrAdvance(WordSearch* search, const float* scores, int64_t frames,
                         int64_t classes) {
  return Guarded([&] {
    for (int64_t t = 0; t < frames; ++t) search->Advance(scores + t * classes, classes);
    return search;
  });
}

const int32_t* TfasrBest(WordSearch* search) {
  return Guarded([&] { return Flat({search->Best()}); });
}

const int32_t* TfasrRescored(WordSearch* search, const Weights* weights, int64_t count) {
  return Guarded([&] {
    const Lattice lattice = search->Finished();
    Sentences found;
    for (int64_t i = 0; i < count; ++i) found.push_back(lattice.Rescored(lattice.size() - 1, weights[i]));
    return Flat(found);
  });
}

const int32_t* TfasrNBest(WordSearch* search, const int32_t* words, int64_t count,
                          double* costs) {
  return Guarded([&] {
    Require(count >= 0, "The number of sentences must not be negative; got ", count, ".");
    const Lattice lattice = search->Finished();
    Sentences found;
    for (const Sentence& sentence : lattice.NBest(lattice.size() - 1, search->weights(), words, count)) {
      costs[found.size()] = sentence.cost;
      found.push_back(sentence.entries);
    }
    return Flat(found);
  });
}

const int32_t* TfasrSamples(WordSearch* search, float scale, int32_t count) {
  return Guarded([&] {
    Require(count >= 0, "The number of samples must not be negative; got ", count, ".");
    const Lattice lattice = search->Finished();
    return Flat(lattice.Samples(lattice.size() - 1, search->weights(), scale, count));
  });
}

const WordArc* TfasrWordArcs(WordSearch* search, float beam, int64_t most_words,
                             int64_t* count) {
  return Guarded([&] {
    Require(beam >= 0, "The beam must not be negative; got ", beam, ".");
    thread_local std::vector<WordArc> arcs;
    const Lattice lattice = search->Finished();
    arcs = lattice.WordArcs(lattice.size() - 1, search->weights(), beam, most_words);
    *count = static_cast<int64_t>(arcs.size());
    return arcs.data();
  });
}

int32_t* TfasrViterbi(const PackedAutomata* automaton, const float* scores,
                      int32_t frames, int64_t classes, int64_t max_active,
                      int64_t max_cells, int32_t* path) {
  return Guarded([&] {
    Require(automaton && scores && path, "The automaton, the scores and the path must be given.");
    Require(frames > 0 && classes > 0, "The scores have ", frames, " frames and ", classes,
            " classes; both must be positive.");
    Require(max_active >= 0, "max_active must not be negative; got ", max_active, ".");
    const Batch batch{scores, &frames, 1, frames, classes};
    const AutomatonBatch checked(*automaton, batch, max_cells, max_active);
    float cost;
    Viterbi(Cpu{}, batch, checked, path, &cost, max_active);
    return path;
  });
}

}  // namespace tfasr
