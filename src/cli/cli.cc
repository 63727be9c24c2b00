#include "cli/cli.h"

#include <arrow/config.h>
#include <fmt/core.h>
#include <parquet/properties.h>

namespace smalti::cli {

int main(const std::vector<std::string>& arguments) {
  if (arguments != std::vector<std::string>{"--version"}) return 2;
  fmt::print("smalti {} (Arrow {}, {})\n", SMALTI_VERSION, arrow::GetBuildInfo().version_string,
             parquet::default_writer_properties()->created_by());
  return 0;
}

}  // namespace smalti::cli
