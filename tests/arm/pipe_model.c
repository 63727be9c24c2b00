/* usage: pipe_model MODEL SIZE...
 * Reads a float32 input of those sizes from standard input, and writes the first output's bytes. */

#include <smalti/smalti.h>
#include <stdio.h>
#include <stdlib.h>

static size_t count_elements(const smalti_tensor* tensor) {
  size_t count = 1;
  for (int32_t axis = 0; axis < tensor->rank; ++axis) count *= (size_t)tensor->shape[axis];
  return count;
}

int main(int argc, char** argv) {
  int64_t shape[8];
  if (argc < 2 || argc > 10) return 2;
  for (int word = 2; word < argc; ++word) shape[word - 2] = atoll(argv[word]);
  smalti_tensor input = {SMALTI_FLOAT32, argc - 2, shape, NULL};
  const size_t count = count_elements(&input);
  input.data = calloc(count, sizeof(float));
  if (fread(input.data, sizeof(float), count, stdin) != count) return 2;

  smalti_model* model;
  smalti_outputs* outputs;
  if (smalti_model_load(argv[1], NULL, &model) != SMALTI_OK ||
      smalti_model_run(model, &input, 1, &outputs) != SMALTI_OK) {
    fputs(smalti_last_error(), stderr);
    return 1;
  }
  const smalti_tensor* output = smalti_outputs_tensors(outputs, NULL);
  fwrite(output->data, sizeof(float), count_elements(output), stdout);
  return 0;
}
