#pragma once

#include <nanobind/nanobind.h>

namespace smalti::bindings {

/// TileLibrary, and what it makes.
void bind_mosaic(nanobind::module_& module);

}  // namespace smalti::bindings
