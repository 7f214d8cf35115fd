// Multiplies two matrices in a session, through TensorFlow's C++ API, and checks the product.

#include <iostream>
#include <vector>

#include "tensorflow/cc/client/client_session.h"
#include "tensorflow/cc/ops/const_op.h"
#include "tensorflow/cc/ops/math_ops.h"
#include "tensorflow/cc/saved_model/loader.h"

int main() {
  tensorflow::Scope scope = tensorflow::Scope::NewRootScope();
  auto left = tensorflow::ops::Const(scope, {{1.f, 2.f}, {3.f, 4.f}});
  auto right = tensorflow::ops::Const(scope, {{5.f}, {6.f}});
  auto product = tensorflow::ops::MatMul(scope, left, right);

  std::vector<tensorflow::Tensor> results;
  tensorflow::Status status = tensorflow::ClientSession(scope).Run({product}, &results);
  if (!status.ok()) {
    std::cout << "failed: MatMul: " << status.ToString() << "\n";
    return 1;
  }
  auto values = results[0].flat<float>();
  if (values(0) != 17.f || values(1) != 39.f) {
    std::cout << "failed: MatMul: the product is " << values(0) << ", " << values(1) << ", not 17, 39\n";
    return 1;
  }
  std::cout << "passed: MatMul\n";
}
