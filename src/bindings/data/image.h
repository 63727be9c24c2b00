#pragma once

#include <nanobind/nanobind.h>

namespace smalti::bindings {

/// Adds decode_image, resize_image and Preprocess.
void bind_image(nanobind::module_& module);

}  // namespace smalti::bindings
