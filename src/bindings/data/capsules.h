// Arrow's PyCapsule interface.
#pragma once

#include <nanobind/nanobind.h>

#include "smalti/dataset.h"

namespace smalti::bindings {

namespace nb = nanobind;

/// The pair that `__arrow_c_array__` returns.
nb::object to_capsules(const ArrowBatch& batch);

/// Asks a pyarrow array or record batch for its structs, which live as long as this does.
struct ArrowExport {
  explicit ArrowExport(nb::handle object);

  nb::object capsules;
  ArrowSchema* schema;
  ArrowArray* array;
};

}  // namespace smalti::bindings
