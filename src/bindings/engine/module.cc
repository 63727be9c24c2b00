// smalti._engine: models, index_copy and errors. It loads without Arrow.
#include <nanobind/nanobind.h>

#include "bindings/engine/errors.h"
#include "bindings/engine/index_copy.h"
#include "bindings/engine/model.h"
#include "threads/pool.h"

NB_MODULE(_engine, module) {
  module.attr("__version__") = SMALTI_VERSION;
  smalti::bindings::bind_errors(module);
  smalti::bindings::bind_model(module);
  smalti::bindings::bind_index_copy(module);
  module.def("wait_for_tasks", &smalti::threads::wait_for_tasks,
             nanobind::call_guard<nanobind::gil_scoped_release>());
}
