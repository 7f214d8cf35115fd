// A libOpenCL.so that offers any device as a GPU, because the delegate asks for one and PoCL has only the CPU.
// Every other function comes from the real loader, to which this is linked.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>

int clGetDeviceIDs(void* platform, uint64_t type, unsigned room, void* devices, unsigned* count) {
  int (*real)(void*, uint64_t, unsigned, void*, unsigned*) = dlsym(RTLD_NEXT, "clGetDeviceIDs");
  return real(platform, 0xFFFFFFFF, room, devices, count);
}
