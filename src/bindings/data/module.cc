// smalti._data: images, datasets, the predict job and the command.
#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include "bindings/common/gil.h"
#include "bindings/data/dataset.h"
#include "bindings/data/image.h"
#include "bindings/data/mosaic.h"
#include "bindings/data/predict.h"
#include "bindings/data/reader.h"
#include "cli/cli.h"

namespace nb = nanobind;

NB_MODULE(_data, module) {
  nb::module_::import_("smalti._engine");
  smalti::bindings::guard_exit();
  smalti::bindings::bind_image(module);
  smalti::bindings::bind_dataset(module);
  smalti::bindings::bind_reader(module);
  smalti::bindings::bind_predict(module);
  smalti::bindings::bind_mosaic(module);
  // The arguments are bytes, since a file's name need not be UTF-8.
  module.def("main", [](const std::vector<nb::bytes>& arguments) {
    std::vector<std::string> words;
    words.reserve(arguments.size());
    for (const nb::bytes& argument : arguments) words.emplace_back(argument.c_str());
    const smalti::bindings::WithoutGil unlocked;
    return smalti::cli::main(words);
  });
}
