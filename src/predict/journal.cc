#include "predict/journal.h"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>

#include <cstring>

#include "base/fail.h"
#include "dataset/json.h"
#include "dataset/source.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/storage/checksum.h"
#include "dataset/text.h"
#include "dataset/write/table_writer.h"

namespace smalti::job {
namespace {

namespace fs = std::filesystem;
using dataset::Json;
using dataset::value_of;

constexpr std::string_view kMagic = "smalti predict journal ";
constexpr std::string_view kVersionLine = "3\n";
constexpr int kNoteVersion = 1;
constexpr const char* kJournalName = "smalti-journal";
constexpr int64_t kMaxHeaderBytes = 64 << 10;

struct RecordHeader {
  int64_t bytes;
  uint64_t checksum;
  int64_t is_of_update;
};

/// The name of a part of `identity` that a saved one does not have.
std::string first_change(const Identity& identity, const Json& saved) {
  for (const auto& [name, value] : identity) {
    if (!saved.contains(name) || saved[name] != value) return name;
  }
  return "";
}

Json parsed_or_null(std::string_view text) {
  try {
    return dataset::parse_json(text);
  } catch (const std::exception&) {
    return {};
  }
}

std::string lead() { return std::string(kMagic) + std::string(kVersionLine); }

/// Of a journal that begins so. It is null if that is of another version.
Json header_in(const std::string& start) {
  if (!start.starts_with(lead())) return {};
  return parsed_or_null(
      start.substr(lead().size(), start.find('\n', lead().size()) - lead().size()));
}

Json stamp_json(const fs::path& path) {
  const FileStamp stamp = stamp_of(path);
  return {stamp.bytes, stamp.modified_ns};
}

/// Ends an offer to overwrite.
const char* offer_to_update(const PredictOutput& output) {
  return dataset::table_format_of(output.path) == dataset::TableFormat::kParquet
             ? ", or the option update to compute only the rows that are new"
             : "";
}

}  // namespace

std::string change_in_results(const Identity& identity, const Identity& other) {
  for (const auto& [name, value] : identity) {
    if (name == "dataset" || name == "set of columns") continue;
    if (!other.contains(name) || other.at(name) != value) return name;
  }
  return "";
}

std::string stopped_calibration(const fs::path& output) {
  std::error_code ignored;
  const fs::path path =
      fs::path(fs::weakly_canonical(output, ignored).native() + ".partial") / kJournalName;
  if (!fs::is_regular_file(path, ignored)) return "";
  const Json header = header_in(File(path).read_start(kMaxHeaderBytes));
  return header.is_object() ? header.value("calibration", "") : "";
}

std::optional<PredictSummary> finished_job(const PredictOutput& output, const Identity& identity) {
  std::error_code error;
  const fs::path path = fs::canonical(output.path, error);
  if (error || !fs::is_regular_file(path, error)) return std::nullopt;
  Json note = parsed_or_null(note_of(path));
  if (!note.is_object() || note["version"] != kNoteVersion || note["file"] != stamp_json(path))
    return std::nullopt;
  const std::string change = first_change(identity, note["job"]);
  if (change.empty()) {
    return PredictSummary{.rows = note["rows"],
                          .failed = note["failed"],
                          .resumed = note["rows"],
                          .first_error = note["first_error"]};
  }
  require(output.overwrite,
          "{} exists, and the {} changed since it was written; pass the option overwrite to "
          "replace it{}",
          output.path.native(), change, change == "dataset" ? offer_to_update(output) : "");
  return std::nullopt;
}

Journal::Journal(PredictOutput output, Identity identity,
                 const std::optional<Calibration>& calibration,
                 std::shared_ptr<arrow::Schema> schema)
    : output_(std::move(output)),
      place_(output_.path, {.overwrite = output_.overwrite || output_.update,
                            .inputs = output_.inputs,
                            .other_way = offer_to_update(output_)}),
      identity_(std::move(identity)),
      schema_(std::move(schema)),
      folder_(place_.path().native() + ".partial") {
  claim_folder();
  open_or_start(calibration);
  copy_access(place_.path(), folder_ / kJournalName);
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, ignored)) {
    // A job that was killed has left it.
    const std::string name = entry.path().filename();
    if (name.starts_with(kStagedPrefix)) fs::remove(entry, ignored);
  }
  staged_.emplace(place_, folder_);
}

Journal::~Journal() {
  staged_.reset();
  // If the folder was deleted, what is there now is another job's.
  if (has_rows_ || !journal_->is_at(folder_ / kJournalName)) return;
  std::error_code ignored;
  fs::remove(folder_ / kJournalName, ignored);
  fs::remove(folder_, ignored);
}

void Journal::claim_folder() {
  std::error_code error;
  fs::create_directory(folder_, error);
  if (error) fail<FileError>("cannot create {}: {}", folder_.native(), error.message());
  if (fs::is_symlink(folder_, error) ||
      (!fs::is_empty(folder_, error) && !fs::exists(folder_ / kJournalName, error))) {
    fail<FileError>("{} is in the way, and no job of Smalti's made it", folder_.native());
  }
  journal_.emplace(folder_ / kJournalName, File::Mode::kAppend);
  if (!journal_->try_lock()) fail<FileError>("another job is writing {}", output_.path.native());
}

void Journal::open_or_start(const std::optional<Calibration>& calibration) {
  const std::string saved = journal_->read_start(kMaxHeaderBytes);
  if (!saved.starts_with(kMagic) && !kMagic.starts_with(saved)) {
    fail<FileError>("{} is in the way, and is no journal", (folder_ / kJournalName).native());
  }
  const size_t line_end = saved.find('\n', lead().size());
  has_rows_ = line_end != std::string::npos && line_end + 1 < saved.size();

  if (has_rows_ && (output_.resume || output_.update)) {
    replayed_until_ = static_cast<int64_t>(line_end + 1);
    const Json stopped = header_in(saved);
    Identity other;
    for (const auto& [name, value] : stopped.items()) other[name] = value.is_string() ? value : "";
    const std::string change = !stopped.is_object() ? "journal's format"
                               : output_.update     ? change_in_results(identity_, other)
                                                    : first_change(identity_, stopped);
    if (change.empty()) return;
    const char* option = output_.update ? "update" : "resume";
    require(
        output_.update && output_.overwrite,
        "cannot {0} {1}: the {2} changed since the job stopped; in place of the option {0}, pass "
        "the option overwrite to start again{3}",
        option, output_.path.native(), change, change == "dataset" ? offer_to_update(output_) : "");
  }
  if (has_rows_ && !output_.overwrite) {
    fail<FileError>(
        "{} holds the rows of a stopped job; pass the option resume to go on, or "
        "the option overwrite to start again",
        folder_.native());
  }
  has_rows_ = false;
  Json facts = identity_;
  if (calibration) facts["calibration"] = calibration->to_json();
  std::string header = lead() + facts.dump();
  // So that the records' numbers are aligned where they are mapped.
  header.resize(round_up(std::ssize(header) + 1, 8) - 1, ' ');
  journal_->truncate(0);
  journal_->append(header += '\n');
  replayed_until_ = std::ssize(header);
}

void Journal::replay(FunctionRef<bool(const std::shared_ptr<arrow::RecordBatch>&)> take) {
  const auto all = dataset::mapped_buffer(folder_ / kJournalName);
  for (RecordHeader header{}; all->size() - replayed_until_ >= int64_t{sizeof header};) {
    std::memcpy(&header, all->data() + replayed_until_, sizeof header);
    const int64_t start = replayed_until_ + int64_t{sizeof header};
    if (header.bytes <= 0 || header.bytes > all->size() - start) break;
    const auto body = arrow::SliceBuffer(all, start, header.bytes);
    if (dataset::checksum_of(std::string_view(*body)) != header.checksum) break;
    require(output_.update || header.is_of_update == 0,
            "an update of {} was stopped; pass the option update to go on", output_.path.native());
    std::shared_ptr<arrow::RecordBatch> batch;
    try {
      arrow::io::BufferReader message(body);
      const arrow::ipc::DictionaryMemo none;
      batch = value_of(arrow::ipc::ReadRecordBatch(schema_, &none, {}, &message));
      dataset::check(batch->ValidateFull());
    } catch (const Error&) {
      rethrow_at((folder_ / kJournalName).native());
    }
    if (!take(batch)) break;
    replayed_until_ = start + header.bytes;
  }
  journal_->truncate(replayed_until_);
}

void Journal::append(const arrow::RecordBatch& results) {
  const auto body = value_of(
      arrow::ipc::SerializeRecordBatch(results, {.memory_pool = arrow::system_memory_pool()}));
  const RecordHeader header{body->size(), dataset::checksum_of(std::string_view(*body)),
                            output_.update ? 1 : 0};
  journal_->append({reinterpret_cast<const char*>(&header), sizeof header});
  journal_->append(std::string_view(*body));
  has_rows_ = true;
}

void Journal::commit(const PredictSummary& summary) {
  constexpr size_t kLongestError = 500;
  if (!journal_->is_at(folder_ / kJournalName)) {
    has_rows_ = false;
    fail<FileError>("{} was deleted while the job ran", folder_.native());
  }
  const Json note = {
      {"version", kNoteVersion},
      {"file", stamp_json(staged_->path())},
      {"job", identity_},
      {"rows", summary.rows},
      {"failed", summary.failed},
      {"first_error", dataset::to_utf8(summary.first_error.substr(0, kLongestError))}};
  staged_->commit();
  has_rows_ = false;
  attach_note(place_.path(), note.dump());
}

}  // namespace smalti::job
