#pragma once

#include "base/text.h"

namespace smalti::bindings {

/// With options as keyword arguments.
inline std::string in_python_terms(std::string message) {
  return with_options_as(std::move(message), [](const std::string& name) {
    return name + (name == "overwrite" || name == "resume" ? "=True" : "=");
  });
}

}  // namespace smalti::bindings
