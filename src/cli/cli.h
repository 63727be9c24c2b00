#pragma once

#include <string>
#include <vector>

namespace smalti::cli {

/// Runs the `smalti` command on the arguments after its name, and returns its exit status.
int main(const std::vector<std::string>& arguments);

}  // namespace smalti::cli
