// The fused GRU and planar convolution. The algorithms' headers define each tensor.
#include "../conv2d.h"
#include "../gru.h"
#include "binding.h"

namespace tfasr {
namespace {

GruWeights GruWeightsInput(Call& call, int64_t units) {
  return {call.Input<float>(2, {units, 3 * units}).values, call.Input<float>(3, {units}).values,
          call.Attribute("reverse") != 0};
}

Conv2dKernel Conv2dKernelInput(Call& call, const Batch& inputs) {
  const auto [weights, shape] = call.Input<float>(2, Shape(4, kAnySize));
  const Conv2dKernel kernel{weights, shape[0], shape[1], shape[2], shape[3],
                            call.Attribute("time_stride"), call.Attribute("band_stride"),
                            call.Attribute("left")};
  kernel.Check(inputs);
  return kernel;
}

Shape OutputShape(const Batch& inputs, const Conv2dKernel& kernel) {
  return {inputs.size, kernel.OutputTime(inputs.time), kernel.OutputBands(inputs) * kernel.filters};
}

const Op kConv2d{
    "TfasrPlaneConv",
    {"inputs: float", "lengths: int32", "weights: float", "bias: float"},
    {{"outputs: float"}},
    {"time_stride", "band_stride", "left"},
    [](Call& call) {
      const Batch inputs = call.BatchInput(0);
      const Conv2dKernel kernel = Conv2dKernelInput(call, inputs);
      Conv2d(call.cpu(), inputs, kernel, call.Input<float>(3, {kernel.filters}).values,
             call.FloatOutput(0, OutputShape(inputs, kernel)));
    }};

// `by_inputs` is empty for a layer on the features, which has one channel and needs none.
const Op kConv2dGradient{
    "TfasrPlaneConvGradient",
    {"inputs: float", "lengths: int32", "weights: float", "outputs: float", "upstream: float"},
    {{"by_inputs: float"}, {"by_weights: float", 2, 4}, {"by_bias: float"}},
    {"time_stride", "band_stride", "left"},
    [](Call& call) {
      const Batch inputs = call.BatchInput(0);
      const Conv2dKernel kernel = Conv2dKernelInput(call, inputs);
      const Shape shape = OutputShape(inputs, kernel);
      const bool inner = kernel.channels > 1;
      float* by_inputs = call.FloatOutput(0, inner ? ShapeOf(inputs) : Shape{0});
      Conv2dGradient(
          call.cpu(), inputs, kernel, call.Input<float>(3, shape).values,
          call.Input<float>(4, shape).values, inner ? by_inputs : nullptr,
          call.FloatOutput(1, {kernel.size, kernel.height, kernel.channels, kernel.filters}),
          call.FloatOutput(2, {kernel.filters}));
    }};

const Op kGru{
    "TfasrGru",
    {"inputs: float", "lengths: int32", "kernel: float", "bias: float"},
    {{"states: float"}, {"gates: float"}},
    {"reverse"},
    [](Call& call) {
      const Batch inputs = call.BatchInput(0);
      Require(inputs.width % 3 == 0, "inputs must hold three values for each unit.");
      const int64_t units = inputs.width / 3;
      Gru(call.cpu(), inputs, GruWeightsInput(call, units),
          call.FloatOutput(0, {inputs.size, inputs.time, units}),
          call.FloatOutput(1, {inputs.size, inputs.time, 4 * units}));
    }};

const Op kGruGradient{
    "TfasrGruGradient",
    {"states: float", "lengths: int32", "kernel: float", "bias: float", "gates: float",
     "upstream: float"},
    {{"by_inputs: float"}, {"by_products: float"}},
    {"reverse"},
    [](Call& call) {
      const Batch states = call.BatchInput(0);
      const Shape shape{states.size, states.time, 3 * states.width};
      GruGradient(call.cpu(), states,
                  call.Input<float>(4, {states.size, states.time, 4 * states.width}).values,
                  GruWeightsInput(call, states.width), call.Input<float>(5, ShapeOf(states)).values,
                  call.FloatOutput(0, shape), call.FloatOutput(1, shape));
    }};

[[maybe_unused]] const bool kRegistered =
    Register<kGru>() && Register<kGruGradient>() && Register<kConv2d>() &&
    Register<kConv2dGradient>();

}  // namespace
}  // namespace tfasr
