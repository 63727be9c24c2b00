// smalti._engine: models and errors. It loads without Arrow.
#include <nanobind/nanobind.h>

#include "bindings/engine/errors.h"

NB_MODULE(_engine, module) {
  module.attr("__version__") = SMALTI_VERSION;
  smalti::bindings::bind_errors(module);
}
