// Turns a description and a C++ function into a TensorFlow op with a CPU kernel.
#ifndef TFASR_TENSORFLOW_BINDING_H_
#define TFASR_TENSORFLOW_BINDING_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "../batch.h"
#include "../bfloat.h"
#include "../cpu.h"
#include "c_api.h"

namespace tfasr {

using Shape = std::vector<int64_t>;
using Attributes = std::map<std::string, int64_t>;
constexpr int64_t kAnySize = -1;

template <typename Element>
Shape ShapeOf(const BatchOf<Element>& batch) {
  return {batch.size, batch.time, batch.width};
}

class Call;

struct OpOutput {
  const char* declaration;
  int like_input = -1;  // Its static shape is that of this input, or unknown if -1,
  int rank = 0;         // cut to this many leading axes.
};

struct Op {
  const char* name;
  std::vector<const char*> inputs;
  std::vector<OpOutput> outputs;
  std::vector<const char*> attributes;  // All integers. Every op also has `threads` and `avx2`.
  void (*compute)(Call&);               // Reports errors by throwing.
  // For an op whose tensors of type `T` may be bfloat16. The first input then has that type.
  void (*compute_in_bfloat)(Call&) = nullptr;
};

template <typename Element>
struct Tensor {
  const Element* values;
  Shape shape;
};

// One execution of an op. Its tensors live as long as it does.
class Call {
 public:
  Call(const Op& op, const Attributes& attributes, TF_OpKernelContext* context, TF_Status* status)
      : op_(op), attributes_(attributes), context_(context), status_(status) {}

  int64_t Attribute(const char* name) const { return attributes_.at(name); }
  Cpu cpu() const;

  // Throws unless the input has the shape `expected`, in which kAnySize matches all.
  template <typename Element>
  Tensor<Element> Input(int index, Shape expected) {
    const void* values = CheckedInput(index, expected);
    return {static_cast<const Element*>(values), expected};
  }

  bool IsBfloat(int index);

  // Joins [batch, time, width] at `index` with int32 [batch] lengths at `index + 1`.
  template <typename Element = float>
  BatchOf<Element> BatchInput(int index) {
    const auto [values, shape] = Input<Element>(index, {kAnySize, kAnySize, kAnySize});
    return {values, Input<int32_t>(index + 1, {shape[0]}).values, shape[0], shape[1], shape[2]};
  }

  template <typename Element = float>
  Element* FloatOutput(int index, const Shape& shape) {
    const int type = std::is_same_v<Element, Bfloat> ? kBfloatType : kFloatType;
    return static_cast<Element*>(Allocate(index, type, shape));
  }
  int32_t* IntOutput(int index, const Shape& shape) {
    return static_cast<int32_t*>(Allocate(index, kInt32Type, shape));
  }

 private:
  TF_Tensor* InputTensor(int index);
  const void* CheckedInput(int index, Shape& shape);
  void* Allocate(int index, int type, const Shape& shape);

  const Op& op_;
  const Attributes& attributes_;
  TF_OpKernelContext* const context_;
  TF_Status* const status_;
  std::vector<std::unique_ptr<TF_Tensor, decltype(&TF_DeleteTensor)>> tensors_;
};

namespace binding {
using ShapeFunction = void (*)(TF_ShapeInferenceContext*, TF_Status*);
using CreateFunction = void* (*)(TF_OpKernelConstruction*);
void InferShapes(const Op& op, TF_ShapeInferenceContext* context, TF_Status* status);
void* CreateKernel(const Op& op, TF_OpKernelConstruction* context);
bool Register(const Op& op, ShapeFunction infer_shapes, CreateFunction create);
}  // namespace binding

// The C API's callbacks carry no user data, so each op needs instances of its own.
template <const Op& kOp>
bool Register() {
  return binding::Register(
      kOp, [](auto* context, auto* status) { binding::InferShapes(kOp, context, status); },
      [](auto* context) { return binding::CreateKernel(kOp, context); });
}

}  // namespace tfasr

#endif  // TFASR_TENSORFLOW_BINDING_H_
