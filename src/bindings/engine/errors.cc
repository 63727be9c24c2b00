#include "bindings/engine/errors.h"

#include <string>

#include "base/text.h"
#include "bindings/common/messages.h"
#include "smalti/error.h"

namespace smalti::bindings {
namespace {

namespace nb = nanobind;

template <class E>
nb::object bind_error(nb::module_& module, const char* name, const char* doc, nb::handle bases) {
  const std::string qualified = std::string("smalti.") + name;
  nb::object type =
      nb::steal(PyErr_NewExceptionWithDoc(qualified.c_str(), doc, bases.ptr(), nullptr));
  if (!type.is_valid()) throw nb::python_error();
  module.attr(name) = type;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const E& error) {
          // Messages quote names from files, which need not be UTF-8.
          const std::string text = printable_message(in_python_terms(error.what()));
          const nb::object message =
              nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
          PyErr_SetObject(static_cast<PyObject*>(python_type), message.ptr());
        }
      },
      type.inc_ref().ptr());
  return type;
}

}  // namespace

void bind_errors(nb::module_& module) {
  const nb::object base =
      bind_error<Error>(module, "Error", "The base of Smalti's errors.", PyExc_Exception);
  bind_error<InvalidInputError>(module, "InvalidInputError",
                                "A file, array or option is malformed, or does not fit the rest.",
                                nb::make_tuple(base, nb::handle(PyExc_ValueError)));
  bind_error<UnsupportedError>(module, "UnsupportedError",
                               "The input is valid, but needs something that Smalti lacks.", base);
  bind_error<LimitError>(module, "LimitError", "The input passes a limit on size or nesting.",
                         base);
  bind_error<FileError>(module, "FileError", "The system could not open, read or write a file.",
                        nb::make_tuple(base, nb::handle(PyExc_OSError)));
}

}  // namespace smalti::bindings
