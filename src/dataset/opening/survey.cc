#include "dataset/opening/survey.h"

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/blocking.h"
#include "base/fail.h"
#include "base/interruption.h"
#include "dataset/json.h"
#include "dataset/opening/splits.h"
#include "dataset/parquet/parquet_file.h"
#include "dataset/petastorm/petastorm.h"
#include "dataset/schema/columns.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

using Files = std::vector<DataFile>;

constexpr std::string_view kOwn = "written by Smalti";

std::string_view file_name_of(std::string_view name) { return name.substr(name.rfind('/') + 1); }

/// Who wrote a table. Of the tables in one place, only those of the first kind present count.
enum class Writer { kAnother, kPack, kTileLibrary, kPredict, kPackOfThese };

/// What a table has to do with the image files or archives beside it.
enum class Role { kHoldsData, kNamesImages, kNote };

class Surveyor {
 public:
  Surveyor(Listing& listing, Omissions& left_out) : listing_(listing), left_out_(left_out) {
    sort_files();
  }

  Survey decide(std::optional<Format> format) {
    if (format.value_or(Format::kParquet) == Format::kParquet || format == Format::kImages) {
      drop_own_tables(/*has_other_data=*/format != Format::kParquet && has_other_data());
    }
    if (!format) format = lesser_format();
    if (format > Format::kImages) {
      take_from_others(*format);
    } else if (format != Format::kParquet && format != Format::kTar && !images().empty()) {
      take_metadata();
    }
    if (!format) format = only_format();
    if (of(*format).empty()) refuse_as_empty(format);

    Survey found = {*format, std::exchange(of(*format), {})};
    if (format == Format::kImages) {
      found.metadata = std::exchange(metadata_, {});
      found.others = std::exchange(others_, {});
    } else if (format == Format::kText || (format == Format::kParquet && !images().empty() &&
                                           role_of(found.files[0]) == Role::kNamesImages)) {
      found.others = std::exchange(images(), {});
    }
    for (Files* files : {&tables(), &of(Format::kTar), &images(), &metadata_, &others_}) {
      leave_out(*files, fmt::format("not {}", kind_of(*format).plural));
    }
    return found;
  }

 private:
  Files& of(Format format) { return by_format_[static_cast<size_t>(format)]; }
  Files& tables() { return of(Format::kParquet); }
  Files& images() { return of(Format::kImages); }
  int threads() const { return is_remote_ ? kRemoteRequests : 1; }

  /// Zip files, Arrow's files or tables of paths, where there is nothing else to read.
  std::optional<Format> lesser_format() {
    if (!images().empty() || !of(Format::kTar).empty() || (!tables().empty() && !has_only_results_))
      return std::nullopt;
    std::set<Format> found;
    for (const DataFile& file : others_) {
      const std::optional<Format> format = format_by_ending(file.name);
      // In a folder, text is more likely a note.
      if (format > Format::kImages &&
          (format != Format::kText || listing_.kind == Listing::Kind::kPattern))
        found.insert(*format);
    }
    if (found.empty()) return std::nullopt;
    require(found.size() == 1,
            "{} holds {} and {}, which cannot be one dataset; choose with the option format",
            listing_.name, kind_of(*found.begin()).plural, kind_of(*found.rbegin()).plural);
    leave_out(tables(), kOwn);
    return *found.begin();
  }

  void take_from_others(Format format) {
    const std::optional<std::set<std::string>> saved =
        format == Format::kArrow ? saved_by_hugging_face() : std::nullopt;
    for (DataFile& file : std::exchange(others_, {})) {
      if (format_by_ending(file.name) != format || is_bookkeeping(file)) {
        others_.push_back(std::move(file));
      } else if (saved
                     ? !saved->contains(file.path)
                     : format == Format::kArrow && file_name_of(file.name).starts_with("cache-")) {
        left_out_.add(file.name, "left by Hugging Face's datasets");
      } else {
        if (file.is_local()) file.stamp = stamp_of(file.path);
        of(format).push_back(std::move(file));
      }
    }
  }

  /// Beside the files that state.json names lie caches, and shards of earlier saves.
  std::optional<std::set<std::string>> saved_by_hugging_face() {
    std::optional<std::set<std::string>> paths;
    for (DataFile& file : others_) {
      if (file_name_of(file.name) != "state.json" || !file.is_local()) continue;
      try {
        file.stamp = stamp_of(file.path);
        const Json state = parse_json(file.start(file.stamp.bytes));
        if (!state.contains("_data_files")) continue;
        if (!paths) paths.emplace();
        for (const Json& entry : state["_data_files"]) {
          const std::filesystem::path path =
              file.path.parent_path() / entry.at("filename").get<std::string>();
          stamp_of(path);  // which throws if it is missing
          paths->insert(path);
        }
      } catch (...) {
        rethrow_as_error(file.path.native());
      }
    }
    return paths;
  }

  std::string_view below(const DataFile& file) const {
    return std::string_view(file.path.native()).substr(listing_.scope.folder.native().size());
  }

  void leave_out(Files& files, std::string_view reason) {
    for (const DataFile& file : files) left_out_.add(file.name, reason);
    files.clear();
  }

  /// As Spark and Arrow take _SUCCESS and _logs/0.parquet, unless the pattern asks for such names.
  bool is_bookkeeping(const DataFile& file) const {
    const auto is_marked = [](const std::string& part) {
      return part.starts_with('_') && part.find('=') == std::string::npos;
    };
    const std::filesystem::path name = below(file);
    return std::any_of(name.begin(), name.end(), is_marked) &&
           std::ranges::none_of(listing_.scope.pattern, is_marked);
  }

  void sort_files() {
    Files& files = listing_.files;
    is_remote_ = !files.empty() && files[0].remote;
    std::vector<std::optional<Format>> formats(files.size());
    for_each_blocking(
        std::ssize(files), std::max(threads(), threads_to_wait_for(std::ssize(files))),
        [&](int64_t index) {
          Interruption::check();
          DataFile& file = files[index];
          // The lesser kinds lie among the others until one is chosen.
          const auto major = [](std::optional<Format> format) {
            return format > Format::kImages ? std::nullopt : format;
          };
          formats[index] = major(format_by_ending(file.name));
          const bool is_image = formats[index] == Format::kImages;
          if (!is_image && is_bookkeeping(file)) return formats[index].reset();
          const bool has_no_ending = ending_of(file.name).empty();
          if (!formats[index] && !has_no_ending) return;
          std::error_code error;
          try {
            if (file.is_local()) file.stamp = stamp_of(file.path);
          } catch (const FileError&) {
            // A broken link or a pipe, and not a failure of the disk.
            if ((!is_image && !has_no_ending) ||
                !exists(std::filesystem::symlink_status(file.path, error)))
              throw;
            file.is_missing = true;
          }
          if (!has_no_ending || file.is_missing || is_forbidden(file.path)) return;
          formats[index] = format_by_content(file);
          if (formats[index] != Format::kImages && (formats[index] != Format::kParquet || file.zip))
            formats[index].reset();
        });
    for (size_t index = 0; index < files.size(); ++index) {
      const std::string_view name = file_name_of(files[index].name);
      has_readme_ |= lower_case(std::string(below(files[index]))) == "readme.md";
      if (name == kCommonMetadata) continue;
      (formats[index] ? of(*formats[index]) : others_).push_back(std::move(files[index]));
    }
  }

  /// A damaged table counts as another's, and is refused if it turns out to be needed.
  Writer writer_of(DataFile& file) const {
    Writer writer = Writer::kAnother;
    if (file.remote) file.tag = file.remote->tag_of(file.path);
    fault_in_data([&] {
      try {
        const auto footer = ParquetFile(file).metadata();
        if (file.remote) file.footer = footer;
        const auto& pairs = footer->key_value_metadata();
        if (!pairs) return;
        if (pairs->Contains(kFieldsKey)) writer = Writer::kPack;
        if (pairs->Contains(kTilesKey)) writer = Writer::kTileLibrary;
        if (pairs->Contains(kPredictionsKey)) writer = Writer::kPredict;
        const int64_t levels =
            std::strtoll(pairs->Get(kPackedFromKey).ValueOr("0").c_str(), nullptr, 10);
        if (levels > 0 && std::ranges::count(below(file), '/') >= levels)
          writer = Writer::kPackOfThese;
      } catch (...) {
        rethrow_as_error(file.path.native());
      }
    });
    return writer;
  }

  /// What Smalti wrote into a folder is a dataset there only if nothing else is.
  void drop_own_tables(bool has_other_data) {
    std::vector<Writer> writers(tables().size());
    for_each_blocking(std::ssize(writers), threads(), [&](int64_t index) {
      Interruption::check();
      writers[index] = writer_of(tables()[index]);
    });
    if (writers.empty()) return;
    has_only_results_ = std::ranges::min(writers) > Writer::kPack;
    const bool is_only_of_these =
        std::ranges::count(writers, Writer::kPackOfThese) > 0 && !images().empty();
    const Writer last = has_other_data || is_only_of_these
                            ? Writer::kAnother
                            : std::max(Writer::kPack, std::ranges::min(writers));
    Files kept;
    for (size_t index = 0; index < writers.size(); ++index) {
      if (writers[index] <= last) kept.push_back(std::move(tables()[index]));
      if (writers[index] > last) left_out_.add(tables()[index].name, kOwn);
    }
    tables() = std::move(kept);
  }

  bool has_other_data() {
    return !of(Format::kTar).empty() || (!images().empty() && !images_decorate());
  }

  /// As a logo does beside a Hub repository's data.
  bool images_decorate() {
    constexpr size_t kMostFigures = 10;
    const auto is_hub_data = [&](const DataFile& file) {
      return below(file).starts_with("data/") || names_a_split(below(file));
    };
    const Files& data = tables().empty() ? of(Format::kTar) : tables();
    if (data.empty()) return false;
    return std::ranges::all_of(images(), is_decoration, &DataFile::name) ||
           (has_readme_ && images().size() <= kMostFigures &&
            std::ranges::all_of(data, is_hub_data));
  }

  void take_metadata() {
    for (Files* files : {&others_, &tables()}) {
      const auto named =
          std::stable_partition(files->begin(), files->end(), [&](const DataFile& file) {
            return !is_metadata_name(file.name) ||
                   (files == &tables() && role_of(file) == Role::kHoldsData);
          });
      std::move(named, files->end(), std::back_inserter(metadata_));
      files->erase(named, files->end());
    }
  }

  /// `is_plain` is set if the images' names are one column of text.
  static Role role_of(const DataFile& table, bool* is_plain = nullptr) {
    const auto contents = std::make_shared<Contents>();
    contents->files = {table};
    const std::shared_ptr<const Source> source = open_parquet(contents);
    const std::vector<ColumnPath> columns = image_columns(*source);
    if (columns.empty()) return Role::kNote;
    starts_with_an_image(*source, columns[0]);
    if (is_plain != nullptr)
      *is_plain &= columns.size() == 1 && blob_columns(source->schema()).empty();
    return contents->named_files->witness().empty() ? Role::kHoldsData : Role::kNamesImages;
  }

  Format only_format() {
    if (images().empty() && of(Format::kTar).empty()) return Format::kParquet;
    std::array<Files, 3> by_role;
    bool is_plain = true;
    std::vector<Role> roles(tables().size());
    for (size_t index = 0; index < roles.size(); ++index) {
      Interruption::check();
      roles[index] = role_of(tables()[index], &is_plain);
      by_role[static_cast<size_t>(roles[index])].push_back(tables()[index]);
    }
    auto& [holding, naming, notes] = by_role;
    const bool has_tars = !of(Format::kTar).empty();
    const bool has_images =
        !images().empty() && (!naming.empty() || !metadata_.empty() ||
                              (holding.empty() && !has_tars) || !images_decorate());
    if (!holding.empty() + has_tars + has_images > 1) refuse_as_mixed(holding);
    if (!holding.empty()) return Format::kParquet;
    if (has_tars) return Format::kTar;
    if (naming.empty() || !metadata_.empty()) return Format::kImages;
    // One list of paths describes its images. Splits, or several images in a row, need the tables.
    const auto has_split = [&](const DataFile& file) { return names_a_split(below(file)); };
    if (is_plain && std::ranges::none_of(naming, has_split)) {
      metadata_ = std::move(naming);
      tables() = std::move(notes);
      return Format::kImages;
    }
    leave_out(notes, "no images in them");
    tables() = std::move(naming);
    return Format::kParquet;
  }

  [[noreturn]] void refuse_as_mixed(const Files& holding) {
    std::vector<std::string> kinds;
    const auto add = [&](const Files& files, std::string_view noun) {
      if (files.empty()) return;
      kinds.push_back(
          fmt::format("{} (such as {})", counted(std::ssize(files), noun), below(files[0])));
    };
    add(images(), "image");
    add(of(Format::kTar), "tar archive");
    add(holding, "Parquet file");
    fail(
        "{} holds {}, which cannot be one dataset; choose images, webdataset or parquet with "
        "the option format",
        listing_.name, fmt::join(kinds, " and "));
  }

  [[noreturn]] void refuse_as_empty(std::optional<Format> format) {
    const bool has_any =
        std::ranges::any_of(by_format_, [](const Files& files) { return !files.empty(); });
    for (const DataFile& file : others_)
      left_out_.add(file.name, why_unread(file.name, "of no known kind"));
    const std::string others = describe(left_out_.list());
    fail("{}: expected {}, but found none{}{}", listing_.name,
         has_any ? fmt::format("files of the format {}", kind_of(format.value()).names[0])
                 : "images, or Parquet, tar, zip or Arrow files",
         others.empty() ? "" : "; left out: ", others);
  }

  Listing& listing_;
  Omissions& left_out_;
  bool is_remote_ = false;
  bool has_readme_ = false;
  bool has_only_results_ = false;
  std::array<Files, kFormatCount> by_format_;
  Files metadata_;
  Files others_;
};

Format format_of_named_file(const DataFile& file, std::optional<Format> chosen) {
  const std::optional<Format> named = format_by_ending(file.name);
  if (chosen) return chosen == Format::kImages && named == Format::kZip ? *named : *chosen;
  if (named && named != Format::kText && (named != Format::kParquet || file.remote)) return *named;
  const std::optional<Format> found = format_by_content(file);
  const std::string ending = ending_of(file.name);
  // Spreadsheets and models are zip files too, and text may begin as anything.
  if (found && (found != Format::kZip || ending.empty()) &&
      (named != Format::kText || found == Format::kParquet))
    return *found;
  if (named) return *named;
  fail<UnsupportedError>(
      "{}: expected {}, but got {}", file.as_given(), known_kinds(),
      ending.empty() ? "a file of another kind" : fmt::format("a {} file", shown(ending)));
}

}  // namespace

bool is_metadata_name(std::string_view name) {
  const std::string own = lower_case(std::string(file_name_of(name)));
  return own == "metadata.csv" || own == "metadata.jsonl" || own == "metadata.parquet";
}

bool is_decoration(std::string_view name) {
  constexpr auto kWords =
      std::to_array<std::string_view>({"logo", "banner", "teaser", "thumbnail"});
  return std::ranges::any_of(words_in(file_name_of(name)), [&](const std::string& word) {
    return std::ranges::count(kWords, word) > 0;
  });
}

Survey survey(Listing& listing, std::optional<Format> format, Omissions& left_out) {
  Survey found =
      listing.kind == Listing::Kind::kFile
          ? Survey{format_of_named_file(listing.files.front(), format), std::move(listing.files)}
          : Surveyor(listing, left_out).decide(format);
  if (found.format != Format::kZip) return found;
  list_members(listing, found.files, left_out);
  Survey inside = Surveyor(listing, left_out).decide(Format::kImages);
  inside.zips = std::move(found.files);
  return inside;
}

std::string_view why_unread(std::string_view name, std::string_view otherwise) {
  static constexpr auto kCameraRawEndings = std::to_array<std::string_view>(
      {".arw", ".cr2", ".cr3", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw"});
  return std::ranges::count(kCameraRawEndings, ending_of(name)) > 0
             ? "camera raw, which has to be developed first"
             : otherwise;
}

}  // namespace smalti::dataset
