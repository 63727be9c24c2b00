/* MXNet 1.x's predict API, served by Smalti. Link with -lmxnet_predict.
 *
 * Each function returns 0, or -1 with a message for MXGetLastError, and then leaves its results
 * untouched. Any thread may use a handle, one at a time.
 *
 * Shapes are passed as `count` keys, where key i has dims[starts[i]] to dims[starts[i + 1] - 1].
 * Element types are numbered as in MXNet: 0 float32, 1 float64, 2 float16, 3 uint8, 4 int32,
 * 5 int8, 6 int64, 7 bool. */
#ifndef MXNET_C_PREDICT_API_H_
#define MXNET_C_PREDICT_API_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#else
#include <stdbool.h>
#endif

#ifndef MXNET_DLL
#define MXNET_DLL
#endif

typedef uint32_t mx_uint;
typedef float mx_float;
typedef void* PredictorHandle;
typedef void* NDListHandle;
typedef void* NDArrayHandle;

/* `array` is good until the callback returns. Read it as a list of one, with MXNDListGet. */
typedef void (*PredMonitorCallback)(const char* name, NDArrayHandle array, void* context);

/* The message of this thread's last failure, which is good until its next. */
MXNET_DLL const char* MXGetLastError(void);

/* Copies the symbol's JSON and the bytes of the .params file, and pays every first-call cost.
 * dev_type 1 is the CPU, and 2 is the GPU dev_id. Labels need no shape. */
MXNET_DLL int MXPredCreate(const char* json, const void* params, int params_size, int dev_type,
                           int dev_id, uint32_t count, const char** keys, const uint32_t* starts,
                           const uint32_t* dims, PredictorHandle* out);

/* The same, with types for the inputs that are not float32. */
MXNET_DLL int MXPredCreateEx(const char* json, const void* params, int params_size, int dev_type,
                             int dev_id, uint32_t count, const char** keys, const uint32_t* starts,
                             const uint32_t* dims, uint32_t type_count, const char** type_keys,
                             const int* types, PredictorHandle* out);

/* The same, with other outputs. Each is named by its node ("fc1") or in full ("fc1_output"). */
MXNET_DLL int MXPredCreatePartialOut(const char* json, const void* params, int params_size,
                                     int dev_type, int dev_id, uint32_t count, const char** keys,
                                     const uint32_t* starts, const uint32_t* dims,
                                     uint32_t output_count, const char** output_keys,
                                     PredictorHandle* out);

/* Fills `out` with `handle_count` handles that share their weights and nothing else. */
MXNET_DLL int MXPredCreateMultiThread(const char* json, const void* params, int params_size,
                                      int dev_type, int dev_id, uint32_t count, const char** keys,
                                      const uint32_t* starts, const uint32_t* dims,
                                      int handle_count, PredictorHandle* out);

/* Makes a second handle, for other shapes, that shares only the weights. Free both. */
MXNET_DLL int MXPredReshape(uint32_t count, const char** keys, const uint32_t* starts,
                            const uint32_t* dims, PredictorHandle handle, PredictorHandle* out);

/* `*dims` lives as long as the handle. Neither call needs a forward pass first. */
MXNET_DLL int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** dims,
                                   uint32_t* rank);
MXNET_DLL int MXPredGetOutputType(PredictorHandle handle, uint32_t index, int* type);

/* Copies exactly `size` elements of the argument's own type, which stay until they are set again.
 * A weight may be set too, at the cost of a new plan. */
MXNET_DLL int MXPredSetInput(PredictorHandle handle, const char* key, const float* data,
                             uint32_t size);

/* Runs the model. The work is finished on return. */
MXNET_DLL int MXPredForward(PredictorHandle handle);

/* Step 0 is the whole model, so `*left` is always 0. */
MXNET_DLL int MXPredPartialForward(PredictorHandle handle, int step, int* left);

/* Copies exactly `size` elements of the output's own type. */
MXNET_DLL int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size);

/* Has each forward pass report every operator's output and, with `all`, every variable too.
 * A NULL callback ends that. */
MXNET_DLL int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback,
                                       void* context, bool all);

MXNET_DLL int MXPredFree(PredictorHandle handle);

/* Reads the bytes of a .params or .nd file, such as a mean image, as float32. */
MXNET_DLL int MXNDListCreate(const char* bytes, int size, NDListHandle* out, uint32_t* length);

/* What it returns lives as long as the list. */
MXNET_DLL int MXNDListGet(NDListHandle list, uint32_t index, const char** key, const float** data,
                          const uint32_t** dims, uint32_t* rank);

MXNET_DLL int MXNDListFree(NDListHandle list);

#ifdef __cplusplus
}
#endif

#endif
