// What the commands' reports share.
#pragma once

#include <cstdio>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "dataset/text.h"
#include "smalti/predict.h"

namespace smalti::cli {

using Json = nlohmann::ordered_json;

/// Prints an object, with the version of the reports' format added.
void print_json(const Json& report, std::FILE* to = stdout);

using dataset::shown;

/// A library's message, with options as flags.
std::string in_command_terms(std::string message);

Json to_json(const std::vector<LeftOut>& left_out);
/// A whole line, or nothing if no file is left out.
std::string left_out_line(const Dataset& dataset);

/// Such as "12.3 ms" and "1.5 GiB".
std::string duration(double seconds);
std::string byte_count(double bytes);
/// Such as "12.5%".
std::string percent(double part, double whole);

class Table {
 public:
  /// Has a '<' for each column that aligns left, and a '>' for each that aligns right.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  void add(std::vector<std::string> cells);
  /// Longer lines than `width` are cut short.
  void print(size_t width = SIZE_MAX) const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

/// The seconds of each stage.
Json to_json(const StageTimes& stages);

/// Each stage's time, of all the threads' together.
void print_stages(const StageTimes& stages, double thread_seconds, int64_t rows);

/// Throws unless a trace may be written to `path`: it must be new, or hold an earlier trace.
void check_trace_path(const std::filesystem::path& path);
void write_trace(const std::filesystem::path& path, std::string_view trace);

}  // namespace smalti::cli
