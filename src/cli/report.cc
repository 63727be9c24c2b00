#include "cli/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/os/staged_output.h"
#include "dataset/opening/description.h"
#include "dataset/text.h"
#include "predict/stages.h"

namespace smalti::cli {

namespace fs = std::filesystem;

void print_json(const Json& report, std::FILE* to) {
  Json versioned = {{"format_version", 1}};
  versioned.update(report);
  fmt::print(to, "{}\n",
             versioned.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

Json to_json(const std::vector<LeftOut>& left_out) {
  Json list = Json::array();
  for (const auto& [ending, reason, count] : left_out) {
    list.push_back({{"ending", ending}, {"reason", reason}, {"count", count}});
  }
  return list;
}

std::string left_out_line(const Dataset& dataset) {
  const std::string text = dataset::describe(dataset.left_out());
  return text.empty() ? "" : "left out: " + shown(text) + '\n';
}

std::string duration(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.1f} us", seconds * 1e6);
  if (seconds < 1) return fmt::format("{:.2f} ms", seconds * 1e3);
  if (seconds < 120) return fmt::format("{:.2f} s", seconds);
  return seconds < 7200 ? fmt::format("{:.1f} min", seconds / 60)
                        : fmt::format("{:.1f} h", seconds / 3600);
}

std::string in_command_terms(std::string message) {
  return with_options_as(std::move(message), [](std::string name) {
    std::ranges::replace(name, '_', '-');
    return "--" + name;
  });
}

std::string byte_count(double bytes) {
  if (bytes < 0x1p10) return fmt::format("{:.0f} B", bytes);
  if (bytes < 0x1p20) return fmt::format("{:.1f} KiB", bytes / 0x1p10);
  return bytes < 0x1p30 ? fmt::format("{:.1f} MiB", bytes / 0x1p20)
                        : fmt::format("{:.1f} GiB", bytes / 0x1p30);
}

std::string percent(double part, double whole) {
  return fmt::format("{:.1f}%", whole > 0 ? 100 * part / whole : 0);
}

void Table::add(std::vector<std::string> cells) {
  cells.resize(alignment_.size());
  for (std::string& cell : cells) cell = shown(cell);
  rows_.push_back(std::move(cells));
}

void Table::print(size_t width) const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += alignment_[i] == '<' ? fmt::format("{:<{}}  ", row[i], widths[i])
                                   : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    line.resize(line.find_last_not_of(' ') + 1);
    fmt::print("{}\n", line.size() <= width ? line : fmt::format("{:.{}}~", line, width - 1));
  }
}

Json to_json(const StageTimes& stages) {
  Json seconds;
  for (const job::StageField& stage : job::kStages) {
    seconds[std::string(stage.name)] = stages.*stage.seconds;
  }
  return seconds;
}

void print_stages(const StageTimes& stages, double thread_seconds, int64_t rows) {
  Table table("<>>>");
  const auto add = [&](std::string_view name, double seconds) {
    table.add({std::string(name), duration(seconds), percent(seconds, thread_seconds),
               duration(seconds / static_cast<double>(std::max<int64_t>(rows, 1)))});
  };
  table.add({"stage", "time", "share", "per row"});
  for (const job::StageField& stage : job::kStages) add(stage.name, stages.*stage.seconds);
  add("threads x wall", thread_seconds);
  table.print();
}

void check_trace_path(const fs::path& path) {
  std::error_code ignored;
  if (path.has_parent_path() && !fs::is_directory(path.parent_path(), ignored)) {
    fail<FileError>("cannot create {}: its folder does not exist", path.native());
  }
  if (!fs::exists(path, ignored)) return;
  constexpr std::string_view kStart = R"({"traceEvents")";
  if (!kStart.starts_with(File(path).read_start(kStart.size()))) {
    fail<FileError>("{} exists and is not a trace, so it will not be replaced", path.native());
  }
}

void write_trace(const fs::path& path, std::string_view trace) {
  StagedOutput out(OutputPath(path, {.overwrite = true}));
  out.file().append(trace);
  out.commit();
}

}  // namespace smalti::cli
