// Runs a float model on a fixed input, and prints its first output: with_delegate MODEL [gpu | EXTERNAL_DELEGATE]
#include <stdio.h>
#include <string.h>

#include "tensorflow/lite/c/c_api.h"
#include "tensorflow/lite/delegates/external/external_delegate.h"
#ifdef WITH_GPU
#include "tensorflow/lite/delegates/gpu/delegate.h"
#endif

static TfLiteDelegate* delegate_named(const char* name) {
#ifdef WITH_GPU
  if (!strcmp(name, "gpu")) {
    TfLiteGpuDelegateOptionsV2 options = TfLiteGpuDelegateOptionsV2Default();
    return TfLiteGpuDelegateV2Create(&options);
  }
#endif
  TfLiteExternalDelegateOptions options = TfLiteExternalDelegateOptionsDefault(name);
  TfLiteExternalDelegateOptionsInsert(&options, "filling", "42");
  return TfLiteExternalDelegateCreate(&options);
}

int main(int count, char** words) {
  TfLiteInterpreterOptions* options = TfLiteInterpreterOptionsCreate();
  if (count > 2) {
    TfLiteDelegate* delegate = delegate_named(words[2]);
    if (!delegate) return 1;
    TfLiteInterpreterOptionsAddDelegate(options, delegate);
  }
  TfLiteInterpreter* interpreter = TfLiteInterpreterCreate(TfLiteModelCreateFromFile(words[1]), options);
  if (!interpreter || TfLiteInterpreterAllocateTensors(interpreter) != kTfLiteOk) return 2;
  TfLiteTensor* input = TfLiteInterpreterGetInputTensor(interpreter, 0);
  for (size_t index = 0; index < TfLiteTensorByteSize(input) / sizeof(float); ++index) {
    ((float*)TfLiteTensorData(input))[index] = (index % 17) / 8.0f - 1;
  }
  if (TfLiteInterpreterInvoke(interpreter) != kTfLiteOk) return 3;
  const TfLiteTensor* output = TfLiteInterpreterGetOutputTensor(interpreter, 0);
  for (size_t index = 0; index < TfLiteTensorByteSize(output) / sizeof(float); ++index) {
    printf("%.9g\n", ((const float*)TfLiteTensorData(output))[index]);
  }
  return 0;
}
