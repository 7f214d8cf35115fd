// Runs the models that it is sent through TensorFlow Lite's C API. verification/client.py describes the protocol.
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/lite/c/c_api.h"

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
  if (!interpreter || TfLiteInterpreterAllocateTensors(interpreter) != kTfLiteOk) return 0;

  int inputs = TfLiteInterpreterGetInputTensorCount(interpreter);
  // The C API does not tell whether a delegate took the model.
  printf("ok %d %d 0\n", inputs, (int)TfLiteInterpreterGetOutputTensorCount(interpreter));
  for (int index = 0; index < inputs; ++index) describe(TfLiteInterpreterGetInputTensor(interpreter, index));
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
  char line[100];
  printf("%s 0\n", TfLiteVersion());  // the C API always applies the default delegate
  while (fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
    size_t size;
    int threads;
    int done = sscanf(line, "load %zu %d", &size, &threads) == 2 ? load(size, threads) : run();
    if (!done) printf("error\n");
  }
  unload();
  return 0;
}
