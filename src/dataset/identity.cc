#include "dataset/identity.h"

#include <arrow/array/array_base.h>
#include <arrow/io/interfaces.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <libdeflate.h>

#include <algorithm>

#include "base/blocking.h"
#include "base/fail.h"
#include "base/keyed_random.h"
#include "base/os/staged_output.h"
#include "dataset/opening/survey.h"
#include "dataset/schema/columns.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/write/value_text.h"

namespace smalti::dataset {
namespace {

namespace fs = std::filesystem;

class Digest {
 public:
  void add(int64_t value) { hash_ = scramble(hash_ ^ static_cast<uint64_t>(value)); }
  void add(std::string_view bytes) {
    add(std::ssize(bytes) << 32 | libdeflate_crc32(0, bytes.data(), bytes.size()));
  }

  uint64_t with_rows_of(const Source& source) {
    for (const Range rows : source.selected()) {
      add(rows.begin);
      add(rows.end);
    }
    return hash_;
  }

 private:
  uint64_t hash_ = 0;
};

std::vector<const DataFile*> all_files(const Contents& contents) {
  std::vector<const DataFile*> files;
  for (const auto* some : {&contents.files, &contents.companions}) {
    for (const DataFile& file : *some) files.push_back(&file);
  }
  return files;
}

/// Pieces at even steps through all of the files, the last of each ending with its file.
void add_samples(const Contents& contents, Digest& digest) {
  constexpr int64_t kPieces = 512;
  constexpr int64_t kPieceBytes = 32 << 10;
  std::vector<const DataFile*> files = all_files(contents);
  int64_t all = 0;
  std::erase_if(files,
                [](const DataFile* file) { return file->zip != nullptr; });  // whose zip is there
  for (const DataFile* file : files) all += ceil_div(file->stamp.bytes, kPieceBytes);
  const int64_t step = std::max<int64_t>(ceil_div(all, kPieces), 1);
  std::vector<std::pair<const DataFile*, Range>> pieces;
  for (int64_t skipped = 0; const DataFile* file : files) {
    int64_t end = file->stamp.bytes - skipped * kPieceBytes;
    for (; end > 0; end -= step * kPieceBytes)
      pieces.emplace_back(file, Range{std::max<int64_t>(end - kPieceBytes, 0), end});
    skipped = -end / kPieceBytes;
  }
  std::vector<int64_t> checksums(pieces.size());
  for_each_blocking(std::ssize(pieces), contents.is_remote() ? kRemoteRequests : 1,
                    [&](int64_t index) {
                      const auto [file, bytes] = pieces[index];
                      if (!file->remote && is_forbidden(file->path)) return;
                      try {
                        std::string piece(bytes.size(), '\0');
                        value_of(file->open()->ReadAt(bytes.begin, bytes.size(), piece.data()));
                        checksums[index] = libdeflate_crc32(0, piece.data(), piece.size());
                      } catch (...) {
                        rethrow_as_error(file->path.native());
                      }
                    });
  for (const int64_t checksum : checksums) digest.add(checksum);
}

/// For what lies in no listed file: a table in memory, or the images that rows name.
void add_some_rows(const Source& whole, Digest& digest) {
  constexpr int64_t kRows = 16;
  const bool is_in_memory = whole.files().empty();
  if (!is_in_memory && whole.contents().named_files->image_root().empty()) return;
  const int64_t step = ceil_div(whole.rows(), kRows);
  for (const ColumnPath& column : image_columns(whole)) {
    const auto cursor = whole.read_blobs(column, arrow::system_memory_pool());
    for (int64_t row = 0; row < whole.rows(); row += step) digest.add(cursor->at(row).text());
  }
  for (int index = 0; is_in_memory && index < whole.schema().num_fields(); ++index) {
    const auto& field = whole.schema().field(index);
    if (arrow::is_union(field->type()->id()) || field->type()->id() == arrow::Type::RUN_END_ENCODED)
      continue;
    const auto cursor = whole.read_columns({{field->name()}});
    std::string values;
    for (int64_t row = 0; row < whole.rows(); row += step)
      append_json(*cursor->at(row, 1).arrays[0], 0, values);
    digest.add(values);
  }
}

/// The parts of `output` below a scope's folder, if it lies there.
std::optional<std::vector<std::string>> parts_below(const Scope& scope, const fs::path& output) {
  std::error_code ignored;
  const fs::path below = fs::weakly_canonical(fs::absolute(output, ignored), ignored)
                             .lexically_relative(fs::canonical(scope.folder, ignored));
  if (below.empty() || *below.begin() == ".." || below == ".") return std::nullopt;
  std::vector<std::string> parts(below.begin(), below.end());
  std::erase(parts, "");
  return parts;
}

}  // namespace

uint64_t stamp_digest(const Source& source) {
  Digest digest;
  for (const DataFile* file : all_files(source.contents())) {
    digest.add(file->below_root());
    for (const int64_t fact :
         {file->stamp.bytes, file->stamp.modified_ns, static_cast<int64_t>(file->tag)})
      digest.add(fact);
  }
  std::error_code ignored;
  digest.add(fs::canonical(source.contents().named_files->image_root(), ignored).native());
  digest.add(to_json(source.contents().declared));
  return digest.with_rows_of(source);
}

uint64_t content_digest(const Source& source) {
  Digest digest;
  for (const DataFile* file : all_files(source.contents())) {
    if (source.contents().format == "images") digest.add(file->below_root());
    digest.add(file->stamp.bytes);
  }
  add_samples(source.contents(), digest);
  add_some_rows(source.whole(), digest);
  return digest.with_rows_of(source);
}

uint64_t name_digest(const Source& source) {
  Digest digest;
  for (const DataFile& file : source.files()) {
    for (const fs::path name = file.path.filename(); const char letter : name.native()) {
      digest.add(static_cast<uint8_t>(letter));
    }
    digest.add(file.stamp.bytes);
  }
  return digest.with_rows_of(source);
}

void check_unchanged(const Source& source) {
  const Contents& contents = source.contents();
  contents.named_files->check_present();
  if (contents.format != "images") {
    return for_each_blocking(std::ssize(contents.files), contents.is_remote() ? kRemoteRequests : 1,
                             [&](int64_t index) { contents.files[index].check_unchanged(); });
  }
  // One listing of a folder spares a request for each image.
  std::map<std::string, std::vector<Remote::Entry>> listings;
  for (const DataFile* file : all_files(contents)) {
    if (!file->remote) continue;
    const std::string folder = file->path.native().substr(0, file->root_length - 1);
    if (!listings.contains(folder)) listings[folder] = file->remote->files_in(folder);
    const std::vector<Remote::Entry>& listed = listings[folder];
    const auto now =
        std::ranges::lower_bound(listed, file->path.native(), {}, &Remote::Entry::path);
    // A listing may give a finer time than a request for one file does.
    constexpr int64_t kSecond = 1'000'000'000;
    if (now == listed.end() || now->path != file->path.native() ||
        now->stamp.bytes != file->stamp.bytes ||
        now->stamp.modified_ns / kSecond != file->stamp.modified_ns / kSecond) {
      fail<FileError>("{} {}", file->path.native(), kChanged);
    }
  }
}

void check_apart(const Source& source, const fs::path& output) {
  const Contents& contents = source.contents();
  std::error_code ignored;
  const bool is_image = has_image_extension(output.native());
  if (fs::exists(output, ignored)) {
    const std::optional<DataFile> old = DataFile().find(output);
    std::string_view folder;
    for (const DataFile* file : all_files(contents)) {
      const std::string_view path = file->path.native();
      const bool is_first_there = folder != path.substr(0, path.rfind('/'));
      folder = path.substr(0, path.rfind('/'));
      if (file->is_local() && (old ? file->stamp == old->stamp : is_first_there))
        check_not_input(output, file->path);
    }
    if (is_image)
      for_each_named_file(source, [&](const fs::path& path) { check_not_input(output, path); });
  }
  // Tables carry a mark that keeps them out, unless all the others have it too.
  const auto& marks = source.schema().metadata();
  const bool would_join =
      is_image ||
      (contents.format == "csv" && format_by_ending(output.native()) == Format::kText) ||
      (contents.format == "images" && is_metadata_name(output.native())) ||
      (format_by_ending(output.native()) == Format::kParquet && marks &&
       marks->Contains(kPredictionsKey));
  for (const Scope& scope : contents.description.scopes) {
    const auto parts = would_join ? parts_below(scope, output) : std::nullopt;
    const auto is_hidden = [](const std::string& part) { return part.starts_with('.'); };
    require(
        !parts || scope.fit(*parts) != Scope::Fit::kYes || std::ranges::any_of(*parts, is_hidden),
        "the output {} would become part of the dataset that it is made from; write it outside {}",
        output.native(), scope.folder.native());
  }
}

int64_t levels_below_dataset(const Source& source, const fs::path& output) {
  int64_t levels = 0;
  for (const Scope& scope : source.contents().description.scopes) {
    const auto parts = parts_below(scope, output);
    if (parts && (levels == 0 || std::ssize(*parts) < levels)) levels = std::ssize(*parts);
  }
  return levels;
}

}  // namespace smalti::dataset
