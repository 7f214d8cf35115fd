#ifndef TENSORSMITH_CANARY_KERNEL_H_
#define TENSORSMITH_CANARY_KERNEL_H_

// Each function that returns text returns the name of a CUDA error, or "cudaSuccess".

struct KernelRun {
  char name[256];  // the device's
  int major, minor;
  int code;  // __CUDA_ARCH__ of the code that ran
  unsigned long long sum;
};

const char* CountDevices(int* count);

// Adds up i * i for i below `count` on one device.
const char* RunKernel(int device, int count, KernelRun* run);

// The versions that were compiled against, as the headers number them.
int CudaVersion();
int CudnnVersion();

#endif
