#pragma once

#include <nanobind/nanobind.h>

namespace smalti::bindings {

/// Defines the exception classes, and translates to them in all of Smalti's modules.
void bind_errors(nanobind::module_& module);

}  // namespace smalti::bindings
