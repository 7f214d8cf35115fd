// Cast has a kernel for every pair of types. This keeps those between types that a graph uses.

#ifndef TENSORSMITH_ONLY_USED_CASTS_H_
#define TENSORSMITH_ONLY_USED_CASTS_H_

#include "tensorflow/core/kernels/cast_op_impl.h"

namespace tensorsmith {

template <bool kWanted, class Device, class From, class To>
tensorflow::CastFunctorType CastBetween() {
  if constexpr (kWanted) {
    return [](tensorflow::OpKernelContext* context, const tensorflow::Tensor& input, tensorflow::Tensor* output,
              bool truncate) {
      tensorflow::functor::CastFunctor<Device, To, From> cast;
      cast(context->eigen_device<Device>(), output->flat<To>(), input.flat<From>(), truncate);
    };
  } else {
    return nullptr;
  }
}

}  // namespace tensorsmith

#undef CAST_CASE
#define CAST_CASE(Device, From, To)                                                                  \
  if (DataTypeToEnum<To>::value == dst_dtype) {                                                      \
    return ::tensorsmith::CastBetween<SHOULD_REGISTER_OP_KERNEL(#From " " #To), Device, From, To>(); \
  }

#endif  // TENSORSMITH_ONLY_USED_CASTS_H_
