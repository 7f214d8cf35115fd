// Finds the convolutions and dense layers of an XNNPACK subgraph, and replaces each, together with the
// operators that follow it, by one fused layer. Its result is then written once, not once for each operator.
#include <cmath>

#include "fused_operator.h"

namespace fused {
namespace {

constexpr uint32_t kNoValue = XNN_INVALID_VALUE_ID;

size_t Elements(const xnn_value& value) { return xnn_shape_multiply_all_dims(&value.shape); }
size_t Channels(const xnn_value& value) { return value.shape.num_dims ? value.shape.dim[value.shape.num_dims - 1] : 1; }

// Sparse models have their images in NCHW order, which fused layers do not read. A variable could be assigned between
// a layer's own place and the later one that it takes.
bool Is(const xnn_value& value, xnn_datatype type) {
  return value.datatype == type && value.layout == xnn_layout_type_nhwc && !xnn_value_is_persistent(&value) &&
         Elements(value) > 0 && Elements(value) <= INT32_MAX;
}

bool IsFloat(const xnn_value& value) { return Is(value, xnn_datatype_fp32); }

bool IsConstant(const xnn_value& value, xnn_datatype type = xnn_datatype_fp32) {
  return Is(value, type) && xnn_value_is_static(&value) && value.data;
}

// Returns false if no kernel has these types. `bias` may be null.
bool FindPrecision(const xnn_value& input, const xnn_value& filter, const xnn_value* bias, const xnn_value& output,
                   Precision& precision) {
  const bool float_results = IsFloat(output) && (!bias || IsConstant(*bias));
  precision = IsFloat(input) ? Precision::kFloat : IsFloat(output) ? Precision::kDynamicRange : Precision::kInt8;
  if (precision == Precision::kFloat) return IsConstant(filter) && float_results;
  const bool symmetric = IsConstant(filter, xnn_datatype_qcint8) || IsConstant(filter, xnn_datatype_qint8);
  if (!symmetric || filter.quantization.zero_point != 0 || !IntegerProduct(precision)) return false;
  if (precision == Precision::kDynamicRange) return Is(input, xnn_datatype_qdint8) && float_results;
  return Is(input, xnn_datatype_qint8) && Is(output, xnn_datatype_qint8) &&
         (!bias || IsConstant(*bias, xnn_datatype_qcint32) || IsConstant(*bias, xnn_datatype_qint32));
}

bool SameShape(const xnn_value& a, const xnn_value& b) {
  return std::equal(a.shape.dim, a.shape.dim + a.shape.num_dims, b.shape.dim, b.shape.dim + b.shape.num_dims);
}

bool IsUnary(const xnn_node& node, xnn_unary_operator kind) {
  return node.type == xnn_node_type_unary_elementwise && node.unary_operator == kind;
}

bool IsBinary(const xnn_node& node, xnn_binary_operator kind) {
  return node.type == xnn_node_type_binary_elementwise && node.binary_operator == kind;
}

// `params` are those of a convolution or of a depthwise one.
template <typename Params>
Geometry GeometryOf(const Params& params, uint32_t flags, const size_t* input, const size_t* output) {
  Geometry g = {uint32_t(input[0]),    uint32_t(input[1]),        uint32_t(input[2]),       uint32_t(input[3]),
                uint32_t(output[1]),   uint32_t(output[2]),       uint32_t(output[3]),      params.kernel_height,
                params.kernel_width,   params.subsampling_height, params.subsampling_width, params.dilation_height,
                params.dilation_width, params.input_padding_top,  params.input_padding_left};
  if (flags & XNN_FLAG_TENSORFLOW_SAME_PADDING) {
    g.padding_top =
        doz(Reach(g.output_height, g.stride_height, g.kernel_height, g.dilation_height), g.input_height) / 2;
    g.padding_left = doz(Reach(g.output_width, g.stride_width, g.kernel_width, g.dilation_width), g.input_width) / 2;
  }
  return g;
}

// One fused layer while it grows. It always stands in the place of the last node that it has absorbed, where
// everything that it reads has been computed.
class Fusion {
 public:
  Fusion(xnn_subgraph_t subgraph, xnn_node* node)
      : nodes_(subgraph->nodes),
        values_(subgraph->values),
        last_(node),
        type_(node->type),
        input_id_(node->inputs[0]) {}

  void Run() {
    if (!DescribeLayer() || !HasScalePerImage()) return;
    if (layer_.precision == Precision::kInt8) return Replace();  // what follows it has other scales
    if (!IsClamped()) AbsorbResidual();
    if (!IsClamped()) AbsorbPrelu();
    while (AbsorbClamp()) continue;
    AbsorbFunction();
    Replace();
  }

 private:
  xnn_value& result() const { return values_[last_->outputs[0]]; }
  bool IsClamped() const { return layer_.min != -INFINITY || layer_.max != INFINITY; }

  bool DescribeLayer() {
    const xnn_node& node = *last_;
    const bool dense = type_ == xnn_node_type_fully_connected;
    layer_.depthwise = type_ == xnn_node_type_depthwise_convolution_2d;
    if (!(dense || layer_.depthwise || type_ == xnn_node_type_convolution_2d) || node.create == Create) return false;
    layer_.filter_id = node.inputs[1];
    layer_.bias_id = node.num_inputs > 2 ? node.inputs[2] : kNoValue;
    layer_.slopes_id = kNoValue;
    layer_.min = node.activation.output_min;
    layer_.max = node.activation.output_max;
    const xnn_value &input = values_[input_id_], &filter = values_[layer_.filter_id], &output = result();
    const xnn_value* bias = layer_.bias_id == kNoValue ? nullptr : &values_[layer_.bias_id];
    if (!FindPrecision(input, filter, bias, output, layer_.precision)) return false;

    Geometry& g = layer_.geometry;
    if (dense) {
      const uint32_t inputs = Channels(filter), outputs = Channels(output), rows = Elements(input) / inputs;
      g = {rows, 1, 1, inputs, 1, 1, outputs, 1, 1, 1, 1, 1, 1, 0, 0};  // each row is an image of one pixel
      return !(node.flags & XNN_FLAG_TRANSPOSE_WEIGHTS) && Elements(filter) == size_t(inputs) * outputs &&
             Elements(output) == size_t(rows) * outputs;
    }
    if (input.shape.num_dims != 4 || output.shape.num_dims != 4) return false;
    if (!layer_.depthwise) {
      g = GeometryOf(node.params.convolution_2d, node.flags, input.shape.dim, output.shape.dim);
      return node.params.convolution_2d.groups == 1;
    }
    g = GeometryOf(node.params.depthwise_convolution_2d, node.flags, input.shape.dim, output.shape.dim);
    return layer_.precision == Precision::kFloat && g.input_channels == g.output_channels &&
           g.output_channels >= kAvx2Kernels.width && (g.kernel_width == 3 || g.kernel_width == 5) &&
           g.kernel_height == g.kernel_width && g.stride_width <= 2 && g.dilation_height == 1 && g.dilation_width == 1;
  }

  bool HasScalePerImage() const {
    const xnn_value& input = values_[input_id_];
    return layer_.precision != Precision::kDynamicRange ||
           xnn_shape_multiply_batch_dims(&input.shape, input.quantization.num_nonbatch_dims) == layer_.geometry.batch;
  }

  // The first of exactly `readers` nodes that read `value`, if it gives floats of the same shape; else an empty node.
  xnn_node& Reader(const xnn_value& value, uint32_t readers = 1) {
    if (!xnn_value_is_internal(&value) || value.num_consumers != readers) return no_node_;
    xnn_node& node = nodes_[value.first_consumer];
    const bool fits =
        node.num_outputs == 1 && IsFloat(values_[node.outputs[0]]) && SameShape(values_[node.outputs[0]], value);
    return fits ? node : no_node_;
  }

  uint32_t OtherOperand(const xnn_node& node) const { return node.inputs[node.inputs[0] == last_->outputs[0] ? 1 : 0]; }

  void Remove(xnn_node* node) {
    xnn_value_clear(&values_[node->outputs[0]]);
    xnn_node_clear(node);
  }

  void Absorb(xnn_node& next) {
    Remove(last_);
    last_ = &next;
  }

  // Whether the node only appends channels of zeros, as models do to widen a residual.
  bool AppendsChannels(const xnn_node& node) const {
    if (node.type != xnn_node_type_static_constant_pad || node.params.static_pad.padding_value != 0) return false;
    const xnn_value &input = values_[node.inputs[0]], &output = values_[node.outputs[0]];
    return IsFloat(input) && node.params.static_pad.pre_paddings[output.shape.num_dims - 1] == 0 &&
           Elements(input) / Channels(input) == Elements(output) / Channels(output);
  }

  void AbsorbResidual() {
    xnn_node& add = Reader(result());
    if (!IsBinary(add, xnn_binary_add)) return;
    const xnn_value& residual = values_[OtherOperand(add)];
    if (!IsFloat(residual) || !SameShape(residual, result())) return;
    residual_id_ = OtherOperand(add);
    if (residual.num_consumers == 1 && residual.producer != XNN_INVALID_NODE_ID &&
        AppendsChannels(nodes_[residual.producer])) {
      residual_id_ = nodes_[residual.producer].inputs[0];
      Remove(&nodes_[residual.producer]);
    }
    layer_.residual_channels = Channels(values_[residual_id_]);
    Absorb(add);
  }

  void AbsorbPrelu() {
    xnn_node& next = Reader(result());
    if (IsUnary(next, xnn_unary_leaky_relu)) {
      layer_.slope = next.params.unary.leaky_relu.negative_slope;
    } else if (IsBinary(next, xnn_binary_prelu) && IsConstant(values_[next.inputs[1]])) {
      const xnn_value& slopes = values_[next.inputs[1]];
      if (Elements(slopes) != Channels(slopes) || Channels(slopes) != Channels(result())) return;
      layer_.slopes_id = next.inputs[1];
    } else {
      return;
    }
    layer_.has_prelu = true;
    Absorb(next);
  }

  // MAXIMUM and MINIMUM with one number are clamps too.
  bool AbsorbClamp() {
    xnn_node& next = Reader(result());
    float min = -INFINITY, max = INFINITY;
    if (IsUnary(next, xnn_unary_clamp)) {
      min = next.params.unary.clamp.min;
      max = next.params.unary.clamp.max;
    } else if (IsBinary(next, xnn_binary_maximum) || IsBinary(next, xnn_binary_minimum)) {
      const xnn_value& bound = values_[OtherOperand(next)];
      if (!IsConstant(bound) || Elements(bound) != 1) return false;
      (next.binary_operator == xnn_binary_maximum ? min : max) = *static_cast<const float*>(bound.data);
    } else {
      return false;
    }
    if (!(min <= layer_.max && max >= layer_.min)) return false;  // the ranges must overlap, and neither be NaN
    layer_.min = std::max(layer_.min, min);
    layer_.max = std::min(layer_.max, max);
    Absorb(next);
    return true;
  }

  void AbsorbFunction() {
    xnn_node& sigmoid = Reader(result(), /*readers=*/2);
    if (IsUnary(sigmoid, xnn_unary_sigmoid)) {
      xnn_node& product = Reader(values_[sigmoid.outputs[0]]);
      if (!IsBinary(product, xnn_binary_multiply)) return;
      if (product.inputs[0] != last_->outputs[0] && product.inputs[1] != last_->outputs[0]) return;
      layer_.function = Function::kSwish;
      Remove(&sigmoid);
      return Absorb(product);
    }
    xnn_node& next = Reader(result());
    if (IsUnary(next, xnn_unary_sigmoid)) layer_.function = Function::kSigmoid;
    if (IsUnary(next, xnn_unary_hardswish)) layer_.function = Function::kHardSwish;
    if (IsUnary(next, xnn_unary_tanh)) layer_.function = Function::kTanh;
    if (IsUnary(next, xnn_unary_gelu)) layer_.function = Function::kGelu;
    if (layer_.function != Function::kNone) Absorb(next);
  }

  void Replace() {
    last_->type = type_;
    std::memcpy(&last_->params, &layer_, sizeof(layer_));
    last_->inputs[0] = input_id_;
    last_->inputs[1] = residual_id_;
    last_->num_inputs = residual_id_ == kNoValue ? 1 : 2;
    last_->create = Create;
    last_->reshape = Reshape;
    last_->setup = Setup;
  }

  xnn_node* const nodes_;
  xnn_value* const values_;
  xnn_node* last_;
  const xnn_node_type type_;
  const uint32_t input_id_;
  uint32_t residual_id_ = kNoValue;
  Description layer_ = {};
  xnn_node no_node_ = {};
};

}  // namespace
}  // namespace fused

extern "C" void xnn_subgraph_fuse_layers(xnn_subgraph_t subgraph) {
  const xnn_hardware_config* hardware = xnn_init_hardware_config();
  if (!hardware->use_x86_avx2 || !hardware->use_x86_fma3) return;
  xnn_subgraph_analyze_consumers_and_producers(subgraph);
  for (uint32_t n = 0; n < subgraph->num_nodes; n++) fused::Fusion(subgraph, &subgraph->nodes[n]).Run();
}
