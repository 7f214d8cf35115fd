// Lets the kernels compile with Eigen 5, which is newer than the one that the tree pins.

#ifndef TENSORSMITH_NEWER_EIGEN_H_
#define TENSORSMITH_NEWER_EIGEN_H_

#include "unsupported/Eigen/CXX11/Tensor"

// Eigen 5 refuses a mutable TensorRef to a constant expression. The convolutions and poolings use theirs only
// to read a shape.
namespace Eigen {
template <class Tensor>
using ReadOnlyTensorRef = TensorRef<const Tensor>;
}
#define TensorRef ReadOnlyTensorRef

// Eigen 5 has one trait for all ways of rounding. Round, FloorDiv and FloorMod ask for the older ones.
#define HasCeil HasRound
#define HasFloor HasRound
#define HasRint HasRound

// Eigen 5 has dropped this macro, which LeakyRelu uses.
#define EIGEN_NO_THROW noexcept

#endif  // TENSORSMITH_NEWER_EIGEN_H_
