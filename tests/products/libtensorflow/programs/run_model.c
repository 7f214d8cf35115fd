/* Runs a frozen graph or a SavedModel with TensorFlow's C API.
 *
 * Usage: run_model MODEL INPUT OUTPUT DIMENSION... < input > output
 * INPUT and OUTPUT are tensors such as "image:0". The numbers are raw float32. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <tensorflow/c/c_api.h>

#define MOST_DIMENSIONS 8

static void fail(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(const TF_Status* status) {
  if (TF_GetCode(status) != TF_OK) fail(TF_Message(status));
}

static TF_Session* load(const char* path, TF_Graph* graph, TF_Status* status) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  struct stat about;
  if (stat(path, &about) != 0) fail("There is no such model.");
  if (S_ISDIR(about.st_mode)) {
    const char* tag = "serve";
    return TF_LoadSessionFromSavedModel(options, NULL, path, &tag, 1, graph, NULL, status);
  }
  char* bytes = malloc(about.st_size);
  if (fread(bytes, about.st_size, 1, fopen(path, "rb")) != 1) fail("The model cannot be read.");
  TF_GraphImportGraphDef(graph, TF_NewBufferFromString(bytes, about.st_size), TF_NewImportGraphDefOptions(), status);
  check(status);
  return TF_NewSession(graph, options, status);
}

static TF_Output find(TF_Graph* graph, char* name) {
  char* colon = strrchr(name, ':');
  if (colon == NULL) fail("A tensor's name ends in :NUMBER.");
  *colon = '\0';
  TF_Output tensor = {TF_GraphOperationByName(graph, name), atoi(colon + 1)};
  if (tensor.oper == NULL) fail("The graph has no such tensor.");
  return tensor;
}

int main(int argc, char** argv) {
  int rank = argc - 4;
  if (rank < 0 || rank > MOST_DIMENSIONS) fail("Usage: run_model MODEL INPUT OUTPUT DIMENSION...");
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_Session* session = load(argv[1], graph, status);
  check(status);

  int64_t shape[MOST_DIMENSIONS];
  size_t size = sizeof(float);
  for (int axis = 0; axis < rank; ++axis) size *= shape[axis] = atoll(argv[4 + axis]);
  TF_Tensor* input = TF_AllocateTensor(TF_FLOAT, shape, rank, size);
  if (fread(TF_TensorData(input), size, 1, stdin) != 1) fail("The input is too short.");

  TF_Output fed = find(graph, argv[2]), fetched = find(graph, argv[3]);
  TF_Tensor* output = NULL;
  TF_SessionRun(session, NULL, &fed, &input, 1, &fetched, &output, 1, NULL, 0, NULL, status);
  check(status);
  fwrite(TF_TensorData(output), TF_TensorByteSize(output), 1, stdout);
  TF_DeleteSession(session, status);
  check(status);
  return 0;
}
