// smalti._data: images, datasets, the predict job and the command.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/data/image.h"
#include "cli/cli.h"

namespace nb = nanobind;

NB_MODULE(_data, module) {
  nb::module_::import_("smalti._engine");
  smalti::bindings::bind_image(module);
  module.def("main", &smalti::cli::main, nb::call_guard<nb::gil_scoped_release>());
}
