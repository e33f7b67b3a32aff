#include "binding.h"

#include <algorithm>
#include <cstring>
#include <new>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace tfasr {
namespace {

struct Kernel {
  const Op& op;
  Attributes attributes;
};

auto NewStatus() {
  return std::unique_ptr<TF_Status, decltype(&TF_DeleteStatus)>(TF_NewStatus(), TF_DeleteStatus);
}

auto NewShape() {
  return std::unique_ptr<TF_ShapeHandle, decltype(&TF_DeleteShapeHandle)>(TF_NewShapeHandle(),
                                                                          TF_DeleteShapeHandle);
}

bool Failed(const TF_Status* status) { return TF_GetCode(status) != kOk; }

std::vector<const char*> AttributeNames(const Op& op) {
  std::vector<const char*> names = op.attributes;
  names.insert(names.end(), {"threads", "avx2"});
  return names;
}

std::string Describe(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) {
    text += (text.empty() ? "" : ", ") + (size == kAnySize ? "any" : std::to_string(size));
  }
  return "[" + text + "]";
}

// A large tensor comes fresh from the kernel, and faulting in small pages takes longer than most
// ops take to fill them. NumPy gives the same advice for its arrays.
void AskForHugePages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#if defined(__linux__)
  constexpr size_t kHugePageBytes = 2 << 20;
  constexpr size_t kLeastBytes = 2 * kHugePageBytes;
  if (bytes >= kLeastBytes && std::align(kHugePageBytes, kHugePageBytes, data, bytes)) {
    madvise(data, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  }
#endif
}

void Compute(void* opaque, TF_OpKernelContext* context) {
  const Kernel& kernel = *static_cast<Kernel*>(opaque);
  const auto status = NewStatus();
  const auto fail = [&](int code, const char* message) {
    TF_SetStatus(status.get(), static_cast<TF_Code>(code), message);
    TF_OpKernelContext_Failure(context, status.get());
  };
  try {
    Call call(kernel.op, kernel.attributes, context, status.get());
    if (kernel.op.compute_in_bfloat && call.IsBfloat(0)) {
      kernel.op.compute_in_bfloat(call);
    } else {
      kernel.op.compute(call);
    }
  } catch (const std::invalid_argument& error) {
    fail(kInvalidArgument, error.what());
  } catch (const std::bad_alloc&) {
    fail(kResourceExhausted, "Out of memory. Use shorter sequences or smaller batches.");
  } catch (const std::exception& error) {
    fail(kInternal, error.what());
  }
}

}  // namespace

Cpu Call::cpu() const {
  return {static_cast<int>(std::clamp<int64_t>(Attribute("threads"), 1, 256)),
          Attribute("avx2") != 0};
}

bool Call::IsBfloat(int index) { return TF_TensorType(InputTensor(index)) == kBfloatType; }

TF_Tensor* Call::InputTensor(int index) {
  TF_Tensor* tensor = nullptr;
  TF_GetInput(context_, index, &tensor, status_);
  if (Failed(status_)) throw std::runtime_error(TF_Message(status_));
  tensors_.emplace_back(tensor, TF_DeleteTensor);
  return tensor;
}

const void* Call::CheckedInput(int index, Shape& shape) {
  const TF_Tensor* tensor = InputTensor(index);
  Shape actual(TF_NumDims(tensor));
  for (size_t axis = 0; axis < actual.size(); ++axis) {
    actual[axis] = TF_Dim(tensor, static_cast<int>(axis));
  }
  const auto fits = [](int64_t wanted, int64_t got) { return wanted == kAnySize || wanted == got; };
  if (!std::equal(shape.begin(), shape.end(), actual.begin(), actual.end(), fits)) {
    const std::string name(op_.inputs[index], std::strcspn(op_.inputs[index], ":"));
    Require(false, name, " must have shape ", Describe(shape), "; got ", Describe(actual), ".");
  }
  shape = actual;
  return TF_TensorData(tensor);
}

void* Call::Allocate(int index, int type, const Shape& shape) {
  size_t bytes = type == kBfloatType ? 2 : 4;
  for (const int64_t size : shape) bytes *= size;
  TF_Tensor* tensor = TF_AllocateOutput(context_, index, static_cast<TF_DataType>(type),
                                        shape.data(), static_cast<int>(shape.size()), bytes, status_);
  if (Failed(status_)) throw std::bad_alloc();
  tensors_.emplace_back(tensor, TF_DeleteTensor);
  AskForHugePages(TF_TensorData(tensor), bytes);
  return TF_TensorData(tensor);
}

namespace binding {

void InferShapes(const Op& op, TF_ShapeInferenceContext* context, TF_Status* status) {
  TF_ShapeInferenceContextSetUnknownShape(context, status);
  for (size_t i = 0; i < op.outputs.size() && !Failed(status); ++i) {
    const OpOutput& output = op.outputs[i];
    if (output.like_input < 0) continue;
    const auto input = NewShape(), ranked = NewShape(), leading = NewShape();
    TF_ShapeInferenceContextGetInput(context, output.like_input, input.get(), status);
    if (Failed(status)) return;
    TF_ShapeInferenceContextWithRankAtLeast(context, input.get(), output.rank, ranked.get(), status);
    if (Failed(status)) return;
    TF_ShapeInferenceContextSubshape(context, ranked.get(), 0, output.rank, leading.get(), status);
    if (Failed(status)) return;
    TF_ShapeInferenceContextSetOutput(context, static_cast<int>(i), leading.get(), status);
  }
}

void* CreateKernel(const Op& op, TF_OpKernelConstruction* context) {
  auto* kernel = new Kernel{op, {}};
  const auto status = NewStatus();
  for (const char* name : AttributeNames(op)) {
    TF_OpKernelConstruction_GetAttrInt64(context, name, &kernel->attributes[name], status.get());
    if (Failed(status.get())) TF_OpKernelConstruction_Failure(context, status.get());
  }
  return kernel;
}

bool Register(const Op& op, ShapeFunction infer_shapes, CreateFunction create) {
  TF_OpDefinitionBuilder* builder = TF_NewOpDefinitionBuilder(op.name);
  for (const char* input : op.inputs) TF_OpDefinitionBuilderAddInput(builder, input);
  for (const OpOutput& output : op.outputs) {
    TF_OpDefinitionBuilderAddOutput(builder, output.declaration);
  }
  for (const std::string name : AttributeNames(op)) {
    TF_OpDefinitionBuilderAddAttr(builder, (name + ": int").c_str());
  }
  if (op.compute_in_bfloat) TF_OpDefinitionBuilderAddAttr(builder, "T: {float, bfloat16}");
  TF_OpDefinitionBuilderSetShapeInferenceFunction(builder, infer_shapes);
  const auto status = NewStatus();
  TF_RegisterOpDefinition(builder, status.get());
  if (Failed(status.get())) return false;
  const auto destroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  TF_RegisterKernelBuilder(op.name, TF_NewKernelBuilder(op.name, "CPU", create, Compute, destroy),
                           status.get());
  return !Failed(status.get());
}

}  // namespace binding
}  // namespace tfasr
