// Convolution2DTransposeBias, the custom operator in MediaPipe's segmentation models.
//
// The XNNPACK delegate runs it, but Lite 2.14 first prepares every node, and gives up at one that has no kernel.
// This kernel gives the output its shape. It runs only without the delegate, and is plain rather than fast.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "tensorflow/lite/core/c/builtin_op_data.h"
#include "tensorflow/lite/core/c/common.h"
#include "tensorflow/lite/kernels/internal/reference/transpose_conv.h"
#include "tensorflow/lite/kernels/internal/tensor_ctypes.h"
#include "tensorflow/lite/kernels/kernel_util.h"

namespace tflite {
namespace transpose_conv_bias {

enum Operand { kInput, kFilter, kBias };

// The options are the first fields of this structure, as raw bytes.
inline TfLiteTransposeConvParams Options(const TfLiteNode* node) {
  TfLiteTransposeConvParams options = {};
  const size_t size = std::min<size_t>(node->custom_initial_data_size, offsetof(TfLiteTransposeConvParams, activation));
  if (size) std::memcpy(&options, node->custom_initial_data, size);
  return options;
}

inline int Unpadded(int input, int filter, int stride) { return (input - 1) * stride + filter; }

inline TfLiteStatus Prepare(TfLiteContext* context, TfLiteNode* node) {
  TF_LITE_ENSURE(context, NumInputs(node) == 3 && NumOutputs(node) == 1);
  const TfLiteTensor *input = GetInput(context, node, kInput), *filter = GetInput(context, node, kFilter);
  const TfLiteTensor* bias = GetInput(context, node, kBias);
  TfLiteTensor* output = GetOutput(context, node, 0);
  for (const TfLiteTensor* tensor : {input, filter, bias, static_cast<const TfLiteTensor*>(output)}) {
    TF_LITE_ENSURE(context, tensor && tensor->type == kTfLiteFloat32);
  }
  TF_LITE_ENSURE(context, NumDimensions(input) == 4 && NumDimensions(filter) == 4);
  TF_LITE_ENSURE_EQ(context, SizeOfDimension(input, 3), SizeOfDimension(filter, 3));
  TF_LITE_ENSURE_EQ(context, NumElements(bias), SizeOfDimension(filter, 0));
  const TfLiteTransposeConvParams options = Options(node);
  TF_LITE_ENSURE(context, options.stride_height > 0 && options.stride_width > 0);

  TfLiteIntArray* shape = TfLiteIntArrayCopy(input->dims);
  for (const int axis : {1, 2}) {
    const int size = SizeOfDimension(input, axis), stride = axis == 1 ? options.stride_height : options.stride_width;
    const bool same = options.padding == kTfLitePaddingSame;
    shape->data[axis] = same ? size * stride : Unpadded(size, SizeOfDimension(filter, axis), stride);
  }
  shape->data[3] = SizeOfDimension(filter, 0);
  return context->ResizeTensor(context, output, shape);
}

inline TfLiteStatus Eval(TfLiteContext* context, TfLiteNode* node) {
  const TfLiteTensor *input = GetInput(context, node, kInput), *filter = GetInput(context, node, kFilter);
  const TfLiteTensor* bias = GetInput(context, node, kBias);
  TfLiteTensor* output = GetOutput(context, node, 0);
  const TfLiteTransposeConvParams options = Options(node);
  const auto padding = [&](int axis, int stride) {
    const int unpadded = Unpadded(SizeOfDimension(input, axis), SizeOfDimension(filter, axis), stride);
    return std::max(unpadded - SizeOfDimension(output, axis), 0) / 2;
  };
  ConvParams params = {};
  params.stride_height = options.stride_height;
  params.stride_width = options.stride_width;
  params.padding_values.height = padding(1, options.stride_height);
  params.padding_values.width = padding(2, options.stride_width);
  CalculateActivationRange(kTfLiteActNone, &params.float_activation_min, &params.float_activation_max);
  reference_ops::TransposeConv(params, GetTensorShape(input), input->data.f, GetTensorShape(filter), filter->data.f,
                               GetTensorShape(bias), bias->data.f, GetTensorShape(output), output->data.f,
                               RuntimeShape(), /*im2col_data=*/nullptr);
  return kTfLiteOk;
}

}  // namespace transpose_conv_bias

inline TfLiteRegistration* Register_TRANSPOSE_CONV_BIAS() {
  static TfLiteRegistration registration = {nullptr, nullptr, transpose_conv_bias::Prepare, transpose_conv_bias::Eval};
  return &registration;
}

}  // namespace tflite
