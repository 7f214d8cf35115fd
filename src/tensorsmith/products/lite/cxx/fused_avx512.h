// AVX-512's vectors, for fused_kernels.h.
#pragma once

#include <immintrin.h>

#include "fused_layer.h"

namespace fused {
namespace {

using Vector = __m512;
constexpr int kWidth = 16;
constexpr int kAccumulators = 24;  // of 32 registers
constexpr int kMostVectors = 4;

inline Vector Splat(float value) { return _mm512_set1_ps(value); }
inline Vector Load(const float* from) { return _mm512_loadu_ps(from); }
inline void Store(float* to, Vector v) { _mm512_storeu_ps(to, v); }
inline Vector MultiplyAdd(Vector a, Vector b, Vector sum) { return _mm512_fmadd_ps(a, b, sum); }

inline Vector Prelu(Vector v, Vector slopes) {
  return _mm512_mask_mul_ps(v, _mm512_cmp_ps_mask(v, _mm512_setzero_ps(), _CMP_LT_OQ), v, slopes);
}

inline __m128 Quarter(Vector v) {
  const __m256 half = _mm512_castps512_ps256(v) + _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(v), 1));
  return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
}

// In this order of operands, NaN stays NaN.
inline Vector Clamp(Vector v, Vector min, Vector max) { return _mm512_min_ps(max, _mm512_max_ps(min, v)); }

// The other lanes are zero, and their memory is not read.
inline Vector LoadFirst(const float* from, int count) { return _mm512_maskz_loadu_ps((1u << count) - 1, from); }
inline void StoreFirst(float* to, Vector v, int count) { _mm512_mask_storeu_ps(to, (1u << count) - 1, v); }

}  // namespace
}  // namespace fused
