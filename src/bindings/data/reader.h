#pragma once

#include <nanobind/nanobind.h>

namespace smalti::bindings {

void bind_reader(nanobind::module_& module);

}  // namespace smalti::bindings
