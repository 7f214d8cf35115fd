// Lets TensorFlow Lite 2.14's XNNPACK delegate take the operators of a transformer that it does not know.
//
// Each of them otherwise ends one XNNPACK subgraph, runs in Lite's own kernels and thread pools, and starts another.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tensorflow/lite/builtin_ops.h"
#include "tensorflow/lite/core/c/builtin_op_data.h"
#include "tensorflow/lite/core/c/common.h"
#include "xnnpack.h"

namespace tflite {
namespace xnnpack {

class NewerOperator {
 public:
  NewerOperator(const TfLiteContext* context, const TfLiteRegistration* registration, const TfLiteNode* node)
      : tensors_(context->tensors), node_(node), op_(registration->builtin_code) {}

  bool Fits() const {
    switch (op_) {
      case kTfLiteBuiltinBatchMatmul:
        return HasFloats(2, 2) && rank(0) >= 2 && rank(1) >= 2 && !options<TfLiteBatchMatMulParams>().adj_x;
      case kTfLiteBuiltinGelu:
        return HasFloats(1, 1) && !options<TfLiteGeluParams>().approximate;
      case kTfLiteBuiltinRsqrt:
        return HasFloats(1, 1);
      case kTfLiteBuiltinMean:
        // Images are left to the delegate: in a sparse model XNNPACK reorders their axes.
        return HasFloats(2, 1) && rank(0) != 4 && ReducesLastAxis();
      default:
        return false;
    }
  }

  // `ids` maps each tensor to its XNNPACK value.
  xnn_status Define(xnn_subgraph_t subgraph, const std::vector<uint32_t>& ids) const {
    const uint32_t in = ids[node_->inputs->data[0]], out = ids[node_->outputs->data[0]];
    if (op_ == kTfLiteBuiltinBatchMatmul) {
      const uint32_t flags = options<TfLiteBatchMatMulParams>().adj_y ? XNN_FLAG_TRANSPOSE_B : 0;
      return xnn_define_batch_matrix_multiply(subgraph, in, ids[node_->inputs->data[1]], out, flags);
    }
    if (op_ == kTfLiteBuiltinMean) {
      const size_t axis = rank(0) - 1;
      const uint32_t flags = options<TfLiteReducerParams>().keep_dims ? XNN_FLAG_KEEP_DIMS : 0;
      return xnn_define_static_reduce(subgraph, xnn_reduce_mean, 1, &axis, in, out, flags);
    }
    const xnn_unary_operator function = op_ == kTfLiteBuiltinGelu ? xnn_unary_gelu : xnn_unary_reciprocal_square_root;
    return xnn_define_unary(subgraph, function, nullptr, in, out, /*flags=*/0);
  }

 private:
  const TfLiteTensor& input(int number) const { return tensors_[node_->inputs->data[number]]; }
  int rank(int number) const { return input(number).dims->size; }

  template <typename Options>
  Options options() const {
    return node_->builtin_data ? *static_cast<const Options*>(node_->builtin_data) : Options{};
  }

  // Whether the node has `inputs` inputs and one output, and the output and the first `floats` inputs suit XNNPACK.
  bool HasFloats(int inputs, int floats) const {
    const int* numbers = node_->inputs->data;
    const auto suits = [this](int number) { return IsFixedFloat(tensors_[number]); };
    return node_->inputs->size == inputs && node_->outputs->size == 1 &&
           *std::min_element(numbers, numbers + inputs) >= 0 && std::all_of(numbers, numbers + floats, suits) &&
           suits(node_->outputs->data[0]);
  }

  static bool IsFixedFloat(const TfLiteTensor& tensor) {
    const TfLiteIntArray* dims = tensor.dims;
    const bool fixed = tensor.allocation_type == kTfLiteArenaRw || tensor.allocation_type == kTfLiteMmapRo;
    return tensor.type == kTfLiteFloat32 && fixed && !tensor.sparsity && dims->size >= 1 &&
           dims->size <= XNN_MAX_TENSOR_DIMS && *std::min_element(dims->data, dims->data + dims->size) > 0;
  }

  bool ReducesLastAxis() const {
    const TfLiteTensor& axes = input(1);
    return axes.type == kTfLiteInt32 && axes.allocation_type == kTfLiteMmapRo && axes.bytes == sizeof(int32_t) &&
           (axes.data.i32[0] == -1 || axes.data.i32[0] == rank(0) - 1);
  }

  const TfLiteTensor* tensors_;
  const TfLiteNode* node_;
  int op_;
};

}  // namespace xnnpack
}  // namespace tflite
