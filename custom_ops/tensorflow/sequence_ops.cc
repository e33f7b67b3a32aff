// The ops for sums and maxima over paths. The algorithms' headers define each tensor.
#include "../ctc.h"
#include "../full_sum.h"
#include "../viterbi.h"
#include "binding.h"

namespace tfasr {
namespace {

const Op kCtcLoss{
    "TfasrCtcLoss",
    {"logits: float", "logit_lengths: int32", "labels: int32", "label_lengths: int32"},
    {{"loss: float", 0, 1}, {"gradient: float", 0, 3}, {"scales: float", 0, 2}},
    {"blank", "max_cells"},
    [](Call& call) {
      const Batch logits = call.BatchInput(0);
      const auto labels = call.Input<int32_t>(2, {logits.size, kAnySize});
      const auto lengths = call.Input<int32_t>(3, {logits.size});
      CtcLoss(call.cpu(), logits, {labels.values, lengths.values, labels.shape[1]},
              call.Attribute("blank"), call.Attribute("max_cells"),
              call.FloatOutput(0, {logits.size}),
              call.FloatOutput(1, {logits.size, logits.time, logits.width}),
              call.FloatOutput(2, {logits.size, logits.time}));
    }};

const std::vector<const char*> kAutomatonInputs{
    "log_probs: float", "lengths: int32", "edges: int32", "weights: float",
    "start_end_states: int32"};

AutomatonBatch AutomataInput(Call& call, const Batch& scores, int64_t max_active = 0) {
  const auto edges = call.Input<int32_t>(2, {4, kAnySize});
  const auto weights = call.Input<float>(3, {edges.shape[1]});
  const auto states = call.Input<int32_t>(4, {2, kAnySize});
  return {{edges.values, weights.values, edges.shape[1], states.values, states.shape[1]},
          scores,
          call.Attribute("max_cells"),
          max_active};
}

const Op kFullSumLoss{
    "TfasrFullSumLoss",
    kAutomatonInputs,
    {{"loss: float", 0, 1}, {"gradient: float", 0, 3}},
    {"max_cells"},
    [](Call& call) {
      const Batch scores = call.BatchInput(0);
      FullSumLoss(call.cpu(), scores, AutomataInput(call, scores),
                  call.FloatOutput(0, {scores.size}),
                  call.FloatOutput(1, {scores.size, scores.time, scores.width}));
    }};

const Op kViterbi{
    "TfasrViterbi",
    kAutomatonInputs,
    {{"paths: int32", 0, 2}, {"cost: float", 0, 1}},
    {"max_cells", "max_active"},
    [](Call& call) {
      const Batch scores = call.BatchInput(0);
      const int64_t max_active = call.Attribute("max_active");
      Viterbi(call.cpu(), scores, AutomataInput(call, scores, max_active),
              call.IntOutput(0, {scores.size, scores.time}), call.FloatOutput(1, {scores.size}),
              max_active);
    }};

[[maybe_unused]] const bool kRegistered =
    Register<kCtcLoss>() && Register<kFullSumLoss>() && Register<kViterbi>();

}  // namespace
}  // namespace tfasr
