#pragma once

#include <nanobind/nanobind.h>

namespace smalti::bindings {

void bind_model(nanobind::module_& module);

}  // namespace smalti::bindings
