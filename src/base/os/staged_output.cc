#include "base/os/staged_output.h"

#include <algorithm>
#include <random>

#include "base/fail.h"

namespace smalti {
namespace {

namespace fs = std::filesystem;

/// Follows even a link whose target has yet to be made.
fs::path resolved(const fs::path& given) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  fs::path path = fs::absolute(given, error);
  for (int links = 0; !error && links < kMostLinks; ++links) {
    path = fs::weakly_canonical(path, error);
    if (!path.has_filename()) path = path.parent_path();
    if (std::error_code absent; !error && !fs::is_symlink(path, absent)) return path;
    if (!error) path = path.parent_path() / fs::read_symlink(path, error);
  }
  fail<FileError>("cannot create {}: {}", given.native(),
                  error ? error.message() : "its links form a loop");
}

/// Other than what is being staged there.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (!entry->path().filename().native().starts_with(kStagedPrefix)) entries.push_back(*entry);
  }
  if (error) fail<FileError>("cannot list {}: {}", folder.native(), error.message());
  return entries;
}

}  // namespace

void check_not_input(const fs::path& output, const fs::path& input) {
  std::error_code ignored;
  if (!fs::exists(output, ignored)) return;
  for (fs::path path = fs::canonical(input, ignored); path.has_relative_path();
       path = path.parent_path()) {
    require(!fs::equivalent(output, path, ignored),
            "the output {} would replace the input {}; write to another path", output.native(),
            input.native());
  }
}

OutputPath::OutputPath(const fs::path& path, Rules rules) : name_(path), rules_(std::move(rules)) {
  require(!path.empty(), "expected a path to write, but it is empty");
  path_ = resolved(path);
  for (const fs::path& input : rules_.inputs) check_not_input(path, input);
  check();
  std::error_code ignored;
  if (!is_folder() && !fs::is_directory(path_.parent_path(), ignored)) {
    fail<FileError>("cannot create {}: there is no folder {}", name_, path_.parent_path().native());
  }
  if (!is_folder() && is_fixed_in_place(path_)) {
    fail<FileError>("cannot replace {}: it is a mount point, or its folder is read-only", name_);
  }
}

bool OutputPath::check() const {
  std::error_code ignored;
  const fs::file_status status = fs::status(path_, ignored);
  if (!fs::exists(status)) return false;
  if (status.type() != (is_folder() ? fs::file_type::directory : fs::file_type::regular)) {
    fail<FileError>("{} exists and is not a {}", name_, is_folder() ? "folder" : "regular file");
  }
  const std::vector<fs::path> entries = is_folder() ? entries_of(path_) : std::vector<fs::path>();
  if (is_folder() && entries.empty()) return false;
  if (!rules_.overwrite) {
    fail<FileError>("{} exists; pass the option overwrite to replace it{}", name_,
                    rules_.other_way);
  }
  if (const auto other = std::ranges::find_if_not(entries, rules_.wrote); other != entries.end()) {
    fail<FileError>("{} will not be replaced, as Smalti did not write {}", name_, other->native());
  }
  return true;
}

fs::path OutputPath::staging_folder() const {
  // Replacing the working folder would leave the user's shell in a deleted one.
  std::error_code ignored;
  const bool stays =
      is_folder() && (is_fixed_in_place(path_) || fs::equivalent(path_, ".", ignored));
  return stays ? path_ : path_.parent_path();
}

void OutputPath::publish(const fs::path& staged) const {
  const bool replaces = check();
  if (staged.parent_path() == path_) return move_entries_in(staged);
  copy_access(path_, staged);
  std::error_code ignored;
  if (!is_folder() || !fs::exists(path_, ignored)) return rename_file(staged, path_, replaces);
  exchange_files(staged, path_);
  fs::remove_all(staged, ignored);
}

void OutputPath::move_entries_in(const fs::path& staged) const {
  const std::vector<fs::path> entries = entries_of(staged);
  for (const fs::path& old : entries_of(path_)) {
    rename_file(old, staged / ("old-" + old.filename().native()), /*replace=*/false);
  }
  for (const fs::path& entry : entries) {
    rename_file(entry, path_ / entry.filename(), /*replace=*/false);
  }
}

StagedOutput::StagedOutput(OutputPath output, const fs::path& folder) : output_(std::move(output)) {
  std::random_device random;
  path_ = (folder.empty() ? output_.staging_folder() : folder) /
          fmt::format("{}{:08x}{:08x}", kStagedPrefix, random(), random());
  if (!output_.is_folder()) {
    file_.emplace(path_, File::Mode::kAppend);
  } else if (std::error_code error; !fs::create_directories(path_, error)) {
    fail<FileError>("cannot create {}: {}", output_.path().native(), error.message());
  }
  copy_access(output_.path(), path_);  // what replaces a private file is private from the start
}

StagedOutput::~StagedOutput() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void StagedOutput::commit() {
  if (file_) file_->sync();
  output_.publish(path_);
}

}  // namespace smalti
