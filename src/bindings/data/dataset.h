#pragma once

#include <nanobind/nanobind.h>

namespace smalti::bindings {

/// Opening, reading and writing datasets.
void bind_dataset(nanobind::module_& module);

}  // namespace smalti::bindings
