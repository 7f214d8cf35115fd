// Built and run during the build, as protoc and TensorFlow's code generators are.

#include <cstdio>

#include "tensorsmith_canary/runtime.h"

int main() { return std::printf("#define CANARY_GENERATED_SUM %lldLL\n", SumOfSquares(100)) < 0; }
