// A libOpenCL.so that offers any device as a GPU, because the delegate asks for one and PoCL has only the CPU.
// Every other function comes from the real loader, to which this is linked.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

int clGetDeviceIDs(void* platform, uint64_t type, unsigned room, void* devices, unsigned* count) {
  int (*real)(void*, uint64_t, unsigned, void*, unsigned*) = dlsym(RTLD_NEXT, "clGetDeviceIDs");
  return real(platform, 0xFFFFFFFF, room, devices, count);
}

// PoCL names the processor's maker. The delegate would take it for AMD's GPU, and ask for images that PoCL lacks.
int clGetDeviceInfo(void* device, unsigned what, size_t room, void* value, size_t* size) {
  enum { kName = 0x102B, kVendor = 0x102C };
  static const char name[] = "PoCL";
  int (*real)(void*, unsigned, size_t, void*, size_t*) = dlsym(RTLD_NEXT, "clGetDeviceInfo");
  if (what != kName && what != kVendor) return real(device, what, room, value, size);
  if (value && room >= sizeof name) memcpy(value, name, sizeof name);
  if (size) *size = sizeof name;
  return 0;
}
