// The fused steps of an encoder block, in float32 or bfloat16. layers.h defines each tensor.
#include "../layers.h"
#include "binding.h"

namespace tfasr {
namespace {

template <typename T>
FramesOf<T> FramesInput(Call& call) {
  const auto [values, shape] = call.Input<T>(0, {kAnySize, kAnySize});
  return {values, shape[0], shape[1]};
}

DepthwiseKernel KernelInput(Call& call, int64_t width) {
  const auto [taps, shape] = call.Input<float>(2, {kAnySize, width});
  const int64_t left = call.Attribute("left");
  Require(0 <= left && left < shape[0], "left must be a tap of the kernel; got ", left, ".");
  return {taps, shape[0], left};
}

template <typename T>
void DepthwiseConv(Call& call) {
  const auto inputs = call.BatchInput<T>(0);
  Layers<T>::DepthwiseConv(call.cpu(), inputs, KernelInput(call, inputs.width),
                           call.FloatOutput<T>(0, ShapeOf(inputs)));
}

template <typename T>
void DepthwiseConvGradient(Call& call) {
  const auto inputs = call.BatchInput<T>(0);
  const DepthwiseKernel kernel = KernelInput(call, inputs.width);
  Layers<T>::DepthwiseConvGradient(call.cpu(), inputs, kernel,
                                   call.Input<T>(3, ShapeOf(inputs)).values,
                                   call.FloatOutput<T>(0, ShapeOf(inputs)),
                                   call.FloatOutput(1, {kernel.size, inputs.width}));
}

template <typename T>
void LayerNorm(Call& call) {
  const auto inputs = FramesInput<T>(call);
  Layers<T>::LayerNorm(call.cpu(), inputs, call.FloatOutput<T>(0, {inputs.length, inputs.width}),
                       call.FloatOutput(1, {inputs.length}));
}

template <typename T>
void LayerNormGradient(Call& call) {
  const auto outputs = FramesInput<T>(call);
  const Shape shape{outputs.length, outputs.width};
  Layers<T>::LayerNormGradient(call.cpu(), outputs, call.Input<float>(1, {outputs.length}).values,
                               call.Input<T>(2, shape).values, call.FloatOutput<T>(0, shape));
}

template <typename T>
void Activate(Call& call) {
  const auto inputs = FramesInput<T>(call);
  const Shape shape{inputs.length, inputs.width};
  const Dropout dropout{*call.Input<float>(2, {}).values, *call.Input<uint32_t>(3, {}).values};
  Layers<T>::Activate(call.cpu(), inputs, call.Input<float>(1, {inputs.width}).values,
                      static_cast<Activation>(call.Attribute("activation")), dropout,
                      call.FloatOutput<T>(0, shape), call.FloatOutput<T>(1, shape));
}

template <typename T>
void ActivateGradient(Call& call) {
  const auto slopes = FramesInput<T>(call);
  const Shape shape{slopes.length, slopes.width};
  Layers<T>::ActivateGradient(call.cpu(), slopes, call.Input<T>(1, shape).values,
                              call.FloatOutput<T>(0, shape), call.FloatOutput(1, {slopes.width}));
}

const Op kDepthwiseConv{
    "TfasrDepthwiseConv",
    {"inputs: T", "lengths: int32", "taps: float"},
    {{"outputs: T", 0, 3}},
    {"left"},
    DepthwiseConv<float>,
    DepthwiseConv<Bfloat>};

const Op kDepthwiseConvGradient{
    "TfasrDepthwiseConvGradient",
    {"inputs: T", "lengths: int32", "taps: float", "upstream: T"},
    {{"by_inputs: T", 0, 3}, {"by_taps: float", 2, 2}},
    {"left"},
    DepthwiseConvGradient<float>,
    DepthwiseConvGradient<Bfloat>};

const Op kLayerNorm{
    "TfasrLayerNorm",
    {"inputs: T"},
    {{"outputs: T", 0, 2}, {"scales: float", 0, 1}},
    {},
    LayerNorm<float>,
    LayerNorm<Bfloat>};

const Op kLayerNormGradient{
    "TfasrLayerNormGradient",
    {"outputs: T", "scales: float", "upstream: T"},
    {{"by_inputs: T", 0, 2}},
    {},
    LayerNormGradient<float>,
    LayerNormGradient<Bfloat>};

const Op kActivate{
    "TfasrActivate",
    {"inputs: T", "bias: float", "rate: float", "seed: int32"},
    {{"outputs: T", 0, 2}, {"slopes: T", 0, 2}},
    {"activation"},
    Activate<float>,
    Activate<Bfloat>};

const Op kActivateGradient{
    "TfasrActivateGradient",
    {"slopes: T", "upstream: T"},
    {{"by_inputs: T", 0, 2}, {"by_bias: float"}},
    {},
    ActivateGradient<float>,
    ActivateGradient<Bfloat>};

[[maybe_unused]] const bool kRegistered =
    Register<kDepthwiseConv>() && Register<kDepthwiseConvGradient>() && Register<kLayerNorm>() &&
    Register<kLayerNormGradient>() && Register<kActivate>() && Register<kActivateGradient>();

}  // namespace
}  // namespace tfasr
