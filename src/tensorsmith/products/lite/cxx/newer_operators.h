// Lets TensorFlow Lite 2.14's XNNPACK delegate take operators, and forms of operators, that it does not know.
//
// Each of them otherwise ends one XNNPACK subgraph, runs in Lite's own kernels and thread pools, and starts another.
#pragma once

#include <algorithm>
#include <cmath>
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
  // `int8` is whether the delegate may take signed 8-bit operators.
  NewerOperator(const TfLiteContext* context, const TfLiteRegistration* registration, const TfLiteNode* node, bool int8)
      : tensors_(context->tensors), node_(node), op_(registration->builtin_code), int8_(int8) {}

  bool Fits() const {
    switch (op_) {
      case kTfLiteBuiltinBatchMatmul:
        return HasOperands(2, 2) && rank(0) >= 2 && rank(1) >= 2 && !options<TfLiteBatchMatMulParams>().adj_x &&
               (!quantized() || kFloatProductsAreFaster);
      case kTfLiteBuiltinGelu: return HasOperands(1, 1) && !options<TfLiteGeluParams>().approximate;
      case kTfLiteBuiltinRsqrt: return HasOperands(1, 1);
      case kTfLiteBuiltinRelu:
      case kTfLiteBuiltinRelu6: return HasOperands(1, 1) && quantized();
      case kTfLiteBuiltinSoftmax:
        return HasOperands(1, 1) && quantized() && options<TfLiteSoftmaxParams>().beta == 1.0f;
      case kTfLiteBuiltinSquaredDifference: return HasOperands(2, 2) && quantized();
      case kTfLiteBuiltinMean:
      case kTfLiteBuiltinSum:
        // Images are left to the delegate: in a sparse model XNNPACK reorders their axes.
        return HasOperands(2, 1) && rank(0) != 4 && !Axes().empty();
      case kTfLiteBuiltinExpandDims:
      case kTfLiteBuiltinReshape:
      case kTfLiteBuiltinSqueeze:
        return HasOperands(node_->inputs->size, 1) && input(0).params.scale == output().params.scale &&
               input(0).params.zero_point == output().params.zero_point;
      default: return false;
    }
  }

  // `ids` maps each tensor to its XNNPACK value.
  bool Define(xnn_subgraph_t subgraph, const std::vector<uint32_t>& ids) const {
    uint32_t a = ids[node_->inputs->data[0]];
    const uint32_t out = ids[node_->outputs->data[0]];
    if (op_ == kTfLiteBuiltinExpandDims || op_ == kTfLiteBuiltinReshape || op_ == kTfLiteBuiltinSqueeze) {
      const std::vector<size_t> dims = Shape(output());
      return xnn_define_static_reshape(subgraph, dims.size(), dims.data(), a, out, /*flags=*/0) == xnn_status_success;
    }
    const bool binary = op_ == kTfLiteBuiltinBatchMatmul || op_ == kTfLiteBuiltinSquaredDifference;
    uint32_t b = binary ? ids[node_->inputs->data[1]] : XNN_INVALID_VALUE_ID;
    if (!quantized()) return DefineForFloats(subgraph, a, b, out) == xnn_status_success;

    // This XNNPACK has no 8-bit form of these operators, so they compute in floats and round once.
    uint32_t result;
    return Dequantize(subgraph, input(0), a) && (!binary || Dequantize(subgraph, input(1), b)) &&
           DefineFloats(subgraph, output(), result) && DefineForFloats(subgraph, a, b, result) == xnn_status_success &&
           Convert(subgraph, result, out);
  }

 private:
  // Than Lite's own 8-bit products. Arm has fast ones, in ruy.
#ifdef __x86_64__
  static constexpr bool kFloatProductsAreFaster = true;
#else
  static constexpr bool kFloatProductsAreFaster = false;
#endif

  const TfLiteTensor& input(int number) const { return tensors_[node_->inputs->data[number]]; }
  const TfLiteTensor& output() const { return tensors_[node_->outputs->data[0]]; }
  int rank(int number) const { return input(number).dims->size; }
  bool quantized() const { return output().type == kTfLiteInt8; }

  template <typename Options>
  Options options() const {
    return node_->builtin_data ? *static_cast<const Options*>(node_->builtin_data) : Options{};
  }

  static std::vector<size_t> Shape(const TfLiteTensor& tensor) {
    return std::vector<size_t>(tensor.dims->data, tensor.dims->data + tensor.dims->size);
  }

  // Whether the node has `inputs` inputs and one output, and the output and the first `operands` inputs suit XNNPACK.
  bool HasOperands(int inputs, int operands) const {
    const int* numbers = node_->inputs->data;
    const auto suits = [this](int number) { return Suits(tensors_[number]); };
    return node_->inputs->size == inputs && inputs >= operands && node_->outputs->size == 1 &&
           *std::min_element(numbers, numbers + inputs) >= 0 && std::all_of(numbers, numbers + operands, suits) &&
           Suits(output());
  }

  bool Suits(const TfLiteTensor& tensor) const {
    const TfLiteIntArray* dims = tensor.dims;
    const bool fixed = tensor.allocation_type == kTfLiteArenaRw || tensor.allocation_type == kTfLiteMmapRo;
    return tensor.type == output().type && (tensor.type == kTfLiteFloat32 || (int8_ && IsPlainInt8(tensor))) && fixed &&
           !tensor.sparsity && dims->size >= 1 && dims->size <= XNN_MAX_TENSOR_DIMS &&
           *std::min_element(dims->data, dims->data + dims->size) > 0;
  }

  static bool IsPlainInt8(const TfLiteTensor& tensor) {
    if (tensor.type != kTfLiteInt8 || tensor.quantization.type != kTfLiteAffineQuantization) return false;
    const auto* q = static_cast<const TfLiteAffineQuantization*>(tensor.quantization.params);
    return q && q->scale && q->zero_point && q->scale->size == 1 && q->zero_point->size == 1 &&
           std::isnormal(q->scale->data[0]) && q->scale->data[0] > 0 && q->zero_point->data[0] >= INT8_MIN &&
           q->zero_point->data[0] <= INT8_MAX;
  }

  // The axes of a reduction, in order. Empty unless they are constant.
  std::vector<size_t> Axes() const {
    const TfLiteTensor& given = input(1);
    if (given.type != kTfLiteInt32 || given.allocation_type != kTfLiteMmapRo) return {};
    const int32_t *begin = given.data.i32, *end = begin + given.bytes / sizeof(int32_t);
    std::vector<size_t> axes;
    for (int axis = 0; axis < rank(0); axis++) {
      if (std::count(begin, end, axis) || std::count(begin, end, axis - rank(0))) axes.push_back(axis);
    }
    return axes;
  }

  static bool DefineFloats(xnn_subgraph_t subgraph, const TfLiteTensor& like, uint32_t& id) {
    const std::vector<size_t> dims = Shape(like);
    return xnn_define_tensor_value(subgraph, xnn_datatype_fp32, dims.size(), dims.data(), nullptr, XNN_INVALID_VALUE_ID,
                                   /*flags=*/0, &id) == xnn_status_success;
  }

  static bool Convert(xnn_subgraph_t subgraph, uint32_t from, uint32_t to) {
    return xnn_define_unary(subgraph, xnn_unary_convert, nullptr, from, to, /*flags=*/0) == xnn_status_success;
  }

  // Replaces `id`, the value of `tensor`, by its floats.
  static bool Dequantize(xnn_subgraph_t subgraph, const TfLiteTensor& tensor, uint32_t& id) {
    const uint32_t integers = id;
    return DefineFloats(subgraph, tensor, id) && Convert(subgraph, integers, id);
  }

  xnn_status DefineForFloats(xnn_subgraph_t subgraph, uint32_t a, uint32_t b, uint32_t out) const {
    switch (op_) {
      case kTfLiteBuiltinBatchMatmul: {
        const uint32_t flags = options<TfLiteBatchMatMulParams>().adj_y ? XNN_FLAG_TRANSPOSE_B : 0;
        return xnn_define_batch_matrix_multiply(subgraph, a, b, out, flags);
      }
      case kTfLiteBuiltinGelu: return xnn_define_unary(subgraph, xnn_unary_gelu, nullptr, a, out, /*flags=*/0);
      case kTfLiteBuiltinRsqrt:
        return xnn_define_unary(subgraph, xnn_unary_reciprocal_square_root, nullptr, a, out, /*flags=*/0);
      case kTfLiteBuiltinRelu:
      case kTfLiteBuiltinRelu6: {
        const xnn_unary_params bounds = {{0.0f, op_ == kTfLiteBuiltinRelu6 ? 6.0f : INFINITY}};
        return xnn_define_unary(subgraph, xnn_unary_clamp, &bounds, a, out, /*flags=*/0);
      }
      case kTfLiteBuiltinSoftmax: return xnn_define_softmax(subgraph, a, out, /*flags=*/0);
      case kTfLiteBuiltinSquaredDifference:
        return xnn_define_binary(subgraph, xnn_binary_squared_difference, nullptr, a, b, out, /*flags=*/0);
      default: {
        const std::vector<size_t> axes = Axes();
        const xnn_reduce_operator reduce = op_ == kTfLiteBuiltinMean ? xnn_reduce_mean : xnn_reduce_sum;
        const uint32_t flags = options<TfLiteReducerParams>().keep_dims ? XNN_FLAG_KEEP_DIMS : 0;
        return xnn_define_static_reduce(subgraph, reduce, axes.size(), axes.data(), a, out, flags);
      }
    }
  }

  const TfLiteTensor* tensors_;
  const TfLiteNode* node_;
  int op_;
  bool int8_;
};

}  // namespace xnnpack
}  // namespace tflite
