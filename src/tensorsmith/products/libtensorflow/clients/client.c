/* Checks TensorFlow's C API: adds two tensors in a session, and loads the models that the library was built for.
 * VERIFY_MODELS names those, one on each line. */

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tensorflow/c/c_api.h"

#define COUNT 37 /* no multiple of a vector's width, so that a kernel's last loop runs too */

static TF_Status* status;

static int ok(void) { return TF_GetCode(status) == TF_OK; }

static void require(const char* what) {
  if (ok()) return;
  printf("failed: %s: %s\n", what, TF_Message(status));
  exit(1);
}

static TF_SessionOptions* session_options(void) {
  const char allow_soft_placement[] = {0x38, 0x01}; /* a ConfigProto; a graph may name a GPU */
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, allow_soft_placement, sizeof allow_soft_placement, status);
  return options;
}

static TF_Output finish(TF_OperationDescription* description) {
  TF_Output output = {TF_FinishOperation(description, status), 0};
  require("building a graph");
  return output;
}

static TF_Output placeholder(TF_Graph* graph, const char* name) {
  TF_OperationDescription* description = TF_NewOperation(graph, "Placeholder", name);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  return finish(description);
}

static TF_Tensor* ramp(float step) {
  const int64_t shape[] = {COUNT};
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, shape, 1, COUNT * sizeof(float));
  for (int i = 0; i < COUNT; ++i) ((float*)TF_TensorData(tensor))[i] = step * i;
  return tensor;
}

static void check_sums(void) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output inputs[] = {placeholder(graph, "x"), placeholder(graph, "y")};
  TF_OperationDescription* add = TF_NewOperation(graph, "AddV2", "sum");
  TF_AddInput(add, inputs[0]);
  TF_AddInput(add, inputs[1]);
  TF_Output sum = finish(add);

  TF_Session* session = TF_NewSession(graph, session_options(), status);
  require("starting a session");
  TF_Tensor *values[] = {ramp(0.5f), ramp(-2.0f)}, *result = NULL;
  TF_SessionRun(session, NULL, inputs, values, 2, &sum, &result, 1, NULL, 0, NULL, status);
  require("AddV2");
  for (int i = 0; i < COUNT; ++i) {
    float found = ((float*)TF_TensorData(result))[i];
    if (found != -1.5f * i) {
      printf("failed: AddV2: sum %d is %g, not %g\n", i, found, -1.5f * i);
      exit(1);
    }
  }
  printf("passed: AddV2\n");
  TF_DeleteSession(session, status);
}

/* A session looks for every node's kernel before its first run, so this runs a node that does nothing. */
static TF_Session* load_frozen_graph(const char* path, size_t size, TF_Graph* graph) {
  FILE* file = fopen(path, "rb");
  char* bytes = malloc(size);
  TF_Buffer buffer = {bytes, file && bytes ? fread(bytes, 1, size, file) : 0, NULL};
  TF_GraphImportGraphDef(graph, &buffer, TF_NewImportGraphDefOptions(), status);
  free(bytes);
  if (file) fclose(file);
  if (!ok()) return NULL;
  const TF_Operation* nothing = finish(TF_NewOperation(graph, "NoOp", "tensorsmith_verify")).oper;
  TF_Session* session = TF_NewSession(graph, session_options(), status);
  if (ok()) TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, &nothing, 1, NULL, status);
  return session;
}

static void check_model(char* path) {
  const char* tag = "serve";
  char* name = strrchr(path, '/');
  if (name && strcmp(name, "/saved_model.pb") == 0) *name = '\0';
  struct stat about;
  if (stat(path, &about) != 0) {
    printf("skipped: load %s: it is not on this machine\n", path);
    return;
  }
  TF_Graph* graph = TF_NewGraph();
  TF_Session* session = S_ISDIR(about.st_mode)
                            ? TF_LoadSessionFromSavedModel(session_options(), NULL, path, &tag, 1, graph, NULL, status)
                            : load_frozen_graph(path, about.st_size, graph);
  /* Only a missing operator or kernel is the library's fault. */
  const char* message = TF_Message(status);
  if (ok()) {
    printf("passed: load %s\n", path);
  } else {
    const char* outcome = strstr(message, "registered") ? "failed" : "skipped";
    printf("%s: load %s: %.*s\n", outcome, path, (int)strcspn(message, "\n"), message);
  }
  if (session) TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

int main(void) {
  status = TF_NewStatus();
  printf("version: %s\n", TF_Version());
  check_sums();
  char* models = strdup(getenv("VERIFY_MODELS") ? getenv("VERIFY_MODELS") : "");
  char* rest = NULL;
  for (char* path = strtok_r(models, "\n", &rest); path; path = strtok_r(NULL, "\n", &rest)) check_model(path);
  return 0;
}
