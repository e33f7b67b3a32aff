// The op for features. filterbank.h defines each tensor.
#include "../filterbank.h"
#include "binding.h"

namespace tfasr {
namespace {

const Op kMelEnergies{
    "TfasrMelEnergies",
    {"samples: float", "window: float", "filters: float"},
    {{"mel: float"}, {"energies: float"}},
    {"shift"},
    [](Call& call) {
      const auto samples = call.Input<float>(0, {kAnySize});
      const auto window = call.Input<float>(1, {kAnySize});
      const auto filters = call.Input<float>(2, {kAnySize, kAnySize});
      const Filterbank bank{window.values,           filters.values,
                            window.shape[0],         call.Attribute("shift"),
                            2 * (filters.shape[0] - 1), filters.shape[1]};
      bank.Check();
      const int64_t frames = bank.NumFrames(samples.shape[0]);
      MelEnergies(call.cpu(), samples.values, samples.shape[0], bank,
                  call.FloatOutput(0, {frames, bank.bins}), call.FloatOutput(1, {frames}));
    }};

[[maybe_unused]] const bool kRegistered = Register<kMelEnergies>();

}  // namespace
}  // namespace tfasr
