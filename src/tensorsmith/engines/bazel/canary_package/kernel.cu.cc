#include "tensorsmith_canary/kernel.h"

#include <cuda_fp16.h>
#include <cuda_runtime.h>

// The standard headers on which an nvcc and a host compiler that do not suit each other fall out.
#include <chrono>
#include <cmath>
#include <cstring>
#include <functional>
#include <tuple>

#include "tensorsmith_canary/cudnn_header.h"

namespace {

constexpr int kThreads = 128;

struct Result {
  unsigned long long sum;
  int code;
};

__global__ void SumSquares(int count, Result* result) {
  __shared__ unsigned long long partial[kThreads];
  const unsigned long long i = blockIdx.x * kThreads + threadIdx.x;
  partial[threadIdx.x] = i < static_cast<unsigned long long>(count) ? i * i : 0;
  for (unsigned stride = kThreads / 2; stride > 0; stride /= 2) {
    __syncthreads();
    if (threadIdx.x < stride) partial[threadIdx.x] += partial[threadIdx.x + stride];
  }
  if (threadIdx.x == 0) atomicAdd(&result->sum, partial[0]);
#ifdef __CUDA_ARCH__
  if (i == 0) result->code = __CUDA_ARCH__;
#endif
}

cudaError_t Launch(int count, Result* result) {
  Result* on_device = nullptr;
  cudaError_t status = cudaMalloc(&on_device, sizeof(Result));
  if (status != cudaSuccess) return status;
  status = cudaMemset(on_device, 0, sizeof(Result));
  if (status == cudaSuccess) {
    SumSquares<<<(count + kThreads - 1) / kThreads, kThreads>>>(count, on_device);
    status = cudaGetLastError();
  }
  if (status == cudaSuccess) status = cudaMemcpy(result, on_device, sizeof(Result), cudaMemcpyDeviceToHost);
  cudaFree(on_device);
  return status;
}

}  // namespace

const char* CountDevices(int* count) { return cudaGetErrorName(cudaGetDeviceCount(count)); }

const char* RunKernel(int device, int count, KernelRun* run) {
  cudaGetLastError();  // forget what an earlier device left behind
  cudaDeviceProp properties;
  cudaError_t status = cudaGetDeviceProperties(&properties, device);
  if (status != cudaSuccess) return cudaGetErrorName(status);
  std::memcpy(run->name, properties.name, sizeof(run->name) - 1);
  run->major = properties.major;
  run->minor = properties.minor;
  Result result = {0, 0};
  status = cudaSetDevice(device);
  if (status == cudaSuccess) status = Launch(count, &result);
  run->sum = result.sum;
  run->code = result.code;
  return cudaGetErrorName(status);
}

int CudaVersion() { return CUDART_VERSION; }
int CudnnVersion() { return CUDNN_VERSION; }
