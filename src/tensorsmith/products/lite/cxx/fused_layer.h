// What the fused layers share: the description of a layer, and the kernels for one vector width.
//
// A fused layer computes, for each output pixel and in this order: the convolution with its bias, the sum with a
// residual, PRELU, and a clamp. All tensors are in NHWC order.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "xnnpack.h"

namespace fused {

struct Geometry {
  uint32_t batch, input_height, input_width, input_channels;
  uint32_t output_height, output_width, output_channels;
  uint32_t kernel_height, kernel_width, stride_height, stride_width, dilation_height, dilation_width;
  uint32_t padding_top, padding_left;
};

struct Layer : Geometry {
  const float* input;
  float* output;
  const float* weights;
  const float* bias;         // filled up to a whole number of vectors
  const float* slopes;       // the same, or null without PRELU
  const float* residual;     // or null
  size_t residual_channels;  // it counts as zero in the output's other channels
  float min, max;
  const float* zeros;  // for depthwise layers: the row above and below the image

  // For products, whose input is already padded. A window is `kernel_height` rows of `runs` contiguous runs each.
  size_t runs, run_length;
  size_t panel_channels;  // how many output channels have their weights interleaved

  // For 8-bit products. Four bytes of input or of weights count as one float above; the input is made unsigned.
  const float* scales;                          // of each channel's sum
  const int32_t* offsets;                       // added to it: see DynamicRange and Int8 in fused_vnni.cc
  const xnn_quantization_params* quantization;  // of each image of the input
  int32_t output_zero_point;                    // of 8-bit output, which has only a clamp, relative to this
};

// The most pixels in one call of a product kernel: a multiple of every tile's height.
constexpr size_t kBlockPixels = 48;

struct Range {
  size_t begin, end;
};

using ProductKernel = void (*)(const Layer& layer, Range pixels, Range channels);
using DepthwiseKernel = void (*)(const Layer& layer, size_t row);

struct Kernels {
  size_t width;         // floats in a vector
  size_t most_vectors;  // in a panel of `broadcast`
  // Has output channels in a vector's lanes. A panel's weights are [window][channel].
  ProductKernel broadcast;
  // Has the window in a vector's lanes, for few output channels. A panel has 1 or 4: [vector][channel][lane].
  ProductKernel dot;
  // Windows of 3x3 or 5x5, strides 1 or 2, no dilation, at least `width` channels. Weights are [vector][window][lane].
  DepthwiseKernel depthwise;
  void (*multiply)(float* values, const float* factors, size_t count);
};

extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;

// For AVX-512 with VNNI. The products have the panels of kAvx512Kernels.broadcast.
void DynamicRangeProduct(const Layer& layer, Range pixels, Range channels);
void Int8Product(const Layer& layer, Range pixels, Range channels);
// Adds 128 to each byte, and fills each pixel up to a multiple of four channels.
void CopyAsUnsigned(const int8_t* from, size_t pixels, size_t channels, uint8_t* to);

}  // namespace fused
