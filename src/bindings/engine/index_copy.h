#pragma once

#include <nanobind/nanobind.h>

namespace smalti::bindings {

void bind_index_copy(nanobind::module_& module);

}  // namespace smalti::bindings
