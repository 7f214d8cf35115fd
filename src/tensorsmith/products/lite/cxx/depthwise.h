// XNNPACK's per-channel int8 depthwise convolution for AVX2 and AVX-512, with the same weights and the same results.
//
// XNNPACK's own kernels widen every input and weight to 32 bits for every pixel. These lay the weights of a block of
// channels out once for a run of pixels, and multiply two taps at a time in 16 bits.
//
// Define BLOCK, the channels in one block, before including this: 16 for AVX2, 32 for AVX-512.
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <string.h>

#include "xnnpack/microparams.h"

#define DEPTHWISE_INLINE static inline __attribute__((always_inline))
#define DEPTHWISE_UNROLL _Pragma("GCC unroll 25")
enum { kMostTaps = 25, kRunPixels = 32 };

#if BLOCK == 32
#define VECTOR(name) _mm512_##name
typedef __m512i Integers;
typedef __m512 Floats;

DEPTHWISE_INLINE __mmask32 first_channels(size_t count) { return (__mmask32)((UINT64_C(1) << count) - 1); }

DEPTHWISE_INLINE Integers load_widened(const int8_t* from, size_t count) {
  return _mm512_cvtepi8_epi16(count == BLOCK ? _mm256_loadu_si256((const __m256i*)from)
                                             : _mm256_maskz_loadu_epi8(first_channels(count), from));
}

DEPTHWISE_INLINE void store_narrowed(int8_t* to, Integers words, size_t count) {
  _mm256_mask_storeu_epi8(to, first_channels(count), _mm512_cvtepi16_epi8(words));
}

DEPTHWISE_INLINE void load_halves(const int8_t* from, Integers* low, Integers* high) {
  const Integers first = _mm512_loadu_si512(from), second = _mm512_loadu_si512(from + sizeof(Integers));
  *low = _mm512_shuffle_i32x4(first, second, _MM_SHUFFLE(2, 0, 2, 0));
  *high = _mm512_shuffle_i32x4(first, second, _MM_SHUFFLE(3, 1, 3, 1));
}
#else
#define VECTOR(name) _mm256_##name
typedef __m256i Integers;
typedef __m256 Floats;

// XNNPACK's inputs end in 16 spare bytes, so a whole block can always be read.
DEPTHWISE_INLINE Integers load_widened(const int8_t* from, size_t count) {
  return _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i*)from));
}

DEPTHWISE_INLINE void store_narrowed(int8_t* to, Integers words, size_t count) {
  const __m128i bytes = _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  memcpy(to, &bytes, count);
}

DEPTHWISE_INLINE void load_halves(const int8_t* from, Integers* low, Integers* high) {
  const Integers first = _mm256_loadu_si256((const Integers*)from), second = _mm256_loadu_si256((const Integers*)from + 1);
  *low = _mm256_permute2x128_si256(first, second, 0x20);
  *high = _mm256_permute2x128_si256(first, second, 0x31);
}
#endif

// Interleaving two taps splits each 8 channels into a low and a high half, and packing the sums joins them again.
// load_halves() splits the 32-bit biases and scales in the same way.
DEPTHWISE_INLINE void interleave(Integers even, Integers odd, Integers* low, Integers* high) {
  *low = VECTOR(unpacklo_epi16)(even, odd);
  *high = VECTOR(unpackhi_epi16)(even, odd);
}

DEPTHWISE_INLINE Integers rescale(Integers sums, Integers scales, Floats most) {
  return VECTOR(cvtps_epi32)(VECTOR(min_ps)(VECTOR(mul_ps)(VECTOR(cvtepi32_ps)(sums), (Floats)scales), most));
}

// `count` channels from `channel` on, for some pixels. `weights` holds BLOCK biases, `taps` x BLOCK weights, BLOCK scales.
DEPTHWISE_INLINE void depthwise_block(size_t taps, size_t channel, size_t count, size_t pixels, const int8_t** inputs,
                                      const int8_t* weights, int8_t* output, size_t output_stride,
                                      const union xnn_qs8_qc8w_conv_minmax_params* params) {
  const Floats most = VECTOR(set1_ps)(params->fp32_scalar.output_max - params->fp32_scalar.output_zero_point);
  const Integers zero_point = VECTOR(set1_epi16)(params->fp32_scalar.output_zero_point);
  const Integers least = VECTOR(set1_epi16)(params->fp32_scalar.output_min), nothing = VECTOR(set1_epi16)(0);
  const int8_t* filter = weights + BLOCK * sizeof(int32_t);
  Integers low_bias, high_bias, low_scale, high_scale, low_pairs[kMostTaps], high_pairs[kMostTaps];
  load_halves(weights, &low_bias, &high_bias);
  load_halves(filter + taps * BLOCK, &low_scale, &high_scale);
  DEPTHWISE_UNROLL
  for (size_t tap = 0; tap < taps; tap += 2) {
    const Integers odd = tap + 1 < taps ? load_widened(filter + (tap + 1) * BLOCK, BLOCK) : nothing;
    interleave(load_widened(filter + tap * BLOCK, BLOCK), odd, &low_pairs[tap], &high_pairs[tap]);
  }
  for (; pixels != 0; pixels--, inputs += taps, output += output_stride) {
    Integers low_sum = low_bias, high_sum = high_bias, low, high;
    DEPTHWISE_UNROLL
    for (size_t tap = 0; tap < taps; tap += 2) {
      const Integers odd = tap + 1 < taps ? load_widened(inputs[tap + 1] + channel, count) : nothing;
      interleave(load_widened(inputs[tap] + channel, count), odd, &low, &high);
      low_sum = VECTOR(add_epi32)(low_sum, VECTOR(madd_epi16)(low, low_pairs[tap]));
      high_sum = VECTOR(add_epi32)(high_sum, VECTOR(madd_epi16)(high, high_pairs[tap]));
    }
    const Integers words = VECTOR(packs_epi32)(rescale(low_sum, low_scale, most), rescale(high_sum, high_scale, most));
    store_narrowed(output + channel, VECTOR(max_epi16)(VECTOR(adds_epi16)(words, zero_point), least), count);
  }
}

// After `taps`, the arguments are those of XNNPACK's single-pass depthwise kernels.
DEPTHWISE_INLINE void depthwise_row(size_t taps, size_t channels, size_t width, const int8_t** input, const void* weights,
                                    int8_t* output, intptr_t input_stride, size_t output_increment, size_t input_offset,
                                    const int8_t* zero, const union xnn_qs8_qc8w_conv_minmax_params* params) {
  const size_t output_stride = channels + output_increment, block_bytes = BLOCK * (sizeof(int32_t) + taps + sizeof(float));
  const int8_t* inputs[kRunPixels * kMostTaps];
  while (width != 0) {
    const size_t pixels = width < kRunPixels ? width : kRunPixels;
    for (size_t pixel = 0; pixel < pixels; pixel++, input = (const int8_t**)((uintptr_t)input + input_stride)) {
      DEPTHWISE_UNROLL
      for (size_t tap = 0; tap < taps; tap++) {
        inputs[pixel * taps + tap] = (const int8_t*)((uintptr_t)input[tap] + (input[tap] == zero ? 0 : input_offset));
      }
    }
    const int8_t* block = weights;
    size_t channel = 0;
    for (; channel + BLOCK <= channels; channel += BLOCK, block += block_bytes) {
      depthwise_block(taps, channel, BLOCK, pixels, inputs, block, output, output_stride, params);
    }
    if (channel < channels) {
      depthwise_block(taps, channel, channels - channel, pixels, inputs, block, output, output_stride, params);
    }
    width -= pixels;
    output += pixels * output_stride;
  }
}
