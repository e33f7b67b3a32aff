// The word search and the Viterbi search for ctypes. This library needs no TensorFlow.
//
// No exception leaves it: a call that fails returns nothing, and TfasrSearchError then says why.
// Every value is checked, but each array must be as long as its stated size.
#ifndef TFASR_SEARCH_C_INTERFACE_H_
#define TFASR_SEARCH_C_INTERFACE_H_

#include <cstdint>

#include "../automaton.h"
#include "word_search.h"

#define TFASR_EXPORT extern "C" __attribute__((visibility("default")))

namespace tfasr {

TFASR_EXPORT const char* TfasrSearchError();

TFASR_EXPORT ExtendedGraph* TfasrNewGraph(const GraphArrays* arrays);
TFASR_EXPORT ExtendedGraph* TfasrExtendGraph(const ExtendedGraph* graph, const GraphArrays* extra,
                                             const int32_t* targets, int32_t first_fragment);
TFASR_EXPORT void TfasrDeleteGraph(ExtendedGraph* graph);

TFASR_EXPORT WordSearch* TfasrNewSearch(const ExtendedGraph* graph, const SearchOptions* options);
TFASR_EXPORT void TfasrDeleteSearch(WordSearch* search);

// `scores` is [frames, classes].
TFASR_EXPORT WordSearch* TfasrAdvance(WordSearch* search, const float* scores, int64_t frames,
                                      int64_t classes);

// The next four return sentences: the size of the whole array, and then each sentence's entries
// followed by -1. The array lasts until this thread's next call.
TFASR_EXPORT const int32_t* TfasrBest(WordSearch* search);
TFASR_EXPORT const int32_t* TfasrRescored(WordSearch* search, const Weights* weights, int64_t count);
// `words` is as for Lattice::NBest. `costs` has room for `count`.
TFASR_EXPORT const int32_t* TfasrNBest(WordSearch* search, const int32_t* words, int64_t count,
                                       double* costs);
TFASR_EXPORT const int32_t* TfasrSamples(WordSearch* search, float scale, int32_t count);

// Writes the number of arcs to `count`. They last until this thread's next call.
TFASR_EXPORT const WordArc* TfasrWordArcs(WordSearch* search, float beam, int64_t most_words,
                                          int64_t* count);

// `scores` is [frames, classes]. Writes and returns `path` [frames], as Viterbi does.
TFASR_EXPORT int32_t* TfasrViterbi(const PackedAutomata* automaton, const float* scores,
                                   int32_t frames, int64_t classes, int64_t max_active,
                                   int64_t max_cells, int32_t* path);

}  // namespace tfasr

#endif  // TFASR_SEARCH_C_INTERFACE_H_
