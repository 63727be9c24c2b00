#include "predict/journal.h"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/crc32.h>

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::job {
namespace {

namespace fs = std::filesystem;
using dataset::value_of;

constexpr std::string_view kMagic = "smalti predict journal ";
constexpr std::string_view kVersionLine = "1\n";
constexpr const char* kJournalName = "smalti-journal";
constexpr const char* kStagedName = "smalti-output";
constexpr int64_t kMaxHeaderBytes = 64 << 10;

struct RecordHeader {
  int64_t bytes;
  uint64_t checksum;
};

uint64_t checksum_of(const arrow::Buffer& buffer) {
  return arrow::internal::crc32(0, buffer.data(), static_cast<size_t>(buffer.size()));
}

/// The name of a part of `identity` that the journal's line of JSON does not have.
std::string first_change(const Identity& identity, std::string_view line) {
  const auto saved = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
  for (const auto& [name, value] : identity) {
    if (!saved.contains(name) || saved[name] != value) return name;
  }
  return "journal's format";
}

}  // namespace

Journal::Journal(PredictOutput output, const Identity& identity,
                 std::shared_ptr<arrow::Schema> schema)
    : output_(std::move(output)),
      schema_(std::move(schema)),
      folder_(output_.path.native() + ".partial") {
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(output_.path, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status) && !fs::is_symlink(status)) {
    fail<FileError>("{} exists and is not a regular file", output_.path.native());
  }
  if (fs::exists(status) && !output_.overwrite) {
    fail<FileError>("{} exists; pass --overwrite (overwrite=True in Python) to replace it",
                    output_.path.native());
  }
  claim_folder();
  open_or_start(identity);
  fs::remove(folder_ / kStagedName, ignored);
  staged_.emplace(folder_ / kStagedName, File::Mode::kAppend);
}

Journal::~Journal() {
  // The lock is held until the journal closes, so these are still this job's own files.
  std::error_code ignored;
  staged_.reset();
  fs::remove(folder_ / kStagedName, ignored);
  if (has_rows_) return;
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

void Journal::open_or_start(const Identity& identity) {
  const std::string lead = std::string(kMagic) + std::string(kVersionLine);
  const std::string header = lead + nlohmann::json(identity).dump() + '\n';
  const std::string saved = journal_->read_start(kMaxHeaderBytes);
  if (!saved.starts_with(kMagic) && !kMagic.starts_with(saved)) {
    fail<FileError>("{} is in the way, and is no journal", (folder_ / kJournalName).native());
  }
  const size_t line_end = saved.find('\n', lead.size());
  has_rows_ = line_end != std::string::npos && line_end + 1 < saved.size();
  replayed_until_ = std::ssize(header);

  if (has_rows_ && output_.resume) {
    if (saved.starts_with(header)) return;
    fail(
        "cannot resume {}: the {} changed since the job stopped; to start again, pass --overwrite "
        "in place of --resume",
        output_.path.native(),
        first_change(identity, saved.substr(lead.size(), line_end - lead.size())));
  }
  if (has_rows_ && !output_.overwrite) {
    fail<FileError>(
        "{} holds the rows of a stopped job; pass --resume to go on, or --overwrite to "
        "start again",
        folder_.native());
  }
  has_rows_ = false;
  journal_->truncate(0);
  journal_->append(header);
}

/// Returns null if the record is cut short or damaged.
std::shared_ptr<arrow::Buffer> Journal::read_record(int64_t offset) const {
  RecordHeader header{};
  const int64_t left = journal_->size() - offset - static_cast<int64_t>(sizeof header);
  if (left < 0) return nullptr;
  journal_->read_at(offset, std::as_writable_bytes(std::span(&header, 1)));
  if (header.bytes <= 0 || header.bytes > left) return nullptr;
  std::shared_ptr<arrow::Buffer> body =
      value_of(arrow::AllocateBuffer(header.bytes, arrow::system_memory_pool()));
  journal_->read_at(offset + static_cast<int64_t>(sizeof header),
                    body->mutable_span_as<std::byte>());
  return checksum_of(*body) == header.checksum ? body : nullptr;
}

std::shared_ptr<arrow::RecordBatch> Journal::replay() {
  const std::shared_ptr<arrow::Buffer> body = read_record(replayed_until_);
  if (!body) {
    journal_->truncate(replayed_until_);
    return nullptr;
  }
  replayed_until_ += static_cast<int64_t>(sizeof(RecordHeader)) + body->size();
  try {
    arrow::io::BufferReader message(body);
    const arrow::ipc::DictionaryMemo none;
    auto batch = value_of(arrow::ipc::ReadRecordBatch(schema_, &none, {}, &message));
    dataset::check(batch->ValidateFull());
    return batch;
  } catch (const Error&) {
    rethrow_at((folder_ / kJournalName).native());
  }
}

void Journal::append(const arrow::RecordBatch& results) {
  const auto body = value_of(
      arrow::ipc::SerializeRecordBatch(results, {.memory_pool = arrow::system_memory_pool()}));
  const RecordHeader header{body->size(), checksum_of(*body)};
  journal_->append({reinterpret_cast<const char*>(&header), sizeof header});
  journal_->append(std::string_view(*body));
  has_rows_ = true;
}

void Journal::commit() {
  staged_->sync();
  rename_file(folder_ / kStagedName, output_.path, output_.overwrite);
  has_rows_ = false;
}

}  // namespace smalti::job
