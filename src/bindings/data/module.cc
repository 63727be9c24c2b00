// smalti._data: images, datasets, the predict job and the command.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/common/gil.h"
#include "bindings/data/dataset.h"
#include "bindings/data/image.h"
#include "bindings/data/mosaic.h"
#include "bindings/data/predict.h"
#include "bindings/data/reader.h"
#include "bindings/data/results.h"
#include "cli/cli.h"

namespace nb = nanobind;

namespace {

using Locator = decltype(smalti::cli::Services::locate);

/// The command prints an error's message, and no traceback.
template <class Result, class... Args>
std::function<Result(Args...)> with_plain_errors(const std::function<Result(Args...)>& function) {
  return [&function](Args... arguments) {
    try {
      return function(arguments...);
    } catch (const nb::python_error& error) {
      const nb::gil_scoped_acquire locked;
      throw smalti::Error(nb::str(error.value()).c_str());
    }
  };
}

}  // namespace

NB_MODULE(_data, module) {
  nb::module_::import_("smalti._engine");
  smalti::bindings::guard_exit();
  smalti::bindings::bind_image(module);
  smalti::bindings::bind_dataset(module);
  smalti::bindings::bind_reader(module);
  smalti::bindings::bind_predict(module);
  smalti::bindings::bind_results(module);
  smalti::bindings::bind_mosaic(module);
  // The arguments are bytes, since a file's name need not be UTF-8.
  module.def("main", [](const std::vector<nb::bytes>& arguments, const Locator& locate,
                        const smalti::Tokenizer& tokenize) {
    std::vector<std::string> words;
    words.reserve(arguments.size());
    for (const nb::bytes& argument : arguments) words.emplace_back(argument.c_str());
    const smalti::bindings::WithoutGil unlocked;
    return smalti::cli::main(words, {with_plain_errors(locate), with_plain_errors(tokenize)});
  });
}
