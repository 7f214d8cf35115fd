// Keeps the compiler from instantiating kernels that will not be registered.
//
// TensorFlow's own macro names `new Kernel(context)` for every type, and leaves it to the optimiser to drop
// those that ops_to_register.h rejects. Here a rejected class is only named, which costs nothing.

#ifndef TENSORSMITH_ONLY_USED_TYPES_H_
#define TENSORSMITH_ONLY_USED_TYPES_H_

#include "tensorflow/core/framework/op_kernel.h"

namespace tensorsmith {

// The linear algebra kernels name their class in parentheses, which only a function's type accepts.
template <class Function>
struct ParameterOf;
template <class Kernel>
struct ParameterOf<void(Kernel)> {
  using type = Kernel;
};

template <class Kernel>
tensorflow::OpKernel* NewKernel(tensorflow::OpKernelConstruction* context) {
  return new Kernel(context);
}

template <bool kWanted, class Kernel, class Describe>
bool RegisterKernel(const char* class_name, Describe describe) {
  if constexpr (kWanted) {
    tensorflow::kernel_factory::OpKernelRegistrar registrar(describe(), class_name, &NewKernel<Kernel>);
  }
  return kWanted;
}

}  // namespace tensorsmith

#undef REGISTER_KERNEL_BUILDER_IMPL_3
#define REGISTER_KERNEL_BUILDER_IMPL_3(counter, op, builder, always, ...)                           \
  static const bool register_kernel_##counter TF_ATTRIBUTE_UNUSED = ::tensorsmith::RegisterKernel<  \
      always || (SHOULD_REGISTER_OP(op) && SHOULD_REGISTER_OP_KERNEL(#__VA_ARGS__)),                \
      ::tensorsmith::ParameterOf<void(__VA_ARGS__)>::type>(                                         \
      #__VA_ARGS__, [] { return builder.Build(); });

#endif  // TENSORSMITH_ONLY_USED_TYPES_H_
