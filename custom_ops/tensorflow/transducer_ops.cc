// The ops that a transducer's losses are made of. The algorithms' headers define each tensor.
#include "../cell_scores.h"
#include "../transducer_lattice.h"
#include "binding.h"

namespace tfasr {
namespace {

Cells CellsInput(Call& call) {
  const auto [logits, shape] = call.Input<float>(0, {kAnySize, kAnySize});
  const Cells cells{{logits, shape[0], shape[1]},
                    call.Input<int32_t>(1, {shape[0]}).values,
                    *call.Input<int32_t>(2, {}).values,
                    call.Attribute("num_durations")};
  cells.Check();
  return cells;
}

const Op kCellScores{
    "TfasrCellScores",
    {"logits: float", "next_labels: int32", "blank: int32"},
    {{"scores: float"}},
    {"num_durations"},
    [](Call& call) {
      const Cells cells = CellsInput(call);
      CellScores(call.cpu(), cells, call.FloatOutput(0, {cells.logits.length, cells.num_scores()}));
    }};

const Op kCellScoresGradient{
    "TfasrCellScoresGradient",
    {"logits: float", "next_labels: int32", "blank: int32", "upstream: float"},
    {{"gradient: float", 0, 2}},
    {"num_durations"},
    [](Call& call) {
      const Cells cells = CellsInput(call);
      const auto upstream = call.Input<float>(3, {cells.logits.length, cells.num_scores()});
      CellScoresGradient(call.cpu(), cells, upstream.values,
                         call.FloatOutput(0, {cells.logits.length, cells.logits.width}));
    }};

const Op kSumTransducerPaths{
    "TfasrSumTransducerPaths",
    {"scores: float", "lengths: int32", "label_lengths: int32", "durations: int32"},
    {{"loss: float", 0, 1}, {"shares: float", 0, 4}},
    {},
    [](Call& call) {
      const auto durations = call.Input<int32_t>(3, {kAnySize});
      const int64_t num_durations = durations.shape[0];
      const auto [scores, shape] =
          call.Input<float>(0, {kAnySize, kAnySize, kAnySize, 2 + num_durations});
      const LatticeBatch batch{scores,
                               call.Input<int32_t>(1, {shape[0]}).values,
                               call.Input<int32_t>(2, {shape[0]}).values,
                               shape[0],
                               shape[1],
                               shape[2],
                               durations.values,
                               num_durations};
      SumTransducerPaths(call.cpu(), batch, call.FloatOutput(0, {batch.size}),
                         call.FloatOutput(1, shape));
    }};

[[maybe_unused]] const bool kRegistered =
    Register<kCellScores>() && Register<kCellScoresGradient>() && Register<kSumTransducerPaths>();

}  // namespace
}  // namespace tfasr
