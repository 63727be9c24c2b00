// What the commands' reports share.
#pragma once

#include <cstdio>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "smalti/predict.h"

namespace smalti::cli {

using Json = nlohmann::ordered_json;

/// Prints an object, with the version of the reports' format added.
void print_json(const Json& report, std::FILE* to = stdout);

/// Text from a file, with the control characters that could steer a terminal replaced.
std::string printable(std::string_view text);

/// Such as "12.3 ms" and "1.5 GB".
std::string duration(double seconds);
std::string byte_count(double bytes);
/// Such as "1 row" and "2 rows".
std::string counted(int64_t count, std::string_view noun);
/// Such as "12.5%".
std::string percent(double part, double whole);

class Table {
 public:
  /// Has a '<' for each column that aligns left, and a '>' for each that aligns right.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  void add(std::vector<std::string> cells);
  void print() const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

/// The seconds of each stage.
Json to_json(const StageTimes& stages);
/// The stage that took longest, idling aside.
std::string_view bottleneck(const StageTimes& stages);

/// Throws unless a trace may be written to `path`: it must be new, or hold an earlier trace.
void check_trace_path(const std::filesystem::path& path);
void write_trace(const std::filesystem::path& path, std::string_view trace);

/// A new folder inside `parent`, which is removed with all in it at the end of the scope.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& parent);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace smalti::cli
