#pragma once

#include <nanobind/nanobind.h>

namespace smalti::bindings {

void bind_results(nanobind::module_& module);

}  // namespace smalti::bindings
