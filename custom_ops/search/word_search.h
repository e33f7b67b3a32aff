// A Viterbi beam search for words, which takes a recording frame by frame.
//
// The CTC or HMM topology is applied on the fly, so nothing grows with the square of the classes.
#ifndef TFASR_SEARCH_WORD_SEARCH_H_
#define TFASR_SEARCH_WORD_SEARCH_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "extended_graph.h"
#include "lattice.h"
#include "shortlist.h"

namespace tfasr {

struct SearchOptions {
  Weights weights;
  float beam;
  float lattice_beam;  // Rivals this close to a winner are kept for rescoring; 0 keeps none.
  int32_t max_active;
};

class WordSearch {
 public:
  // Throws std::invalid_argument if an option is out of range.
  WordSearch(const ExtendedGraph& graph, const SearchOptions& options);

  // Takes one frame of log scores, one for each class. Throws std::invalid_argument if they are out
  // of range or do not fit the graph.
  void Advance(const float* scores, int64_t classes);

  // The entries of the best path that ends a sentence now.
  std::vector<int32_t> Best();

  // The lattice of all such paths. They end at its last point.
  Lattice Finished();

  const Weights& weights() const { return options_.weights; }

 private:
  // `cost` includes the look-ahead, `ahead`, and so does the link's. At the root, `label` is that
  // of the node where the last word ended. It is 0 in a blank or in silence.
  struct Token {
    int32_t state, node, label;
    float cost, ahead;
    Link link;
  };

  // The tokens of one frame. Those with the same state, node and label are merged.
  class TokenSet {
   public:
    void Clear();
    Token* FindOrAdd(const Token& token);  // Returns nothing if it was added.
    std::vector<Token> tokens;

   private:
    int32_t& Slot(const Token& token);
    std::vector<int32_t> slots_ = std::vector<int32_t>(256, -1);
  };

  int32_t EndSentence();
  float Prune();
  void Merge(TokenSet& set, const Token& token);
  void Emit(Token token, int32_t label);
  void Enter(Token token, int32_t node);
  void LeaveNode(const Token& token);
  void BeginWords();
  void BeginShortlistedWords();
  void LeaveRoot(const Token& token, size_t most_nodes);
  void EndWords(const Token& token, int32_t node, float cutoff);
  void Charge(Token& token, float lm_cost) const;

  const ExtendedGraph& graph_;
  const SearchOptions options_;
  std::optional<Shortlist> shortlist_;
  Lattice lattice_;
  int32_t collect_at_ = 1 << 16;
  TokenSet current_, next_, word_ends_;

  // Of the frame under way.
  const float* scores_ = nullptr;
  float beam_ = 0, next_cutoff_ = 0;
  // The root's children that the shortlist does not cover, the best first.
  std::vector<std::pair<float, int32_t>> first_nodes_;
  std::vector<float> costs_;
};

}  // namespace tfasr

#endif  // TFASR_SEARCH_WORD_SEARCH_H_
