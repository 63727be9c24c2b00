#pragma once

#include "base/text.h"

namespace smalti::bindings {

/// With options as keyword arguments.
inline std::string in_python_terms(std::string message) {
  return with_options_as(std::move(message), [](const std::string& name) {
    const bool is_flag = name == "overwrite" || name == "resume" || name == "update";
    return name + (is_flag ? "=True" : "=");
  });
}

}  // namespace smalti::bindings
