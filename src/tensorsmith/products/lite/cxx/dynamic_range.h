// Lets TensorFlow Lite 2.14's XNNPACK delegate take dynamic-range layers: float in, int8 weights, float out.
//
// While a scope lives, the layer's weights look like floats, so the delegate's own checks and its own
// definition of the node serve unchanged. Define() points that definition at other XNNPACK values:
//  - CONV_2D, TRANSPOSE_CONV and FULLY_CONNECTED keep their int8 weights, and their input is quantised on each run;
//  - DEPTHWISE_CONV_2D has few weights and no such kernel, so they are turned into floats once.
#pragma once

#include <cmath>
#include <cstdint>
#include <list>
#include <utility>
#include <vector>

#include "tensorflow/lite/builtin_ops.h"
#include "tensorflow/lite/core/c/common.h"
#include "xnnpack.h"

namespace tflite {
namespace xnnpack {

class DynamicRangeScope {
 public:
  // Scales and weights, which must live until XNNPACK has packed them into the runtime.
  using Storage = std::list<std::vector<float>>;

  DynamicRangeScope(TfLiteContext* context, const TfLiteRegistration* registration, const TfLiteNode* node)
      : tensors_(context->tensors), node_(node), op_(registration->builtin_code) {
    active_ = HasDynamicRangeTypes() && HasSymmetricScales() && RowDimensions() > 0;
    if (active_) input(kFilter).type = kTfLiteFloat32;
  }

  DynamicRangeScope(const DynamicRangeScope&) = delete;
  DynamicRangeScope& operator=(const DynamicRangeScope&) = delete;

  ~DynamicRangeScope() {
    if (active_) input(kFilter).type = kTfLiteInt8;
    for (const auto& [id, original] : replaced_) *id = original;
  }

  // `ids` maps each tensor to its XNNPACK value. Changes to it are undone when the scope ends.
  bool Define(xnn_subgraph_t subgraph, std::vector<uint32_t>& ids, Storage& storage) {
    if (!active_) return true;
    if (depthwise()) return DefineFloatFilter(subgraph, Replace(ids, kFilter), storage);
    return DefineChannelwiseFilter(subgraph, Replace(ids, kFilter), storage) &&
           DefineQuantizedInput(subgraph, Replace(ids, kInput));
  }

 private:
  enum Operand { kInput, kFilter, kBias };

  // The inputs of TRANSPOSE_CONV are the output's shape, the filter, the input and the bias.
  int position(Operand operand) const {
    return !transposed() || operand == kFilter ? operand : operand == kInput ? 2 : 3;
  }
  int number(Operand operand) const { return node_->inputs->data[position(operand)]; }
  TfLiteTensor& input(Operand operand) const { return tensors_[number(operand)]; }
  bool has(Operand operand) const { return node_->inputs->size > position(operand) && number(operand) >= 0; }
  bool transposed() const { return op_ == kTfLiteBuiltinTransposeConv; }
  bool depthwise() const { return op_ == kTfLiteBuiltinDepthwiseConv2d; }
  bool dense() const { return op_ == kTfLiteBuiltinFullyConnected; }
  int channel_axis() const { return depthwise() ? 3 : 0; }
  int channels() const { return input(kFilter).dims->data[channel_axis()]; }

  const TfLiteAffineQuantization* quantization() const {
    return static_cast<const TfLiteAffineQuantization*>(input(kFilter).quantization.params);
  }

  float scale(int channel) const { return quantization()->scale->data[quantization()->scale->size == 1 ? 0 : channel]; }

  std::vector<size_t> shape(Operand operand) const {
    const TfLiteIntArray* dims = input(operand).dims;
    return std::vector<size_t>(dims->data, dims->data + dims->size);
  }

  uint32_t* Replace(std::vector<uint32_t>& ids, Operand operand) {
    uint32_t* id = &ids[number(operand)];
    replaced_.emplace_back(id, *id);
    return id;
  }

  bool HasDynamicRangeTypes() const {
    const bool weighted = op_ == kTfLiteBuiltinConv2d || depthwise() || transposed() || dense();
    if (!weighted || !has(kInput) || !has(kFilter)) return false;
    const TfLiteTensor& filter = input(kFilter);
    return input(kInput).type == kTfLiteFloat32 && input(kInput).allocation_type != kTfLiteMmapRo &&
           filter.type == kTfLiteInt8 && filter.allocation_type == kTfLiteMmapRo && filter.sparsity == nullptr &&
           filter.dims->size == (dense() ? 2 : 4) && (!has(kBias) || input(kBias).type == kTfLiteFloat32);
  }

  bool HasSymmetricScales() const {
    if (input(kFilter).quantization.type != kTfLiteAffineQuantization) return false;
    const TfLiteAffineQuantization* q = quantization();
    if (!q || !q->scale || !q->zero_point || q->zero_point->size != q->scale->size) return false;
    if (q->scale->size != 1 && (q->scale->size != channels() || q->quantized_dimension != channel_axis())) {
      return false;
    }
    for (int i = 0; i < q->scale->size; i++) {
      if (q->zero_point->data[i] != 0 || !std::isnormal(q->scale->data[i]) || q->scale->data[i] < 0) return false;
    }
    return true;
  }

  // How many trailing dimensions of the input share one scale: an image, or a row of the product. 0 if none fit.
  size_t RowDimensions() const {
    const TfLiteIntArray* dims = input(kInput).dims;
    if (dims->size > XNN_MAX_TENSOR_DIMS) return 0;
    if (!dense()) return dims->size == 4 ? 3 : 0;
    int64_t elements = 1;
    for (int count = 1; count <= dims->size; count++) {
      elements *= dims->data[dims->size - count];
      if (elements == input(kFilter).dims->data[1]) return count;
    }
    return 0;
  }

  bool DefineFloatFilter(xnn_subgraph_t subgraph, uint32_t* id, Storage& storage) const {
    const TfLiteTensor& filter = input(kFilter);
    std::vector<float>& weights = storage.emplace_back(filter.bytes + XNN_EXTRA_BYTES / sizeof(float));
    for (size_t i = 0; i < filter.bytes; i++) weights[i] = filter.data.int8[i] * scale(i % channels());
    const std::vector<size_t> dims = shape(kFilter);
    return xnn_define_tensor_value(subgraph, xnn_datatype_fp32, dims.size(), dims.data(), weights.data(),
                                   XNN_INVALID_VALUE_ID, /*flags=*/0, id) == xnn_status_success;
  }

  bool DefineChannelwiseFilter(xnn_subgraph_t subgraph, uint32_t* id, Storage& storage) const {
    std::vector<float>& scales = storage.emplace_back(channels());
    for (int channel = 0; channel < channels(); channel++) scales[channel] = scale(channel);
    const std::vector<size_t> dims = shape(kFilter);
    return xnn_define_channelwise_quantized_tensor_value(subgraph, xnn_datatype_qcint8, scales.data(), dims.size(),
                                                         channel_axis(), dims.data(), input(kFilter).data.data,
                                                         XNN_INVALID_VALUE_ID, /*flags=*/0, id) == xnn_status_success;
  }

  bool DefineQuantizedInput(xnn_subgraph_t subgraph, uint32_t* id) const {
    const uint32_t float_id = *id;
    const std::vector<size_t> dims = shape(kInput);
    return xnn_define_dynamically_quantized_tensor_value(subgraph, xnn_datatype_qdint8, dims.size(), RowDimensions(),
                                                         dims.data(), XNN_INVALID_VALUE_ID,
                                                         /*flags=*/0, id) == xnn_status_success &&
           xnn_define_unary(subgraph, xnn_unary_convert, nullptr, float_id, *id, /*flags=*/0) == xnn_status_success;
  }

  TfLiteTensor* tensors_;
  const TfLiteNode* node_;
  int op_;
  bool active_;
  std::vector<std::pair<uint32_t*, uint32_t>> replaced_;
};

}  // namespace xnnpack
}  // namespace tflite
