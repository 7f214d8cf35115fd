// Max pooling and bilinear resizing with AVX2's vectors; XNNPACK has them for SSE alone. The signatures are those of
// its own kernels. Included by fused_avx2.cc.
#pragma once

#include "xnnpack/microparams.h"

namespace fused {
namespace {

// Stores `compute(load)` for each vector of a pixel, where `load(pixel)` gives the same channels of another pixel.
template <typename Compute>
ALWAYS_INLINE void ForEachVector(size_t channels, float* output, Compute compute) {
  size_t c = 0;
  for (; c + kWidth <= channels; c += kWidth) {
    Store(output + c, compute([c](const float* pixel) { return Load(pixel + c); }));
  }
  if (const int rest = channels - c) {
    StoreFirst(output + c, compute([c, rest](const float* pixel) { return LoadFirst(pixel + c, rest); }), rest);
  }
}

template <typename T>
T* BytesAfter(T* pointer, size_t bytes) {
  return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(pointer) + bytes);
}

}  // namespace

// Reads all `taps` pointers in one pass.
extern "C" void xnn_f32_maxpool_avx2(size_t pixels, size_t taps, size_t channels, const float** input,
                                     size_t input_offset, float* output, size_t input_increment,
                                     size_t output_increment, const xnn_f32_minmax_params* params) {
  const Vector min = Splat(params->scalar.min), max = Splat(params->scalar.max);
  for (; pixels != 0; pixels--) {
    ForEachVector(channels, output, [&](auto load) {
      Vector largest = load(BytesAfter(input[0], input_offset));
      for (size_t t = 1; t < taps; t++) largest = _mm256_max_ps(largest, load(BytesAfter(input[t], input_offset)));
      return Clamp(largest, min, max);
    });
    input = BytesAfter(input + taps, input_increment);
    output = BytesAfter(output + channels, output_increment);
  }
}

// Each pixel has four corners, row by row, and two weights: how far right and how far down it lies.
extern "C" void xnn_f32_ibilinear_avx2(size_t pixels, size_t channel_bytes, const float** input, size_t input_offset,
                                       const float* weights, float* output, size_t output_increment) {
  for (; pixels != 0; pixels--, input += 4, weights += 2) {
    const float* corners[4];
    UNROLLED (int i = 0; i < 4; i++) corners[i] = BytesAfter(input[i], input_offset);
    const Vector right = Splat(weights[0]), down = Splat(weights[1]);
    const auto between = [](Vector from, Vector to, Vector share) { return MultiplyAdd(to - from, share, from); };
    ForEachVector(channel_bytes / sizeof(float), output, [&](auto load) {
      const Vector top = between(load(corners[0]), load(corners[1]), right);
      return between(top, between(load(corners[2]), load(corners[3]), right), down);
    });
    output = BytesAfter(output, channel_bytes + output_increment);
  }
}

}  // namespace fused
