/* Drives all of smalti.h from C, on a model of y = 2 x. tests/capi/test_programs.py compiles it. */
#include <mxnet/c_predict_api.h>
#include <smalti/smalti.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition)                                                             \
  if (!(condition)) {                                                                 \
    fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, smalti_last_error()); \
    exit(1);                                                                          \
  }

static float values[] = {1, 2, 3, 4, 5, 6};
static const int64_t shape[] = {2, 3};
static const smalti_tensor input = {SMALTI_FLOAT32, 2, shape, values};

static int failed_with(smalti_status status, smalti_status expected, const char* text) {
  return status == expected && strstr(smalti_last_error(), text) != NULL;
}

static void expect_doubled(smalti_outputs* outputs) {
  size_t count = 0;
  const smalti_tensor* y = smalti_outputs_tensors(outputs, &count);
  EXPECT(count == 1 && y->dtype == SMALTI_FLOAT32 && y->rank == 2 && y->shape[0] == 2);
  for (int i = 0; i < 6; ++i) EXPECT(((const float*)y->data)[i] == 2 * values[i]);
  smalti_outputs_free(outputs);
}

static smalti_model* load(const char* path) {
  smalti_options* options = NULL;
  smalti_model* model = NULL;
  EXPECT(failed_with(smalti_model_load("absent.onnx", NULL, &model), SMALTI_FILE_ERROR, "absent"));
  EXPECT(failed_with(smalti_model_from_bytes("{", 1, NULL, &model), SMALTI_INVALID_INPUT, "JSON"));
  EXPECT(smalti_options_create(&options) == SMALTI_OK);
  EXPECT(smalti_options_set_device(options, "abacus") == SMALTI_OK);
  EXPECT(smalti_model_load(path, options, &model) != SMALTI_OK && model == NULL);
  EXPECT(smalti_options_set_device(options, "cpu") == SMALTI_OK);
  EXPECT(smalti_options_set_weights(options, "net.params") == SMALTI_OK);
  EXPECT(failed_with(smalti_model_load(path, options, &model), SMALTI_INVALID_INPUT, "MXNet"));
  EXPECT(smalti_options_set_weights(options, "") == SMALTI_OK);
  EXPECT(smalti_options_set_threads(options, 1) == SMALTI_OK);
  EXPECT(smalti_options_set_op_threads(options, "Add", 1) == SMALTI_OK);
  EXPECT(smalti_model_load(path, options, &model) == SMALTI_OK);
  EXPECT(smalti_options_add_output(options, "z") == SMALTI_OK);
  EXPECT(failed_with(smalti_model_load(path, options, &model), SMALTI_INVALID_INPUT, "\"z\""));
  smalti_options_free(options);

  size_t count = 0;
  const smalti_value_info* x = smalti_model_inputs(model, &count);
  EXPECT(count == 1 && strcmp(x->name, "x") == 0 && x->dtype == SMALTI_FLOAT32);
  EXPECT(x->rank == 2 && x->shape[0] == -1 && x->shape[1] == 3);
  EXPECT(smalti_model_outputs(model, &count)->rank == -1 && count == 1);
  return model;
}

static void run(const smalti_model* model) {
  smalti_outputs* outputs = NULL;
  smalti_tensor bad = {SMALTI_FLOAT32, 2, shape, NULL};
  EXPECT(smalti_model_prepare(model, &bad, 1) == SMALTI_OK);
  EXPECT(failed_with(smalti_model_prepare(model, NULL, 0), SMALTI_INVALID_INPUT, "must be given"));
  EXPECT(failed_with(smalti_model_run(model, &bad, 1, &outputs), SMALTI_INVALID_INPUT, "NULL"));
  bad.data = (char*)values + 1;
  EXPECT(failed_with(smalti_model_run(model, &bad, 1, &outputs), SMALTI_INVALID_INPUT, "aligned"));
  bad.dtype = 99;
  EXPECT(failed_with(smalti_model_run(model, &bad, 1, &outputs), SMALTI_INVALID_INPUT, "dtype 99"));
  EXPECT(failed_with(smalti_model_run(model, NULL, 0, &outputs), SMALTI_INVALID_INPUT, "takes 1"));
  EXPECT(failed_with(smalti_model_run(NULL, &input, 1, &outputs), SMALTI_INVALID_INPUT, "NULL"));
  EXPECT(outputs == NULL && smalti_model_run(model, &input, 1, &outputs) == SMALTI_OK);
  expect_doubled(outputs);
}

static void on_done(const smalti_future* future, void* calls) {
  smalti_outputs* outputs = NULL;
  EXPECT(smalti_future_get(future, &outputs) == SMALTI_OK);
  expect_doubled(outputs);
  atomic_fetch_add((atomic_int*)calls, 1);
}

static void submit(const smalti_model* model) {
  static atomic_int calls;
  smalti_future* future = NULL;
  smalti_outputs* outputs = NULL;
  EXPECT(smalti_model_submit(model, &input, 1, on_done, &calls, NULL) == SMALTI_OK);
  EXPECT(smalti_model_submit(model, &input, 1, on_done, &calls, &future) == SMALTI_OK);
  EXPECT(smalti_future_get(future, &outputs) == SMALTI_OK && smalti_future_done(future));
  EXPECT(smalti_future_timing(future).compute > 0 && !smalti_future_cancel(future));
  smalti_future_free(future);
  expect_doubled(outputs);
  while (atomic_load(&calls) < 2) continue;

  const smalti_tensor flat = {SMALTI_FLOAT32, 1, shape, values};
  EXPECT(smalti_model_submit(model, &flat, 1, NULL, NULL, &future) == SMALTI_OK);
  const smalti_status expected =
      smalti_future_cancel(future) ? SMALTI_CANCELLED : SMALTI_INVALID_INPUT;
  EXPECT(smalti_future_get(future, &outputs) == expected);
  smalti_future_free(future);
}

static void profile(const smalti_model* model) {
  smalti_profile* taken = NULL;
  size_t count = 0;
  EXPECT(smalti_model_profile(model, &input, 1, 2, &taken) == SMALTI_OK);
  const smalti_step* step = smalti_profile_steps(taken, &count);
  EXPECT(count == 1 && strcmp(step->operators, "Add") == 0 && step->threads == 1);
  EXPECT(step->seconds <= smalti_profile_seconds(taken));
  EXPECT(strstr(smalti_profile_trace(taken), step->nodes) != NULL);
  smalti_profile_free(taken);
}

static void index_copy(void) {
  int32_t positions[] = {2, -1};
  float old[] = {1, 2, 3};
  float rows[] = {8, 9};
  const smalti_tensor index = {SMALTI_INT32, 1, &shape[0], positions};
  const smalti_tensor whole = {SMALTI_FLOAT32, 1, &shape[1], old};
  const smalti_tensor part = {SMALTI_FLOAT32, 1, &shape[0], rows};
  EXPECT(smalti_index_copy(&whole, &index, &part, 0, &whole) == SMALTI_OK && old[2] == 9);
  EXPECT(smalti_index_copy_backward(&whole, &index, 0, NULL, 0, &part, 1) == SMALTI_OK);
  EXPECT(rows[0] == 8 && rows[1] == 18);
  EXPECT(smalti_index_copy_backward(&whole, &index, 0, &whole, 0, NULL, 0) == SMALTI_OK);
  EXPECT(old[1] == 2 && old[2] == 0);
  positions[1] = 3;
  EXPECT(failed_with(smalti_index_copy(&whole, &index, &part, 0, &whole), SMALTI_INVALID_INPUT,
                     "index 3 at position 1"));
  EXPECT(old[2] == 0);
}

int main(int argc, char** argv) {
  EXPECT(argc == 2);
  smalti_model* model = load(argv[1]);
  run(model);
  submit(model);
  profile(model);
  smalti_model_free(model);
  index_copy();
  EXPECT(MXPredForward(NULL) == -1 && strstr(MXGetLastError(), "NULL") != NULL);
  puts(smalti_version());
  return 0;
}
