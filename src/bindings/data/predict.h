#pragma once

#include <nanobind/nanobind.h>

namespace smalti::bindings {

/// Adds Dataset, PredictOptions, PredictStream, predict and read_labels.
void bind_predict(nanobind::module_& module);

}  // namespace smalti::bindings
