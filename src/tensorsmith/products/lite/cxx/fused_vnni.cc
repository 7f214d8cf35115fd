// The fused layers' 8-bit products, for AVX-512 with VNNI. Compiled with those instructions on.
//
// VNNI multiplies unsigned by signed bytes. The input is made unsigned once, in the copy that pads it; XNNPACK's own
// kernels do so each time that they read it.
#include "fused_avx512.h"

#include "fused_kernels.h"

namespace fused {
namespace {

struct Bytes {
  // Given __m512i, or inline assembly, GCC 12 keeps two copies of each sum, and half of them on the stack.
  typedef int32_t Sum __attribute__((vector_size(64)));

  static Sum Offsets(const Layer& layer, size_t channel) { return Sum(_mm512_loadu_si512(layer.offsets + channel)); }
  static Vector AsFloats(Sum sum) { return __builtin_convertvector(sum, Vector); }

  static ALWAYS_INLINE Sum Add(Vector values, Vector weights, Sum sum) {
    return Sum(_mm512_dpbusd_epi32(__m512i(sum), __m512i(values), __m512i(weights)));
  }
};

// A layer's offsets are the negated sums of each channel's weights.
struct DynamicRange : Bytes {
  static Sum Begin(const Layer& layer, const Window& window, size_t channel) {
    return Offsets(layer, channel) * (layer.quantization[window.image].zero_point + 128);
  }

  template <int kPixels>
  static ALWAYS_INLINE void End(const Layer& layer, const Window* windows, Sum (&sums)[kPixels], size_t pixel,
                                int count, size_t channel) {
    const Vector scales = Load(layer.scales + channel), bias = Load(layer.bias + channel);
    Vector results[kPixels];
    UNROLLED (int i = 0; i < kPixels; i++) {
      const Vector sum = AsFloats(sums[i]) * Splat(layer.quantization[windows[i].image].scale);
      results[i] = MultiplyAdd(sum, scales, bias);
    }
    Finish(layer, results, pixel, count, channel);
  }
};

// A layer's offsets are its bias, less what the input's zero point adds to each sum.
struct Int8 : Bytes {
  static Sum Begin(const Layer& layer, const Window&, size_t channel) { return Offsets(layer, channel); }

  template <int kPixels>
  static ALWAYS_INLINE void End(const Layer& layer, const Window*, Sum (&sums)[kPixels], size_t pixel, int count,
                                size_t channel) {
    const Vector scales = Load(layer.scales + channel), min = Splat(layer.min), max = Splat(layer.max);
    const __m512i zero_point = _mm512_set1_epi32(layer.output_zero_point);
    const size_t step = layer.output_channels;
    const __mmask16 lanes = (1u << Smaller(step - channel, kWidth)) - 1;
    int8_t* output = reinterpret_cast<int8_t*>(layer.output) + pixel * step + channel;
    UNROLLED (int i = 0; i < kPixels; i++) {
      const __m512i steps = _mm512_cvtps_epi32(Clamp(AsFloats(sums[i]) * scales, min, max));
      if (i < count) _mm512_mask_cvtepi32_storeu_epi8(output + i * step, lanes, _mm512_add_epi32(steps, zero_point));
    }
  }
};

}  // namespace

void DynamicRangeProduct(const Layer& layer, Range pixels, Range channels) {
  Broadcast<DynamicRange>(layer, pixels, channels);
}

void Int8Product(const Layer& layer, Range pixels, Range channels) { Broadcast<Int8>(layer, pixels, channels); }

// The bytes that fill a pixel up meet weights of zero, so their values do not matter.
void CopyAsUnsigned(const int8_t* from, size_t pixels, size_t channels, uint8_t* to) {
  constexpr size_t kBytes = sizeof(__m512i);
  const size_t length = channels % 4 ? channels : pixels * channels;  // of a run without filling
  const __m512i sign = _mm512_set1_epi8(-128);
  const __mmask64 rest = (uint64_t{1} << length % kBytes) - 1;
  for (const int8_t* end = from + pixels * channels; from != end; from += length, to += (length + 3) / 4 * 4) {
    size_t i = 0;
    for (; i + kBytes <= length; i += kBytes) _mm512_storeu_si512(to + i, _mm512_loadu_si512(from + i) ^ sign);
    _mm512_mask_storeu_epi8(to + i, rest, _mm512_maskz_loadu_epi8(rest, from + i) ^ sign);
  }
}

}  // namespace fused
