/* Runs a model from C on inputs of all ones, and prints how each output starts.
 * docs/c-api.md shows how to compile it. */

#include <smalti/smalti.h>
#include <stdio.h>
#include <stdlib.h>

static void check(smalti_status status) {
  if (status == SMALTI_OK) return;
  fprintf(stderr, "%s\n", smalti_last_error());
  exit(1);
}

static size_t count_elements(const smalti_tensor* tensor) {
  size_t count = 1;
  for (int32_t axis = 0; axis < tensor->rank; ++axis) count *= (size_t)tensor->shape[axis];
  return count;
}

/* Free axes, such as the batch, get the size 1. */
static smalti_tensor ones(const smalti_value_info* input) {
  const int32_t rank = input->rank > 0 ? input->rank : 0;
  int64_t* shape = calloc((size_t)rank, sizeof(int64_t));
  for (int32_t axis = 0; axis < rank; ++axis) shape[axis] = llabs(input->shape[axis]);
  smalti_tensor tensor = {SMALTI_FLOAT32, rank, shape, NULL};
  float* values = tensor.data = calloc(count_elements(&tensor), sizeof(float));
  for (size_t i = 0; values != NULL && i < count_elements(&tensor); ++i) values[i] = 1;
  return tensor;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: run_model MODEL\n", stderr);
    return 2;
  }
  smalti_model* model;
  check(smalti_model_load(argv[1], NULL, &model));
  size_t input_count;
  const smalti_value_info* takes = smalti_model_inputs(model, &input_count);
  smalti_tensor* inputs = calloc(input_count, sizeof(smalti_tensor));
  for (size_t i = 0; i < input_count; ++i) inputs[i] = ones(&takes[i]);

  smalti_outputs* outputs;
  check(smalti_model_run(model, inputs, input_count, &outputs));

  size_t output_count;
  const smalti_value_info* gives = smalti_model_outputs(model, &output_count);
  for (size_t i = 0; i < output_count; ++i) {
    const smalti_tensor* output = &smalti_outputs_tensors(outputs, NULL)[i];
    printf("%s:", gives[i].name);
    for (size_t j = 0; output->dtype == SMALTI_FLOAT32 && j < 8 && j < count_elements(output);
         ++j) {
      printf(" %g", ((const float*)output->data)[j]);
    }
    putchar('\n');
  }

  for (size_t i = 0; i < input_count; ++i) {
    free((void*)inputs[i].shape);
    free(inputs[i].data);
  }
  free(inputs);
  smalti_outputs_free(outputs);
  smalti_model_free(model);
  return 0;
}
