// Lets Lite 2.14's own kernels run the dynamic-range layers of later converters, whose int8 weights have a scale for
// each output channel. XNNPACK usually takes these layers; the kernels must still prepare them, and run without it.
#pragma once

#include <cstdint>
#include <vector>

#include "tensorflow/lite/core/c/common.h"

namespace tflite {

// The scale of each slice of `weights` along their first axis. Empty unless they are symmetric int8 weights.
inline std::vector<float> ChannelScales(const TfLiteTensor& weights) {
  if (weights.type != kTfLiteInt8 || weights.quantization.type != kTfLiteAffineQuantization) return {};
  const auto* q = static_cast<const TfLiteAffineQuantization*>(weights.quantization.params);
  if (!q || !q->scale || !q->zero_point || weights.dims->size == 0) return {};
  for (int i = 0; i < q->zero_point->size; i++) {
    if (q->zero_point->data[i] != 0) return {};
  }
  const int channels = weights.dims->data[0];
  if (q->scale->size == 1) return std::vector<float>(channels, q->scale->data[0]);
  if (q->scale->size != channels || q->quantized_dimension != 0) return {};
  return std::vector<float>(q->scale->data, q->scale->data + channels);
}

inline bool HasSeveralScales(const TfLiteTensor& weights) {
  if (weights.quantization.type != kTfLiteAffineQuantization) return false;
  const auto* q = static_cast<const TfLiteAffineQuantization*>(weights.quantization.params);
  return q && q->scale && q->scale->size > 1;
}

// A copy of `weights` that has the one scale 1, and shares their data.
inline TfLiteTensor Unscaled(const TfLiteTensor& weights) {
  TfLiteTensor unscaled = weights;
  unscaled.quantization = {kTfLiteNoQuantization, nullptr};
  unscaled.params = {1.0f, 0};
  return unscaled;
}

// Turns products with Unscaled() weights into the layer's sums. `bias` may be null.
inline void ScaleAndAddBias(const std::vector<float>& scales, const TfLiteTensor* bias, TfLiteTensor& output) {
  float* const end = output.data.f + output.bytes / sizeof(float);
  for (float* row = output.data.f; row != end; row += scales.size()) {
    for (size_t c = 0; c < scales.size(); c++) row[c] = row[c] * scales[c] + (bias ? bias->data.f[c] : 0.0f);
  }
}

// Stands in for constant int8 weights in a kernel that has no dynamic-range form.
class FloatWeights {
 public:
  // Returns `weights` themselves unless the layer is a dynamic-range one.
  const TfLiteTensor* For(const TfLiteTensor* input, const TfLiteTensor* weights) {
    if (input->type != kTfLiteFloat32 || weights->allocation_type != kTfLiteMmapRo || weights->sparsity) return weights;
    if (values_.empty()) {
      const std::vector<float> scales = ChannelScales(*weights);
      if (scales.empty()) return weights;
      const size_t slice = weights->bytes / scales.size();
      values_.resize(weights->bytes);
      for (size_t i = 0; i < values_.size(); i++) values_[i] = weights->data.int8[i] * scales[i / slice];
    }
    tensor_ = Unscaled(*weights);
    tensor_.type = kTfLiteFloat32;
    tensor_.data.f = values_.data();
    tensor_.bytes = values_.size() * sizeof(float);
    return &tensor_;
  }

 private:
  std::vector<float> values_;
  TfLiteTensor tensor_ = {};
};

}  // namespace tflite
