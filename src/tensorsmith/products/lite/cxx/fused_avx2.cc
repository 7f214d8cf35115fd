// The fused layers' float kernels for AVX2 with FMA. Compiled with those instructions on.
#include <immintrin.h>

#include "fused_layer.h"

namespace fused {
namespace {

using Vector = __m256;
constexpr int kWidth = 8;
constexpr int kAccumulators = 12;  // of 16 registers
constexpr int kMostVectors = 3;

inline Vector Splat(float value) { return _mm256_set1_ps(value); }
inline Vector Load(const float* from) { return _mm256_loadu_ps(from); }
inline void Store(float* to, Vector v) { _mm256_storeu_ps(to, v); }
inline Vector MultiplyAdd(Vector a, Vector b, Vector sum) { return _mm256_fmadd_ps(a, b, sum); }
inline Vector Prelu(Vector v, Vector slopes) { return _mm256_blendv_ps(v, v * slopes, v); }
inline __m128 Quarter(Vector v) { return _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1); }

// In this order of operands, NaN stays NaN.
inline Vector Clamp(Vector v, Vector min, Vector max) { return _mm256_min_ps(max, _mm256_max_ps(min, v)); }

// The other lanes are zero, and their memory is not read.
inline Vector LoadFirst(const float* from, int count) {
  const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  return _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32(count), lanes));
}

// Fewer than a whole vector. A masked store would be shorter, but is very slow on AMD's processors before Zen 4.
inline void StoreFirst(float* to, Vector v, int count) {
  __m128 rest = _mm256_castps256_ps128(v);
  if (count & 4) {
    _mm_storeu_ps(to, rest);
    rest = _mm256_extractf128_ps(v, 1);
    to += 4;
  }
  if (count & 2) {
    _mm_storel_pi(reinterpret_cast<__m64*>(to), rest);
    rest = _mm_movehl_ps(rest, rest);
    to += 2;
  }
  if (count & 1) _mm_store_ss(to, rest);
}

}  // namespace
}  // namespace fused

#include "fused_kernels.h"
#include "resampling.h"

const fused::Kernels fused::kAvx2Kernels = {kWidth, kMostVectors, Broadcast<Floats>, Dot, Depthwise, Multiply};
