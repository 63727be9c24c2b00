/* usage: run_model SIZE...
 * Runs a model on the float32 input of those sizes in x.bin, and writes its first output to y.bin.
 * The model's path comes on standard input, since Windows gives no UTF-8 in arguments. With
 * CONV_THREADS set, it gives those to Conv and two to the rest, and prints each step's operators
 * and threads. */

#include <smalti/smalti.h>
#include <stdio.h>
#include <stdlib.h>

static void check(smalti_status status) {
  if (status == SMALTI_OK) return;
  fputs(smalti_last_error(), stderr);
  exit(1);
}

static size_t count_elements(const smalti_tensor* tensor) {
  size_t count = 1;
  for (int32_t axis = 0; axis < tensor->rank; ++axis) count *= (size_t)tensor->shape[axis];
  return count;
}

int main(int argc, char** argv) {
  int64_t shape[8];
  char path[4096];
  if (argc > 9 || fgets(path, sizeof path, stdin) == NULL) return 2;
  for (int word = 1; word < argc; ++word) shape[word - 1] = atoll(argv[word]);
  smalti_tensor input = {SMALTI_FLOAT32, argc - 1, shape, NULL};
  const size_t count = count_elements(&input);
  input.data = calloc(count, sizeof(float));
  if (fread(input.data, sizeof(float), count, fopen("x.bin", "rb")) != count) return 2;

  smalti_options* options;
  smalti_model* model;
  smalti_outputs* outputs;
  const char* threads = getenv("CONV_THREADS");
  check(smalti_options_create(&options));
  if (threads != NULL) {
    check(smalti_options_set_op_threads(options, "Conv", atoi(threads)));
    check(smalti_options_set_op_threads(options, "*", 2));
  }
  check(smalti_model_load(path, options, &model));
  check(smalti_model_run(model, &input, 1, &outputs));
  const smalti_tensor* output = smalti_outputs_tensors(outputs, NULL);
  fwrite(output->data, sizeof(float), count_elements(output), fopen("y.bin", "wb"));
  if (threads == NULL) return 0;

  smalti_profile* profile;
  size_t steps = 0;
  check(smalti_model_profile(model, &input, 1, 1, &profile));
  for (const smalti_step* step = smalti_profile_steps(profile, &steps); steps-- > 0; ++step) {
    printf("%s %d\n", step->operators, step->threads);
  }
  return 0;
}
