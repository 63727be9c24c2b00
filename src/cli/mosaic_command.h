// `smalti mosaic`. It has many options of its own, so it describes them for the parser.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/commands.h"

namespace smalti::cli {

struct OptionSpec {
  const char* name;
  /// What the help shows for the value. A flag has none.
  const char* value;
  const char* help;
  /// Throws InvalidInputError if the value is malformed.
  std::function<void(const std::string&)> take;
  bool repeats = false;
};

struct OptionGroup {
  const char* title;
  std::vector<OptionSpec> options;
};

/// The options write into `arguments`.
std::vector<OptionGroup> mosaic_options(Arguments& arguments);

/// Throws InvalidInputError if the options are out of range, or do not go together.
void check_mosaic_usage(const Arguments& arguments);

void make_mosaic(const Arguments& arguments);

}  // namespace smalti::cli
