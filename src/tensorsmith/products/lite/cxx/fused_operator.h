// A fused layer as an operator of XNNPACK's runtime: its tasks, and how they are divided among threads.
#pragma once

#include "fused_plan.h"
#include "xnnpack/operator.h"

namespace fused {
namespace {

// Runs XNNPACK's kernel for the layer's function over results that are still in the level 1 cache.
void ApplyFunction(const Plan& plan, float* values, size_t count) {
  if (!plan.multiplies_by_function) return plan.function(count * sizeof(float), values, values, nullptr);
  constexpr size_t kChunk = 1024;
  alignas(64) float factors[kChunk];
  for (size_t done = 0; done < count; done += kChunk) {
    const size_t size = std::min(kChunk, count - done);
    plan.function(size * sizeof(float), values + done, factors, nullptr);
    plan.kernels->multiply(values + done, factors, size);
  }
}

// The tasks below get the operator's context, which holds a pointer to the plan.
Plan& PlanIn(void* context) { return **static_cast<Plan**>(context); }

// Copies one row of the input, which `from` counts in pixels.
void CopyRow(const Plan& plan, size_t from, uint8_t* to) {
  const size_t width = plan.unpadded.input_width, channels = plan.unpadded.input_channels;
#if XNN_ENABLE_AVX512F && XNN_ENABLE_AVX512VNNI
  if (plan.precision != Precision::kFloat) {
    return CopyAsUnsigned(static_cast<const int8_t*>(plan.unpadded_input) + from * channels, width, channels, to);
  }
#endif
  std::memcpy(to, static_cast<const float*>(plan.unpadded_input) + from * channels, width * channels * sizeof(float));
}

// The byte that stands for zero in the copy of an image.
int ZeroByte(const Plan& plan, size_t image) {
  if (plan.precision == Precision::kFloat) return 0;
  return 128 + (plan.precision == Precision::kInt8 ? plan.input_zero_point : plan.layer.quantization[image].zero_point);
}

void PadRows(void* context, size_t first, size_t count) {
  const Plan& plan = PlanIn(context);
  const Geometry &from = plan.unpadded, &to = plan.layer;
  const size_t pixel_bytes = to.input_channels * sizeof(float), row_bytes = to.input_width * pixel_bytes;
  const size_t left = from.padding_left * pixel_bytes, right = left + from.input_width * pixel_bytes;
  for (size_t row = first; row < first + count; row++) {
    uint8_t* padded = reinterpret_cast<uint8_t*>(const_cast<float*>(plan.layer.input)) + row * row_bytes;
    const size_t image = row / to.input_height, y = row % to.input_height - from.padding_top;  // y wraps around
    const int zero = ZeroByte(plan, image);
    if (y < from.input_height) {
      std::memset(padded, zero, left);
      CopyRow(plan, (image * from.input_height + y) * from.input_width, padded + left);
      std::memset(padded + right, zero, row_bytes - right);
    } else {
      std::memset(padded, zero, row_bytes);
    }
  }
}

void RunProduct(void* context, size_t channel, size_t first_pixel, size_t channels, size_t pixels) {
  const Plan& plan = PlanIn(context);
  const size_t step = plan.layer.output_channels, end = first_pixel + pixels;
  for (size_t pixel = first_pixel; pixel < end; pixel += kBlockPixels) {
    const size_t count = std::min(kBlockPixels, end - pixel);
    plan.product(plan.layer, {pixel, pixel + count}, {channel, channel + channels});
    if (!plan.function) continue;
    float* output = plan.layer.output + pixel * step + channel;
    if (channels == step) {
      ApplyFunction(plan, output, count * step);
    } else {
      for (size_t i = 0; i < count; i++) ApplyFunction(plan, output + i * step, channels);
    }
  }
}

void RunDepthwise(void* context, size_t first, size_t count) {
  const Plan& plan = PlanIn(context);
  const size_t length = size_t(plan.layer.output_width) * plan.layer.output_channels;
  for (size_t row = first; row < first + count; row++) {
    plan.kernels->depthwise(plan.layer, row);
    if (plan.function) ApplyFunction(plan, plan.layer.output + row * length, length);
  }
}

void DivideRows(compute_parameters& compute, pthreadpool_task_1d_tile_1d_t task, size_t rows, size_t tasks) {
  compute.type = xnn_parallelization_type_1d_tile_1d;
  compute.task_1d_tile_1d = task;
  compute.range[0] = rows;
  compute.tile[0] = divide_round_up(rows, tasks);
}

// All pixels go through one group of panels, which stays in the level 2 cache, before the next group.
void DivideProduct(compute_parameters& compute, const Plan& plan, size_t tasks) {
  constexpr size_t kGroupBytes = 128 * 1024;
  const Layer& layer = plan.layer;
  const size_t blocks = divide_round_up(Pixels(layer), kBlockPixels);
  const size_t panels = divide_round_up(layer.output_channels, layer.panel_channels);
  const size_t fitting = kGroupBytes / (WindowSize(layer) * layer.panel_channels * sizeof(float));
  size_t group = std::max<size_t>(std::min(fitting, panels / divide_round_up(tasks, blocks)), 1);
  if (plan.product == plan.kernels->dot) group = panels;  // its panels must run in order
  compute.type = xnn_parallelization_type_2d_tile_2d;
  compute.task_2d_tile_2d = RunProduct;
  compute.range[0] = layer.output_channels;
  compute.range[1] = Pixels(layer);
  compute.tile[0] = group * layer.panel_channels;
  compute.tile[1] = divide_round_up(blocks, tasks) * kBlockPixels;
}

xnn_status Create(const xnn_node* node, const xnn_value* values, size_t, xnn_operator_data* opdata, xnn_code_cache*,
                  xnn_weights_cache_t) {
  Description description;
  std::memcpy(&description, &node->params, sizeof(description));
  auto* op = static_cast<xnn_operator*>(xnn_allocate_zero_simd_memory(sizeof(xnn_operator)));
  if (!op) return xnn_status_out_of_memory;
  opdata->operator_objects[0] = op;  // the runtime frees it, with its packed weights

  // A profile names the operator by these. Both lists are in the order of Precision.
  constexpr xnn_operator_type kDense[] = {xnn_operator_type_fully_connected_nc_f32,
                                          xnn_operator_type_fully_connected_nc_qd8_f32_qc8w,
                                          xnn_operator_type_fully_connected_nc_qs8_qc8w};
  constexpr xnn_operator_type kConvolutions[] = {xnn_operator_type_convolution_nhwc_f32,
                                                 xnn_operator_type_convolution_nhwc_qd8_f32_qc8w,
                                                 xnn_operator_type_convolution_nhwc_qc8};
  op->type = (node->type == xnn_node_type_fully_connected ? kDense : kConvolutions)[int(description.precision)];
  op->ukernel.type = description.depthwise ? xnn_microkernel_type_dwconv : xnn_microkernel_type_gemm;

  Plan* plan = NewPlan(description, values, node->inputs[0], node->outputs[0]);
  op->packed_weights.pointer = plan;
  new (&op->context) Plan*(plan);
  return plan ? xnn_status_success : xnn_status_out_of_memory;
}

// Lite makes a new runtime whenever a shape changes, so the shapes are those that Create() saw.
xnn_status Reshape(xnn_operator_data* opdata, xnn_value* values, size_t, pthreadpool_t pool) {
  constexpr size_t kTasksPerThread = 8, kSmallestTask = 1 << 15;  // in multiplications
  xnn_operator* op = opdata->operator_objects[0];
  const Plan& plan = PlanIn(&op->context);
  const Layer& layer = plan.layer;
  const size_t threads = pthreadpool_get_threads_count(pool);
  const size_t work = Pixels(layer) * WindowSize(layer) * (plan.product ? layer.output_channels : 1);
  const size_t tasks = threads == 1 ? 1 : std::min(threads * kTasksPerThread, divide_round_up(work, kSmallestTask));

  compute_parameters* compute = op->compute;
  if (CopiesInput(plan)) {
    const size_t rows = size_t(layer.batch) * layer.input_height;
    opdata->workspace_size = rows * layer.input_width * layer.input_channels * sizeof(float);
    opdata->workspace_alignment = XNN_ALLOCATION_ALIGNMENT;
    DivideRows(*compute++, PadRows, rows, std::min(threads, tasks));
  }
  if (plan.product) {
    DivideProduct(*compute, plan, tasks);
  } else {
    DivideRows(*compute, RunDepthwise, size_t(layer.batch) * layer.output_height, tasks);
  }
  op->state = xnn_run_state_needs_setup;
  values[opdata->outputs[0]].size = xnn_tensor_get_size(&values[opdata->outputs[0]]);
  return xnn_status_reallocation_required;
}

xnn_status Setup(const xnn_operator_data* opdata, const xnn_value* values, size_t, pthreadpool_t) {
  xnn_operator* op = opdata->operator_objects[0];
  Plan& plan = PlanIn(&op->context);
  const xnn_value& input = values[opdata->inputs[0]];
  plan.unpadded_input = input.data;
  plan.layer.input = static_cast<const float*>(CopiesInput(plan) ? opdata->workspace : input.data);
  if (plan.precision == Precision::kDynamicRange) plan.layer.quantization = input.quantization.dynamic_params;
  if (plan.layer.residual_channels) plan.layer.residual = static_cast<const float*>(values[opdata->inputs[1]].data);
  plan.layer.output = static_cast<float*>(values[opdata->outputs[0]].data);
  op->state = xnn_run_state_ready;
  return xnn_status_success;
}

}  // namespace
}  // namespace fused
