// smalti._engine: models, index_copy and errors. It loads without Arrow.
#include <nanobind/nanobind.h>

#include "bindings/common/gil.h"
#include "bindings/engine/errors.h"
#include "bindings/engine/index_copy.h"
#include "bindings/engine/model.h"
#include "ops/framework/operator.h"
#include "threads/pool.h"

namespace {

/// The types that each operator's first input may have, for the manual's table.
nanobind::dict operators() {
  nanobind::dict table;
  for (const smalti::ops::Operator* entry : smalti::ops::public_operators()) {
    nanobind::list types;
    for (int code = 0; code <= static_cast<int>(smalti::DType::kFloat64); ++code) {
      const auto dtype = static_cast<smalti::DType>(code);
      if (entry->max_inputs > 0 && entry->types.contains(dtype))
        types.append(std::string(name_of(dtype)).c_str());
    }
    table[std::string(entry->name).c_str()] = types;
  }
  return table;
}

}  // namespace

NB_MODULE(_engine, module) {
  module.attr("__version__") = SMALTI_VERSION;
  smalti::bindings::guard_exit();
  smalti::bindings::bind_errors(module);
  smalti::bindings::bind_model(module);
  smalti::bindings::bind_index_copy(module);
  module.def("operators", operators);
  module.def("wait_for_tasks", &smalti::threads::wait_for_tasks, smalti::bindings::Unlocked());
}
