// `doctor`: what this installation and machine are, and whether each GPU agrees with the CPU.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/gpu.h"
#include "base/os/cpu_budget.h"
#include "base/os/processor.h"
#include "checkup/checkup.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "dataset/storage/arrow_version.h"
#include "kernels/low_precision/tiles.h"
#include "kernels/target.h"

namespace smalti::cli {
namespace {

/// Returns how many comparisons failed.
int examine_gpus(Json& report, Table& table) {
  report["gpus"] = Json::array();
  report["no_gpu_because"] = nullptr;
  std::vector<GpuInfo> gpus;
  try {
    gpus = list_gpus();
  } catch (const UnsupportedError& absence) {
    report["no_gpu_because"] = absence.what();
    table.add({"GPU", fmt::format("none ({})", absence.what())});
  }
  int failures = 0;
  for (const GpuInfo& gpu : gpus) {
    const std::string device = fmt::format("cuda:{}", report["gpus"].size());
    const std::string capability = fmt::format("{}.{}", gpu.major, gpu.minor);
    table.add({device, fmt::format("{}, compute capability {}, {}", gpu.name, capability,
                                   byte_count(static_cast<double>(gpu.memory_bytes)))});
    Json checks = Json::array();
    for (const checkup::Comparison& comparison : checkup::comparisons()) {
      const std::string fault = checkup::fault_in(comparison, device);
      failures += fault.empty() ? 0 : 1;
      checks.push_back(
          {{"name", comparison.name}, {"fault", fault.empty() ? Json() : Json(fault)}});
      table.add({fmt::format("  {}", comparison.name),
                 fault.empty() ? std::string(comparison.promise) : "FAILED: " + fault});
    }
    report["gpus"].push_back({{"device", device},
                              {"name", gpu.name},
                              {"compute_capability", capability},
                              {"memory_bytes", gpu.memory_bytes},
                              {"checks", checks}});
  }
  return failures;
}

}  // namespace

void doctor(const Arguments& arguments) {
  std::vector<std::string_view> available;
  for (const kernels::Target target : kernels::available_targets()) {
    available.push_back(name_of(target));
  }
  const std::string_view target = name_of(kernels::current_target());
  const std::optional<int> quota = cgroup_quota();
  std::vector<std::string_view> fast = {"float32"};
  for (const auto weights : {kernels::WeightKind::kBfloat16, kernels::WeightKind::kQuads}) {
    const kernels::Tile* tile = kernels::fastest_tile(weights);
    if (tile != nullptr && tile->speed > 1)
      fast.emplace_back(kernels::Quantization{weights}.name());
  }
  // Arrow is whichever copy the process has loaded; the rest are those of the build.
  std::map<std::string, std::string> libraries = {SMALTI_LIBRARY_VERSIONS};
  libraries["arrow"] = dataset::arrow_version();

  Json report = {{"version", SMALTI_VERSION},
                 {"cpu_budget", cpu_budget()},
                 {"cgroup_quota", quota ? Json(*quota) : Json()},
                 {"processor", processor_name()},
                 {"fast_precisions", fast},
                 {"instruction_set", target},
                 {"available_instruction_sets", available},
                 {"libraries", libraries}};
  Table table("<<");
  table.add({"smalti", SMALTI_VERSION});
  table.add({"CPU budget", fmt::format("{} (cgroup quota: {})", cpu_budget(),
                                       quota ? fmt::to_string(*quota) : "none")});
  table.add({"processor", processor_name()});
  table.add({"fast precisions",
             fmt::format("{} (with {})", fmt::join(fast, ", "), Calibration::instructions_here())});
  table.add({"instruction set", fmt::format("{} (of {})", target, fmt::join(available, ", "))});
  for (const auto& [name, version] : libraries) table.add({name, version});
  const int failures = examine_gpus(report, table);
  arguments.json ? print_json(report) : table.print();
  if (failures > 0) fail<Error>("{} of a GPU with the CPU failed", counted(failures, "comparison"));
}

}  // namespace smalti::cli
