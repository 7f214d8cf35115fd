// The fused layers' float kernels for AVX-512. Compiled with those instructions on.
#include "fused_avx512.h"

#include "fused_kernels.h"

const fused::Kernels fused::kAvx512Kernels = {kWidth, kMostVectors, Broadcast<Floats>, Dot, Depthwise, Multiply};
