// The word search for ctypes. This library needs no TensorFlow. No exception leaves it: a call that
// fails returns nothing, and TfasrSearchError then says why.
#include <exception>
#include <string>

#include "word_search.h"

#define TFASR_EXPORT extern "C" __attribute__((visibility("default")))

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

}  // namespace

TFASR_EXPORT const char* TfasrSearchError() { return last_error.c_str(); }

TFASR_EXPORT SearchGraph* TfasrNewGraph(const GraphArrays* arrays) {
  return Guarded([&] { return new SearchGraph(*arrays); });
}

TFASR_EXPORT void TfasrDeleteGraph(SearchGraph* graph) { delete graph; }

TFASR_EXPORT WordSearch* TfasrNewSearch(const SearchGraph* graph, const SearchOptions* options) {
  return Guarded([&] { return new WordSearch(*graph, *options); });
}

TFASR_EXPORT void TfasrDeleteSearch(WordSearch* search) { delete search; }

// `scores` is [frames, classes].
TFASR_EXPORT WordSearch* TfasrAdvance(WordSearch* search, const float* scores, int64_t frames,
                                      int64_t classes) {
  return Guarded([&] {
    for (int64_t t = 0; t < frames; ++t) search->Advance(scores + t * classes);
    return search;
  });
}

// Returns the size of all results, and then each one's entries followed by -1. They last until
// this thread calls again.
TFASR_EXPORT const int32_t* TfasrResults(WordSearch* search, const Weights* weights, int64_t count) {
  thread_local std::vector<int32_t> flat;
  return Guarded([&] {
    flat.assign(1, 0);
    for (const std::vector<int32_t>& entries : search->Results({weights, weights + count})) {
      flat.insert(flat.end(), entries.begin(), entries.end());
      flat.push_back(-1);
    }
    flat[0] = static_cast<int32_t>(flat.size());
    return flat.data();
  });
}

}  // namespace tfasr
