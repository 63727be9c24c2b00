#include "dataset/opening/listing.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/interruption.h"
#include "dataset/opening/survey.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/storage/zip_archive.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

namespace fs = std::filesystem;
using Fit = Scope::Fit;

constexpr auto kSystemFolders = std::to_array<std::string_view>(
    {"@eadir", "@recycle", "@recently-snapshot", "#recycle", "#snapshot", "$recycle.bin",
     "recycler", "system volume information", "lost+found", "__macosx", "__pycache__",
     "_temporary"});

constexpr size_t kDeepestPath = 256;

/// The folder of such a table also keeps rows that were deleted, replaced or never committed.
struct LoggedTable {
  std::string_view name;
  std::string_view log;
  std::string_view live_files;
};

constexpr LoggedTable kIceberg = {"an Iceberg", "metadata",
                                  "pyiceberg's table.scan().plan_files()"};
constexpr auto kLoggedTables = std::to_array<LoggedTable>({
    {"a Delta", "_delta_log", "deltalake.DeltaTable(path).file_uris()"},
    {"a Hudi", ".hoodie", "Spark's DataFrame.inputFiles()"},
    {"a Spark streaming", "_spark_metadata", "Spark's DataFrame.inputFiles()"},
});

[[noreturn]] void refuse_table(const LoggedTable& table, const std::string& location) {
  fail<UnsupportedError>(
      "{} holds {} table, or part of one, whose files include rows that are no longer live. Read "
      "it with its own library and pass the Arrow table or, if no rows are deleted within files, "
      "pass the list of files from {}",
      location, table.name, table.live_files);
}

bool is_pattern(const std::string& text) { return text.find_first_of("*?[") != std::string::npos; }

class Lister {
 public:
  Lister(Listing& listing, size_t base_length, Omissions& left_out)
      : listing_(listing), base_length_(base_length), left_out_(left_out) {}

  void walk(const fs::path& folder) {
    std::error_code error;
    bool is_empty = true;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
      Interruption::check();
      std::error_code ignored;
      const bool is_folder = entry->is_directory(ignored);
      parts_.push_back(entry->path().filename());
      if (is_wanted(is_folder)) {
        is_empty &= parts_.back() == "Thumbs.db" || parts_.back() == "desktop.ini";
        if (!is_folder) {
          add(entry->path());
        } else if (entry->is_symlink(ignored) && leads_back(*entry)) {
          left_out_.add("/", "a link to a folder above it");
        } else {
          walk(*entry);
        }
      }
      parts_.pop_back();
    }
    if (error) fail<FileError>("cannot list {}: {}", folder.native(), error.message());
    if (is_empty && !parts_.empty())
      listing_.empty_folders.push_back(folder.native().substr(top()) + '/');
  }

  /// One listing of all that lies below a pattern's fixed start is quicker than a walk.
  void list(const std::shared_ptr<const Remote>& remote) {
    const std::string& top_folder = listing_.scope.folder;
    for (const auto& [path, stamp] :
         remote->files_in(top_folder.substr(0, top_folder.size() - 1))) {
      if (!is_wanted(path)) continue;
      DataFile& file = add(path);
      file.stamp = stamp;
      file.remote = remote;
    }
  }

  void list(const std::shared_ptr<const ZipArchive>& zip) {
    // To tell the kind of a file with no ending, all of it is unpacked.
    constexpr int64_t kLargestUnnamed = 64 << 20;
    const std::vector<ZipArchive::Member>& members = zip->members();
    for (auto member = members.begin(); member != members.end(); ++member) {
      const std::string& name = member->name;
      const std::string path = listing_.scope.folder.native() + name;
      if (name.empty() || !is_wanted(path)) continue;
      const Format format = format_by_ending(name).value_or(Format::kText);
      if (name.ends_with('/')) {
        if (member + 1 == members.end() || !member[1].name.starts_with(name))
          listing_.empty_folders.push_back(name);
      } else if (format != Format::kImages && !is_metadata_name(name) &&
                 (format != Format::kText || member->bytes > kLargestUnnamed)) {
        left_out_.add(name, "in a zip file, which has to be unpacked for them");
      } else {
        if (format == Format::kImages) member->check_readable();
        DataFile& file = add(path);
        file.stamp = member->stamp();
        file.zip = zip;
      }
    }
  }

 private:
  /// For storage that gives whole paths, and no tree.
  bool is_wanted(const std::string& path) {
    parts_.clear();
    bool is_in = true;
    for (size_t at = top(), end = 0; is_in && end != std::string::npos; at = end + 1) {
      end = path.find('/', at);
      parts_.push_back(path.substr(at, end - at));
      const auto known = folders_.find(path.substr(0, end));
      is_in = known != folders_.end() ? known->second : is_wanted(end != std::string::npos);
      if (end != std::string::npos) folders_[path.substr(0, end)] = is_in;
      require(parts_.size() <= kDeepestPath, "a path has more than {} folders", kDeepestPath);
    }
    return is_in;
  }
  size_t top() const { return listing_.scope.folder.native().size(); }

  /// Whether `link` leads to a folder that holds it: following it would never end.
  static bool leads_back(const fs::path& link) {
    std::error_code ignored;
    const fs::path target = fs::canonical(link, ignored) / "";
    for (fs::path above = link.parent_path(); above.has_relative_path();
         above = above.parent_path()) {
      if ((fs::canonical(above, ignored) / "").native().starts_with(target.native())) return true;
    }
    return false;
  }

  bool is_wanted(bool is_folder) {
    const std::string& name = parts_.back();
    const Scope& scope = listing_.scope;
    for (const LoggedTable& table : kLoggedTables) {
      if (is_folder && name == table.log) refuse_table(table, listing_.name);
    }
    if (parts_.size() > 1 && parts_.end()[-2] == kIceberg.log && name.ends_with(".metadata.json")) {
      refuse_table(kIceberg, listing_.name);
    }
    const Fit fit = scope.pattern.empty() ? Fit::kYes : scope.fit(parts_);
    if (fit == Fit::kNo || (fit == Fit::kOnlyBelow && !is_folder)) return false;
    if (std::ranges::count(scope.pattern, name) > 0) return true;
    const char* reason = name.starts_with('.')        ? "hidden"
                         : !is_folder                 ? nullptr
                         : name.ends_with(".partial") ? "written by Smalti"
                         : is_system_folder(name)     ? "the system's own"
                                                      : nullptr;
    if (reason != nullptr) left_out_.add(is_folder ? "/" : name, reason);
    return reason == nullptr;
  }

  DataFile& add(const fs::path& path) {
    const bool is_in_folder = listing_.kind == Listing::Kind::kFolder;
    const std::string& text = path.native();
    return listing_.files.emplace_back(
        DataFile{.path = path,
                 .root_length = is_in_folder ? top() : text.rfind('/') + 1,
                 .name = text.substr(is_in_folder ? top() : base_length_),
                 .is_in_folder = is_in_folder});
  }

  Listing& listing_;
  size_t base_length_;
  Omissions& left_out_;
  /// Of the entry at hand, below the scope's folder.
  std::vector<std::string> parts_;
  /// Whether each is wanted.
  std::map<std::string, bool> folders_;
};

/// A partition, or Iceberg's folder of data, has its log further up.
void check_no_log_above(const Listing& listing) {
  std::error_code ignored;
  for (fs::path folder = fs::canonical(listing.scope.folder, ignored); !folder.empty();
       folder = folder.parent_path()) {
    for (const LoggedTable& table : kLoggedTables) {
      if (fs::is_directory(folder / table.log, ignored)) refuse_table(table, listing.name);
    }
    for (fs::directory_iterator entry(folder / kIceberg.log, ignored), end; entry != end;
         entry.increment(ignored)) {
      if (entry->path().native().ends_with(".metadata.json")) refuse_table(kIceberg, listing.name);
    }
    const std::string name = folder.filename();
    if (name != "data" && name.find('=') == std::string::npos) return;
  }
}

/// `text` is a folder or a pattern, whose first `literal` bytes have no wildcards.
Scope scope_of(const std::string& text, size_t literal, bool is_folder) {
  if (is_folder) return {text.ends_with('/') ? text : text + '/'};
  const size_t fixed = text.rfind('/', text.find_first_of("*?[", literal)) + 1;
  Scope scope{text.substr(0, fixed)};
  for (const fs::path& part : fs::path(text.substr(fixed))) {
    if (!part.empty() && part != ".") scope.pattern.push_back(part);
  }
  return scope;
}

}  // namespace

bool is_system_folder(const std::string& name) {
  return std::ranges::count(kSystemFolders, lower_case(name)) > 0;
}

void list_members(Listing& listing, std::vector<DataFile>& zips, Omissions& left_out) {
  const bool is_one = listing.kind == Listing::Kind::kFile;
  listing.files.clear();
  listing.empty_folders.clear();
  for (DataFile& zip : zips) {
    Listing inner = {Listing::Kind::kFolder, zip.name, {zip.path.native() + '/'}};
    try {
      if (zip.remote) zip.tag = zip.remote->tag_of(zip.path);
      Lister(inner, zip.base_length, left_out).list(std::make_shared<const ZipArchive>(zip));
    } catch (...) {
      rethrow_as_error(zip.path.native());
    }
    for (DataFile& file : inner.files) file.base_length = zip.base_length;
    if (is_one) {
      listing = std::move(inner);
      return;
    }
    for (DataFile& file : inner.files) {
      file.name = zip.name + '/' + file.name;
      file.root_length = zip.root_length;
      file.is_in_folder = zip.is_in_folder;
      listing.files.push_back(std::move(file));
    }
  }
}

Listing list_files(const fs::path& location, const fs::path& base, Omissions& left_out) {
  const std::string given = without_file_scheme(location);
  require(!given.empty(), "expected the path of a dataset, but it is empty");
  std::error_code ignored;
  std::string text = base / given;
  const fs::file_status status = fs::status(text, ignored);
  std::shared_ptr<const Remote> remote;
  if (!fs::exists(status) && is_uri(given)) {
    remote = std::make_shared<Remote>(given);
    text = remote->path();
  }
  Listing listing{.name = remote ? text : given};
  const size_t base_length = text.size() - listing.name.size();

  const bool has_wildcards = !fs::exists(status) && is_pattern(listing.name);
  const auto stamp = remote && !has_wildcards ? remote->stamp_of(text) : std::nullopt;
  if (stamp || !(remote || has_wildcards || fs::is_directory(status))) {
    listing.files.push_back(
        {text, text.rfind('/') + 1, listing.name, stamp ? *stamp : stamp_of(text), remote});
    listing.files.back().base_length = base_length;
    return listing;
  }
  listing.kind = has_wildcards ? Listing::Kind::kPattern : Listing::Kind::kFolder;
  listing.scope = scope_of(text, base_length, !has_wildcards);
  Lister lister(listing, base_length, left_out);
  if (remote) {
    lister.list(remote);
  } else if (fs::is_directory(listing.scope.folder, ignored)) {
    check_no_log_above(listing);
    lister.walk(listing.scope.folder);
  }
  if (has_wildcards && listing.files.empty()) fail<FileError>("no file matches {}", listing.name);
  for (DataFile& file : listing.files) file.base_length = base_length;
  std::ranges::sort(listing.files, {}, &DataFile::name);
  return listing;
}

}  // namespace smalti::dataset
