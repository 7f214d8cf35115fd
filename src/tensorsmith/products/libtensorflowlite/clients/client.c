// Runs the models that it is sent through TensorFlow Lite's C API. verification/client.py describes the protocol.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/lite/c/c_api.h"
#include "tensorflow/lite/c/common.h"

#define MOST_DIMENSIONS 16

static char* model_data;
static TfLiteModel* model;
static TfLiteInterpreter* interpreter;

static void read_exactly(void* data, size_t size) {
  if (size && fread(data, size, 1, stdin) != 1) exit(2);
}

static void describe(const TfLiteTensor* tensor) {
  TfLiteQuantizationParams grid = TfLiteTensorQuantizationParams(tensor);
  printf("%d %.9g %d %zu", (int)TfLiteTensorType(tensor), grid.scale, (int)grid.zero_point, TfLiteTensorByteSize(tensor));
  for (int axis = 0; axis < TfLiteTensorNumDims(tensor); ++axis) printf(" %d", (int)TfLiteTensorDim(tensor, axis));
  printf("\n");
}

static void describe_declared_shape(const TfLiteTensor* tensor) {
  const TfLiteIntArray* shape = tensor->dims_signature && tensor->dims_signature->size ? tensor->dims_signature : tensor->dims;
  printf("shape");
  for (int axis = 0; axis < shape->size; ++axis) printf(" %d", shape->data[axis]);
  printf("\n");
}

static void unload(void) {
  if (interpreter) TfLiteInterpreterDelete(interpreter);
  if (model) TfLiteModelDelete(model);
  free(model_data);
  interpreter = NULL;
}

static int load(size_t size, int threads) {
  unload();
  model_data = malloc(size);
  read_exactly(model_data, size);
  model = TfLiteModelCreate(model_data, size);
  if (!model) return 0;
  TfLiteInterpreterOptions* options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetNumThreads(options, threads);
  interpreter = TfLiteInterpreterCreate(model, options);
  TfLiteInterpreterOptionsDelete(options);
  if (!interpreter) return 0;

  int inputs = TfLiteInterpreterGetInputTensorCount(interpreter);
  printf("ok %d %d\n", inputs, (int)TfLiteInterpreterGetOutputTensorCount(interpreter));
  for (int index = 0; index < inputs; ++index) describe_declared_shape(TfLiteInterpreterGetInputTensor(interpreter, index));
  return 1;
}

static int resize(int input, const char* dimensions) {
  int shape[MOST_DIMENSIONS], rank = 0, used;
  while (rank < MOST_DIMENSIONS && sscanf(dimensions, "%d%n", &shape[rank], &used) == 1) {
    dimensions += used;
    ++rank;
  }
  if (TfLiteInterpreterResizeInputTensor(interpreter, input, shape, rank) != kTfLiteOk) return 0;
  printf("ok\n");
  return 1;
}

static int allocate(void) {
  if (TfLiteInterpreterAllocateTensors(interpreter) != kTfLiteOk) return 0;
  printf("ok 0\n");  // the C API does not tell whether a delegate took the model
  for (int index = 0; index < TfLiteInterpreterGetInputTensorCount(interpreter); ++index) {
    describe(TfLiteInterpreterGetInputTensor(interpreter, index));
  }
  return 1;
}

static int run(void) {
  for (int index = 0; index < TfLiteInterpreterGetInputTensorCount(interpreter); ++index) {
    TfLiteTensor* input = TfLiteInterpreterGetInputTensor(interpreter, index);
    read_exactly(TfLiteTensorData(input), TfLiteTensorByteSize(input));
  }
  if (TfLiteInterpreterInvoke(interpreter) != kTfLiteOk) return 0;
  printf("ok\n");
  for (int index = 0; index < TfLiteInterpreterGetOutputTensorCount(interpreter); ++index) {
    const TfLiteTensor* output = TfLiteInterpreterGetOutputTensor(interpreter, index);
    describe(output);
    fwrite(TfLiteTensorData(output), 1, TfLiteTensorByteSize(output), stdout);
  }
  return 1;
}

int main(void) {
  char line[256];
  printf("%s 0\n", TfLiteVersion());  // the C API always applies the default delegate
  while (fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
    size_t size;
    int threads, input, used, done;
    if (sscanf(line, "load %zu %d", &size, &threads) == 2) {
      done = load(size, threads);
    } else if (sscanf(line, "resize %d%n", &input, &used) == 1) {
      done = resize(input, line + used);
    } else if (strcmp(line, "allocate\n") == 0) {
      done = allocate();
    } else {
      done = run();
    }
    if (!done) printf("error\n");
  }
  unload();
  return 0;
}
