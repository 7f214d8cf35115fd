// Gives XNNPACK the models whose shapes are computed by operators, as those with a variable batch size are.
//
// Lite 2.14 delegates nothing once a single tensor's shape is unknown before the run. Two changes lift that:
//  - operators that only compute on shapes run while the graph is prepared, which makes most shapes known;
//  - where one still depends on data, XNNPACK gets the part of the graph before it.
// Resizing an input undoes the delegation and prepares the graph again, so both follow the new shapes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "tensorflow/lite/builtin_ops.h"
#include "tensorflow/lite/core/c/common.h"

namespace tflite {

// Beside TfLiteDelegateFlags: the delegate accepts a graph that StaticPart has changed.
constexpr int64_t kDelegateTakesStaticPart = int64_t{1} << 40;

using NodesAndRegistrations = std::vector<std::pair<TfLiteNode, TfLiteRegistration>>;

// These need no temporary tensors, and their results are no larger than their operands (or, for RANGE, are indices).
inline bool ComputesOnShapes(int builtin_code) {
  static constexpr TfLiteBuiltinOperator kOperators[] = {
      kTfLiteBuiltinAdd,      kTfLiteBuiltinCast,     kTfLiteBuiltinCeil,         kTfLiteBuiltinConcatenation,
      kTfLiteBuiltinDiv,      kTfLiteBuiltinEqual,    kTfLiteBuiltinExpandDims,   kTfLiteBuiltinFloor,
      kTfLiteBuiltinFloorDiv, kTfLiteBuiltinFloorMod, kTfLiteBuiltinGather,       kTfLiteBuiltinGreater,
      kTfLiteBuiltinLess,     kTfLiteBuiltinMaximum,  kTfLiteBuiltinMinimum,      kTfLiteBuiltinMul,
      kTfLiteBuiltinNeg,      kTfLiteBuiltinPack,     kTfLiteBuiltinRange,        kTfLiteBuiltinReshape,
      kTfLiteBuiltinSelect,   kTfLiteBuiltinSelectV2, kTfLiteBuiltinSlice,        kTfLiteBuiltinSplit,
      kTfLiteBuiltinSplitV,   kTfLiteBuiltinSqueeze,  kTfLiteBuiltinStridedSlice, kTfLiteBuiltinSub,
      kTfLiteBuiltinUnpack};
  return std::find(std::begin(kOperators), std::end(kOperators), builtin_code) != std::end(kOperators);
}

// Whether the node reads only constants and the results of SHAPE, or of nodes like this one.
inline bool CanFold(const TfLiteContext& context, const TfLiteNode& node, const TfLiteRegistration& registration,
                    const std::vector<int>& graph_outputs) {
  if (!ComputesOnShapes(registration.builtin_code) || !registration.invoke) return false;
  bool reads_a_shape = false;
  for (int i = 0; i < node.inputs->size; i++) {
    if (node.inputs->data[i] == kTfLiteOptionalTensor) continue;
    const TfLiteAllocationType allocation = context.tensors[node.inputs->data[i]].allocation_type;
    if (allocation != kTfLiteMmapRo && allocation != kTfLitePersistentRo) return false;
    reads_a_shape |= allocation == kTfLitePersistentRo;
  }
  return reads_a_shape && std::all_of(node.outputs->data, node.outputs->data + node.outputs->size, [&](int output) {
           const TfLiteTensor& tensor = context.tensors[output];
           const bool own_memory = tensor.allocation_type == kTfLiteArenaRw ||
                                   tensor.allocation_type == kTfLiteDynamic ||
                                   tensor.allocation_type == kTfLitePersistentRo;
           return own_memory && tensor.type != kTfLiteString &&
                  std::find(graph_outputs.begin(), graph_outputs.end(), output) == graph_outputs.end();
         });
}

// Prepares and runs the node. Its outputs are dynamic meanwhile, which gives them memory before the arena exists.
inline TfLiteStatus Fold(TfLiteContext* context, TfLiteNode* node, const TfLiteRegistration& registration) {
  const int *begin = node->outputs->data, *end = begin + node->outputs->size;
  for (const int* output = begin; output != end; output++) {
    TfLiteTensorDataFree(&context->tensors[*output]);
    context->tensors[*output].allocation_type = kTfLiteDynamic;
  }
  if (registration.prepare) TF_LITE_ENSURE_STATUS(registration.prepare(context, node));
  TF_LITE_ENSURE_STATUS(registration.invoke(context, node));
  for (const int* output = begin; output != end; output++)
    context->tensors[*output].allocation_type = kTfLitePersistentRo;
  return kTfLiteOk;
}

// Whether some nodes may go to the delegate although later ones have dynamic shapes. The delegate cannot
// share sparse weights with Lite's own kernels.
inline bool CanDelegateInPart(const NodesAndRegistrations& nodes) {
  return std::none_of(nodes.begin(), nodes.end(),
                      [](const auto& each) { return each.second.builtin_code == kTfLiteBuiltinDensify; });
}

// Shows a delegate the graph as far as it is known. Nodes whose results are already computed leave the plan. While
// this object lives, their integer results look like constants, and the outputs of unprepared nodes look dynamic.
class StaticPart {
 public:
  explicit StaticPart(TfLiteContext* context) : context_(context) {}
  StaticPart(const StaticPart&) = delete;
  StaticPart& operator=(const StaticPart&) = delete;

  ~StaticPart() {
    for (const auto& [tensor, allocation] : changed_) context_->tensors[tensor].allocation_type = allocation;
  }

  // The first `prepared` nodes of `plan` have their shapes.
  void Show(const NodesAndRegistrations& nodes, size_t prepared, std::vector<int>& plan) {
    std::vector<int> remaining;
    for (size_t position = 0; position < plan.size(); position++) {
      const TfLiteIntArray* outputs = nodes[plan[position]].first.outputs;
      const int *begin = outputs->data, *end = begin + outputs->size;
      const auto computed = [this](int t) {
        return t >= 0 && context_->tensors[t].allocation_type == kTfLitePersistentRo;
      };
      const bool folded = position < prepared && begin != end && std::all_of(begin, end, computed);
      if (!folded) remaining.push_back(plan[position]);
      for (const int* output = begin; output != end; output++) {
        if (position >= prepared && *output >= 0) Disguise(*output, kTfLiteDynamic);
        if (folded && IsInteger(context_->tensors[*output])) Disguise(*output, kTfLiteMmapRo);
      }
    }
    plan = std::move(remaining);
  }

 private:
  static bool IsInteger(const TfLiteTensor& tensor) {
    return tensor.type == kTfLiteInt32 || tensor.type == kTfLiteInt64;
  }

  void Disguise(int tensor, TfLiteAllocationType allocation) {
    changed_.emplace(changed_.begin(), tensor, context_->tensors[tensor].allocation_type);
    context_->tensors[tensor].allocation_type = allocation;
  }

  TfLiteContext* context_;
  std::vector<std::pair<int, TfLiteAllocationType>> changed_;  // the latest first
};

}  // namespace tflite
