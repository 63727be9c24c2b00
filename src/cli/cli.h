#pragma once

#include <string>
#include <vector>

#include "smalti/predict.h"

namespace smalti::cli {

/// What the Python package lends to the command. The native one has neither.
struct Services {
  /// The folder for a model's name on the hub. A path comes back as it is.
  std::function<std::filesystem::path(const std::filesystem::path&)> locate;
  Tokenizer tokenize;
};

/// Runs the `smalti` command on the arguments after its name, and returns its exit status.
int main(const std::vector<std::string>& arguments, const Services& services = {});

}  // namespace smalti::cli
