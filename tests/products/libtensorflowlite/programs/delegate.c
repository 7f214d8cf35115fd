// An external delegate that takes a whole model, and fills its first output with the value of its option.
#include <stdlib.h>

#include "tensorflow/lite/c/common.h"

static float filling;

static TfLiteStatus invoke(TfLiteContext* context, TfLiteNode* node) {
  TfLiteTensor* output = &context->tensors[node->outputs->data[0]];
  for (size_t index = 0; index < output->bytes / sizeof(float); ++index) output->data.f[index] = filling;
  return kTfLiteOk;
}

static TfLiteStatus prepare(TfLiteContext* context, TfLiteDelegate* delegate) {
  TfLiteIntArray* plan;
  TfLiteRegistration kernel = {.invoke = invoke, .custom_name = "filler"};
  if (context->GetExecutionPlan(context, &plan) != kTfLiteOk) return kTfLiteError;
  return context->ReplaceNodeSubsetsWithDelegateKernels(context, kernel, plan, delegate);
}

TfLiteDelegate* tflite_plugin_create_delegate(char** keys, char** values, size_t count, void (*report)(const char*)) {
  TfLiteDelegate* delegate = calloc(1, sizeof *delegate);
  delegate->Prepare = prepare;
  filling = count ? atof(values[0]) : 0;
  return delegate;
}

void tflite_plugin_destroy_delegate(TfLiteDelegate* delegate) { free(delegate); }
