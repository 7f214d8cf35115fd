// Plans a fused layer: chooses its kernel, and packs its weights for that kernel.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <new>
#include <numeric>
#include <vector>

#include "fused_layer.h"
#include "xnnpack/allocator.h"
#include "xnnpack/config.h"
#include "xnnpack/hardware-config.h"
#include "xnnpack/subgraph.h"

namespace fused {
namespace {

enum class Precision : uint8_t { kFloat, kDynamicRange, kInt8 };
enum class Function : uint8_t { kNone, kSigmoid, kSwish, kHardSwish, kTanh, kGelu };

// What a fused node computes. It is kept in the node's parameters. The node reads its input, then its residual.
struct Description {
  Geometry geometry;
  bool depthwise, has_prelu;
  Precision precision;
  Function function;  // applied last
  uint32_t filter_id, bias_id, slopes_id, residual_channels;
  float slope;  // for all channels, where there is no slopes_id
  float min, max;
};
static_assert(sizeof(Description) <= sizeof(xnn_node::params), "a description must fit a node");

// The operator's state. The packed weights follow it in the same allocation.
struct Plan {
  Layer layer;
  Geometry unpadded;  // the layer's own geometry is that of the padded copy, if there is one
  const void* unpadded_input;
  int32_t input_zero_point;  // of a layer that is 8-bit throughout
  Precision precision;
  const Kernels* kernels;
  ProductKernel product;
  xnn_vunary_ukernel_fn function;
  bool multiplies_by_function;
};

// The kernels with the widest vectors that this processor has, unless `lanes` would not fill them.
const Kernels& KernelsFor(size_t lanes) {
#if XNN_ENABLE_AVX512F
  if (xnn_init_hardware_config()->use_x86_avx512f && lanes >= kAvx512Kernels.width) return kAvx512Kernels;
#endif
  return kAvx2Kernels;
}

// Null where this processor has no 8-bit kernels; XNNPACK's own then serve.
ProductKernel IntegerProduct(Precision precision) {
#if XNN_ENABLE_AVX512F && XNN_ENABLE_AVX512VNNI
  if (xnn_init_hardware_config()->use_x86_avx512vnni)
    return precision == Precision::kInt8 ? Int8Product : DynamicRangeProduct;
#endif
  return nullptr;
}

size_t Pixels(const Geometry& g) { return size_t(g.batch) * g.output_height * g.output_width; }
size_t WindowSize(const Geometry& g) { return size_t(g.kernel_height) * g.kernel_width * g.input_channels; }

// How far the windows of `outputs` pixels reach along one axis.
uint32_t Reach(uint32_t outputs, uint32_t stride, uint32_t taps, uint32_t dilation) {
  return (outputs - 1) * stride + (taps - 1) * dilation + 1;
}

bool CopiesInput(const Plan& plan) {
  return plan.precision != Precision::kFloat || std::memcmp(&plan.unpadded, &plan.layer, sizeof(Geometry)) != 0;
}

// Products read a padded copy of their input, so that no window needs a test for the edge.
void PlanPadding(Layer& layer) {
  const uint32_t height = Reach(layer.output_height, layer.stride_height, layer.kernel_height, layer.dilation_height);
  const uint32_t width = Reach(layer.output_width, layer.stride_width, layer.kernel_width, layer.dilation_width);
  if (layer.padding_top || layer.padding_left || height > layer.input_height || width > layer.input_width) {
    layer.input_height = std::max(height, layer.padding_top + layer.input_height);
    layer.input_width = std::max(width, layer.padding_left + layer.input_width);
    layer.padding_top = layer.padding_left = 0;
  }
}

// Chooses the kernel that needs fewer instructions for a pixel. Returns how many floats its weights take.
size_t PlanProduct(Plan& plan) {
  constexpr size_t kDotFinishCost = 8, kLargestPanelBytes = 384 * 1024;
  Layer& layer = plan.layer;
  PlanPadding(layer);
  const bool floats = plan.precision == Precision::kFloat;
  if (!floats) layer.input_channels = divide_round_up(layer.input_channels, 4);
  const size_t channels = layer.output_channels, window = WindowSize(layer);
  layer.runs = layer.dilation_width == 1 ? 1 : layer.kernel_width;
  layer.run_length = window / layer.kernel_height / layer.runs;

  const Kernels& dot = KernelsFor(layer.run_length);
  const size_t dot_vectors = layer.kernel_height * layer.runs * divide_round_up(layer.run_length, dot.width);
  const size_t dot_panel = channels == 1 ? 1 : 4;
  if (floats && channels <= 8 && round_up(channels, dot_panel) * (dot_vectors + kDotFinishCost) < window) {
    plan.kernels = &dot;
    plan.product = dot.dot;
    layer.panel_channels = dot_panel;
    return round_up(channels, dot_panel) * dot_vectors * dot.width;
  }
  const Kernels& kernels = KernelsFor(floats ? round_up(channels, kAvx2Kernels.width) : SIZE_MAX);
  const size_t vectors = divide_round_up(channels, kernels.width);
  const size_t fitting = kLargestPanelBytes / (window * kernels.width * sizeof(float));
  const size_t most = std::min(std::max<size_t>(fitting, 2), kernels.most_vectors);
  plan.kernels = &kernels;
  plan.product = floats ? kernels.broadcast : IntegerProduct(plan.precision);
  layer.panel_channels = divide_round_up(vectors, divide_round_up(vectors, most)) * kernels.width;
  return vectors * kernels.width * window;
}

// `filter` is [channel][window], and `packed` starts as zeros.
void PackForBroadcast(const Layer& layer, size_t width, const float* filter, float* packed) {
  const size_t window = WindowSize(layer);
  for (size_t first = 0; first < layer.output_channels; first += layer.panel_channels) {
    const size_t count = std::min(layer.panel_channels, layer.output_channels - first);
    for (size_t k = 0; k < window; k++, packed += round_up_po2(count, width)) {
      for (size_t c = 0; c < count; c++) packed[c] = filter[(first + c) * window + k];
    }
  }
}

void PackForDot(const Layer& layer, size_t width, const float* filter, float* packed) {
  const size_t panel = layer.panel_channels, runs = layer.kernel_height * layer.runs;
  const size_t run_vectors = divide_round_up(layer.run_length, width);
  for (size_t c = 0; c < layer.output_channels; c++) {
    for (size_t run = 0; run < runs; run++) {
      for (size_t k = 0; k < layer.run_length; k++) {
        const size_t vector = (c / panel * runs + run) * run_vectors + k / width;
        packed[(vector * panel + c % panel) * width + k % width] = *filter++;
      }
    }
  }
}

// `filter` is [window][channel]. The last vector overlaps the one before.
void PackForDepthwise(const Layer& layer, size_t width, const float* filter, float* packed) {
  const size_t channels = layer.output_channels;
  for (size_t next = 0; next < channels; next += width) {
    for (size_t tap = 0; tap < layer.kernel_height * layer.kernel_width; tap++) {
      packed = std::copy_n(filter + tap * channels + std::min(next, channels - width), width, packed);
    }
  }
}

xnn_vunary_ukernel_fn KernelOf(Function function) {
  switch (function) {
    case Function::kSigmoid:
    case Function::kSwish: return xnn_init_f32_sigmoid_config()->ukernel;
    case Function::kHardSwish: return xnn_init_f32_hswish_config()->ukernel;
    case Function::kTanh: return xnn_init_f32_tanh_config()->ukernel;
    case Function::kGelu: return xnn_init_f32_gelu_config()->ukernel;
    default: return nullptr;
  }
}

// The filter's bytes in groups of four, which PackForBroadcast() can move as floats.
std::vector<float> InGroupsOfFour(const Plan& plan, const int8_t* filter) {
  const Layer& layer = plan.layer;
  const size_t channels = plan.unpadded.input_channels;
  std::vector<float> groups(layer.output_channels * WindowSize(layer));
  for (size_t i = 0; i < groups.size(); i += layer.input_channels, filter += channels) {
    std::memcpy(&groups[i], filter, channels);
  }
  return groups;
}

// Sets what turns the sums of an 8-bit layer into its results. The arithmetic is XNNPACK's.
void PlanScales(Plan& plan, const xnn_value& input, const xnn_value& filter, const int32_t* bias,
                const xnn_value& output, float* scales, int32_t* offsets) {
  Layer& layer = plan.layer;
  const size_t window = WindowSize(plan.unpadded);
  const int8_t* weights = static_cast<const int8_t*>(filter.data);
  for (size_t c = 0; c < layer.output_channels; c++, weights += window) {
    const uint32_t sum = std::accumulate(weights, weights + window, uint32_t{0});  // unsigned, so that it may wrap
    const auto& weight = filter.quantization;
    scales[c] = filter.datatype == xnn_datatype_qcint8 ? weight.channelwise_scale[c] : weight.scale;
    offsets[c] = -sum;
    if (plan.precision == Precision::kInt8) {
      scales[c] = input.quantization.scale * scales[c] / output.quantization.scale;
      offsets[c] = (bias ? bias[c] : 0) - sum * (input.quantization.zero_point + 128);
    }
  }
  layer.scales = scales;
  layer.offsets = offsets;
  if (plan.precision != Precision::kInt8) return;
  const int32_t zero = layer.output_zero_point = output.quantization.zero_point;
  const auto step = [&](float bound) {
    return std::nearbyint(std::min(std::max(bound / output.quantization.scale + zero, -128.0f), 127.0f)) - zero;
  };
  layer.min = step(layer.min);
  layer.max = step(layer.max);
  plan.input_zero_point = input.quantization.zero_point;
}

// Returns a plan to free with xnn_release_simd_memory(), or null if there is no memory.
Plan* NewPlan(const Description& description, const xnn_value* values, uint32_t input_id, uint32_t output_id) {
  Plan plan = {};
  Layer& layer = plan.layer;
  static_cast<Geometry&>(layer) = plan.unpadded = description.geometry;
  layer.residual_channels = description.residual_channels;
  layer.min = description.min;
  layer.max = description.max;
  plan.precision = description.precision;
  plan.function = KernelOf(description.function);
  plan.multiplies_by_function = description.function == Function::kSwish;
  plan.kernels = &KernelsFor(layer.output_channels);
  const size_t depthwise_weights =
      layer.kernel_height * layer.kernel_width * round_up(layer.output_channels, plan.kernels->width);
  const size_t weight_count = description.depthwise ? depthwise_weights : PlanProduct(plan);
  const size_t zero_count = description.depthwise ? size_t(layer.input_width) * layer.input_channels : 0;

  constexpr size_t kLine = 16;  // floats in a cache line, and in the widest vector
  const size_t channels = layer.output_channels, per_channel = round_up(channels, kLine) + kLine;
  const size_t plan_floats = round_up(sizeof(Plan) / sizeof(float), kLine);
  void* memory =
      xnn_allocate_zero_simd_memory((plan_floats + 4 * per_channel + weight_count + zero_count) * sizeof(float));
  if (!memory) return nullptr;
  float* bias = static_cast<float*>(memory) + plan_floats;
  float *slopes = bias + per_channel, *scales = slopes + per_channel, *offsets = scales + per_channel;
  float* weights = offsets + per_channel;
  layer.bias = bias;
  layer.slopes = description.has_prelu ? slopes : nullptr;
  layer.weights = weights;
  layer.zeros = weights + weight_count;

  const auto data = [values](uint32_t id) { return id == XNN_INVALID_VALUE_ID ? nullptr : values[id].data; };
  const void *given_bias = data(description.bias_id), *filter = data(description.filter_id);
  if (given_bias) std::memcpy(bias, given_bias, channels * sizeof(float));
  std::fill_n(slopes, channels, description.slope);
  if (const void* given = data(description.slopes_id)) std::memcpy(slopes, given, channels * sizeof(float));
  if (plan.precision != Precision::kFloat) {
    PackForBroadcast(layer, plan.kernels->width, InGroupsOfFour(plan, static_cast<const int8_t*>(filter)).data(),
                     weights);
    PlanScales(plan, values[input_id], values[description.filter_id], static_cast<const int32_t*>(given_bias),
               values[output_id], scales, reinterpret_cast<int32_t*>(offsets));
  } else if (description.depthwise) {
    PackForDepthwise(layer, plan.kernels->width, static_cast<const float*>(filter), weights);
  } else {
    const auto pack = plan.product == plan.kernels->dot ? PackForDot : PackForBroadcast;
    pack(layer, plan.kernels->width, static_cast<const float*>(filter), weights);
  }
  return new (memory) Plan(plan);
}

}  // namespace
}  // namespace fused
