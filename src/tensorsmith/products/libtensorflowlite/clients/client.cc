// Runs the models that it is sent through TensorFlow Lite's C++ API. verification/client.py describes the protocol.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "tensorflow/lite/c/c_api.h"
#include "tensorflow/lite/interpreter.h"
#include "tensorflow/lite/kernels/register.h"
#include "tensorflow/lite/model.h"

namespace {

void ReadExactly(void* data, size_t size) {
  if (size && std::fread(data, size, 1, stdin) != 1) std::exit(2);
}

void Describe(const TfLiteTensor& tensor) {
  std::printf("%d %.9g %d %zu", tensor.type, tensor.params.scale, tensor.params.zero_point, tensor.bytes);
  for (int axis = 0; axis < tensor.dims->size; ++axis) std::printf(" %d", tensor.dims->data[axis]);
  std::printf("\n");
}

void DescribeDeclaredShape(const TfLiteTensor& tensor) {
  const TfLiteIntArray* shape = tensor.dims_signature && tensor.dims_signature->size ? tensor.dims_signature : tensor.dims;
  std::printf("shape");
  for (int axis = 0; axis < shape->size; ++axis) std::printf(" %d", shape->data[axis]);
  std::printf("\n");
}

class LoadedModel {
 public:
  bool Load(size_t size, int threads, bool delegate) {
    data_.resize(size);
    ReadExactly(data_.data(), size);
    model_ = tflite::FlatBufferModel::VerifyAndBuildFromBuffer(data_.data(), size);
    if (!model_) return false;
    if (delegate) {
      resolver_ = std::make_unique<tflite::ops::builtin::BuiltinOpResolver>();
    } else {
      resolver_ = std::make_unique<tflite::ops::builtin::BuiltinOpResolverWithoutDefaultDelegates>();
    }
    if (tflite::InterpreterBuilder(*model_, *resolver_)(&interpreter_, threads) != kTfLiteOk) return false;
    std::printf("ok %zu %zu\n", interpreter_->inputs().size(), interpreter_->outputs().size());
    for (int index : interpreter_->inputs()) DescribeDeclaredShape(*interpreter_->tensor(index));
    return true;
  }

  bool Resize(int input, const char* dimensions) {
    std::vector<int> shape;
    for (int length, used; std::sscanf(dimensions, "%d%n", &length, &used) == 1; dimensions += used) {
      shape.push_back(length);
    }
    if (interpreter_->ResizeInputTensor(interpreter_->inputs()[input], shape) != kTfLiteOk) return false;
    std::printf("ok\n");
    return true;
  }

  bool Allocate() {
    if (interpreter_->AllocateTensors() != kTfLiteOk) return false;
    bool delegated = false;
    for (int node : interpreter_->execution_plan()) {
      delegated |= interpreter_->node_and_registration(node)->first.delegate != nullptr;
    }
    std::printf("ok %d\n", delegated);
    for (int index : interpreter_->inputs()) Describe(*interpreter_->tensor(index));
    return true;
  }

  bool Run() {
    for (int index : interpreter_->inputs()) {
      ReadExactly(interpreter_->tensor(index)->data.raw, interpreter_->tensor(index)->bytes);
    }
    if (interpreter_->Invoke() != kTfLiteOk) return false;
    std::printf("ok\n");
    for (int index : interpreter_->outputs()) {
      const TfLiteTensor& output = *interpreter_->tensor(index);
      Describe(output);
      std::fwrite(output.data.raw, 1, output.bytes, stdout);
    }
    return true;
  }

 private:
  std::vector<char> data_;
  std::unique_ptr<tflite::FlatBufferModel> model_;
  std::unique_ptr<tflite::OpResolver> resolver_;
  std::unique_ptr<tflite::Interpreter> interpreter_;
};

}  // namespace

int main() {
  std::unique_ptr<LoadedModel> loaded;
  char line[256];
  std::printf("%s 1\n", TfLiteVersion());
  while (std::fflush(stdout) == 0 && std::fgets(line, sizeof line, stdin)) {
    size_t size;
    int threads, delegate, input, used;
    bool done;
    if (std::sscanf(line, "load %zu %d %d", &size, &threads, &delegate) == 3) {
      loaded = std::make_unique<LoadedModel>();
      done = loaded->Load(size, threads, delegate);
    } else if (std::sscanf(line, "resize %d%n", &input, &used) == 1) {
      done = loaded->Resize(input, line + used);
    } else if (std::strcmp(line, "allocate\n") == 0) {
      done = loaded->Allocate();
    } else {
      done = loaded->Run();
    }
    if (!done) std::printf("error\n");
  }
}
