/* Uses both of the DLL's interfaces. It needs no C library, so a compiler and a linker that follow
 * Microsoft's conventions can build it without Visual Studio's files. */

#include <mxnet/c_predict_api.h>
#include <smalti/smalti.h>

int _fltused; /* NOLINT: the C library would define it */

static const char kSymbol[] =
    "{\"nodes\": [{\"op\": \"null\", \"name\": \"data\", \"inputs\": []},"
    "{\"op\": \"relu\", \"name\": \"y\", \"inputs\": [[0, 0, 0]]}],"
    "\"arg_nodes\": [0], \"heads\": [[1, 0, 0]]}";

int start(void) {
  static const char* keys[] = {"data"};
  static const mx_uint starts[] = {0, 1};
  static const mx_uint sizes[] = {2};
  static float values[] = {-1, 5};
  static const uint64_t no_weights[] = {0x112, 0, 0, 0};
  PredictorHandle handle;
  smalti_model* model;
  if (smalti_model_load("absent.onnx", NULL, &model) != SMALTI_FILE_ERROR) return 1;
  if (MXPredCreate(kSymbol, no_weights, sizeof no_weights, 1, 0, 1, keys, starts, sizes, &handle) ||
      MXPredSetInput(handle, "data", values, 2) || MXPredForward(handle) ||
      MXPredGetOutput(handle, 0, values, 2)) {
    return 2;
  }
  return values[0] == 0 && values[1] == 5 ? 42 : 3;
}
