/* Smalti's C interface, which is binary-stable: functions are added, and no struct changes.
 *
 *   smalti_model* model;
 *   smalti_outputs* outputs;
 *   const int64_t shape[] = {1, 3, 224, 224};
 *   const smalti_tensor image = {SMALTI_FLOAT32, 4, shape, pixels};
 *   if (smalti_model_load("resnet50.onnx", NULL, &model) != SMALTI_OK ||
 *       smalti_model_run(model, &image, 1, &outputs) != SMALTI_OK) {
 *     fprintf(stderr, "%s\n", smalti_last_error());
 *   }
 *
 * A call that fails returns a status other than SMALTI_OK and leaves its results untouched. Any
 * number of threads may use one model at once. Each _free takes NULL. What a handle returns by
 * pointer lives as long as the handle does; no handle depends on another. */
#ifndef SMALTI_SMALTI_H
#define SMALTI_SMALTI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */

typedef enum smalti_status {
  SMALTI_OK = 0,
  SMALTI_INVALID_INPUT = 1, /* malformed, or does not fit the rest */
  SMALTI_UNSUPPORTED = 2,   /* valid, but needs something that Smalti lacks */
  SMALTI_LIMIT = 3,         /* passes a limit, or memory ran out */
  SMALTI_FILE_ERROR = 4,
  SMALTI_CANCELLED = 5,
  SMALTI_INTERNAL_ERROR = 6
} smalti_status;

/* Such as "0.2.0". */
const char* smalti_version(void);
/* The message of this thread's last failure, which is good until its next. */
const char* smalti_last_error(void);

/* Tensors */

typedef int32_t smalti_dtype;
enum {
  SMALTI_BOOL = 0,
  SMALTI_INT8 = 1,
  SMALTI_INT16 = 2,
  SMALTI_INT32 = 3,
  SMALTI_INT64 = 4,
  SMALTI_UINT8 = 5,
  SMALTI_UINT16 = 6,
  SMALTI_UINT32 = 7,
  SMALTI_UINT64 = 8,
  SMALTI_FLOAT16 = 9,
  SMALTI_FLOAT32 = 10,
  SMALTI_FLOAT64 = 11
};

/* A dense, row-major array that somebody else owns. `data` is aligned for its type. */
typedef struct smalti_tensor {
  smalti_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  void* data;
} smalti_tensor;

/* Loading */

typedef struct smalti_options smalti_options;
typedef struct smalti_model smalti_model;

smalti_status smalti_options_create(smalti_options** options);
void smalti_options_free(smalti_options* options);
/* The most threads that one run may use; 0, the default, means the whole pool. */
smalti_status smalti_options_set_threads(smalti_options* options, int threads);
/* Fixes the threads of the steps that cover an operator type or a node name; 0 means all. */
smalti_status smalti_options_set_op_threads(smalti_options* options, const char* name, int threads);
smalti_status smalti_options_set_device(smalti_options* options, const char* device);
/* "float32", the default, "bfloat16" or "int8". */
smalti_status smalti_options_set_precision(smalti_options* options, const char* precision);
/* Runs as `smalti calibrate` found. Takes the path of its file, or the JSON in it. */
smalti_status smalti_options_set_calibration(smalti_options* options, const char* calibration);
/* An MXNet model's .params file. By default it is looked for beside the symbol. */
smalti_status smalti_options_set_weights(smalti_options* options, const char* path);
/* Names any of the model's values as its next output, in place of those that it declares. */
smalti_status smalti_options_add_output(smalti_options* options, const char* name);

/* Takes an ONNX file, an MXNet symbol or a checkpoint's folder. `options` may be NULL. On Windows,
 * paths are UTF-8. */
smalti_status smalti_model_load(const char* path, const smalti_options* options,
                                smalti_model** model);
/* The same from a copy of `bytes`. */
smalti_status smalti_model_from_bytes(const void* bytes, size_t size, const smalti_options* options,
                                      smalti_model** model);
void smalti_model_free(smalti_model* model);

/* Describing */

typedef struct smalti_value_info {
  const char* name;
  smalti_dtype dtype;
  int32_t rank;         /* -1 if the model does not state it */
  const int64_t* shape; /* -1 for a free axis */
} smalti_value_info;

/* Each returns an array, and stores its length in `count`. */
const smalti_value_info* smalti_model_inputs(const smalti_model* model, size_t* count);
const smalti_value_info* smalti_model_outputs(const smalti_model* model, size_t* count);

/* Running. Inputs come in the model's order, and are read in place. */

typedef struct smalti_outputs smalti_outputs;

/* Pays every first-call cost for inputs of these shapes, whose `data` is not read. If the model
 * fixes all its shapes, `count` may be 0. */
smalti_status smalti_model_prepare(const smalti_model* model, const smalti_tensor* inputs,
                                   size_t count);
/* The work is finished on return. */
smalti_status smalti_model_run(const smalti_model* model, const smalti_tensor* inputs, size_t count,
                               smalti_outputs** outputs);
/* Returns an array in the model's order, and stores its length in `count` unless that is NULL. */
const smalti_tensor* smalti_outputs_tensors(const smalti_outputs* outputs, size_t* count);
void smalti_outputs_free(smalti_outputs* outputs);

/* Running in the background */

typedef struct smalti_future smalti_future;
/* Called once, on the thread that ends or cancels a run. It gets a handle of its own, which is good
 * until it returns and is not to be freed. It must not wait for another run. */
typedef void (*smalti_callback)(const smalti_future* future, void* context);

/* In seconds. */
typedef struct smalti_timing {
  double queued;
  double compute;
  double transfer;
} smalti_timing;

/* Queues a run. The inputs' elements must stay as they are until it is done. `on_done` may be NULL,
 * and so may `future`. */
smalti_status smalti_model_submit(const smalti_model* model, const smalti_tensor* inputs,
                                  size_t count, smalti_callback on_done, void* context,
                                  smalti_future** future);
/* Waits, then gives the run's outputs or its failure. */
smalti_status smalti_future_get(const smalti_future* future, smalti_outputs** outputs);
/* Waits, then says where the time went. */
smalti_timing smalti_future_timing(const smalti_future* future);
int smalti_future_done(const smalti_future* future);
/* Withdraws a run that has not started. Returns whether the run is now withdrawn. */
int smalti_future_cancel(smalti_future* future);
/* Waits for the run, so that its inputs may then be released, but not for its callback. */
void smalti_future_free(smalti_future* future);

/* Profiling */

typedef struct smalti_profile smalti_profile;

/* A kernel that covers one or more of the model's nodes, whose names are joined by "+". */
typedef struct smalti_step {
  const char* nodes;
  const char* operators;
  const char* kernel;
  int32_t threads;
  double flops;
  double seconds; /* the mean over the runs */
} smalti_step;

/* Warms the model up, then times each step of `runs` runs. */
smalti_status smalti_model_profile(const smalti_model* model, const smalti_tensor* inputs,
                                   size_t count, int runs, smalti_profile** profile);
const smalti_step* smalti_profile_steps(const smalti_profile* profile, size_t* count);
/* The mean wall time of a whole run. */
double smalti_profile_seconds(const smalti_profile* profile);
/* The runs in Chrome's trace format. */
const char* smalti_profile_trace(const smalti_profile* profile);
void smalti_profile_free(smalti_profile* profile);

/* index_copy, as smalti/index_copy.h describes it */

/* out = old, with the slices that `index` names along `axis` taken from `rows`. `out` may be
 * `old`. */
smalti_status smalti_index_copy(const smalti_tensor* old, const smalti_tensor* index,
                                const smalti_tensor* rows, int64_t axis, const smalti_tensor* out);

/* Splits `grad` between `old` and `rows`. Each gradient is skipped if its tensor is NULL, and
 * otherwise written or, if its flag is not 0, added to what the tensor holds. */
smalti_status smalti_index_copy_backward(const smalti_tensor* grad, const smalti_tensor* index,
                                         int64_t axis, const smalti_tensor* of_old,
                                         int accumulate_old, const smalti_tensor* of_rows,
                                         int accumulate_rows);

/* NOLINTEND(modernize-use-using) */

#ifdef __cplusplus
}
#endif

#endif
