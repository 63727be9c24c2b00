#include "dataset/storage/input.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/future.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
namespace {

constexpr int64_t kLeastRequest = 256 << 10;
constexpr int64_t kLargestRequest = 1 << 20;

}  // namespace

struct Input::Request {
  Range bytes;
  arrow::Future<std::shared_ptr<arrow::Buffer>> reply;
};

Input::Input(std::shared_ptr<arrow::io::RandomAccessFile> file, int64_t end)
    : file_(std::move(file)), end_(end) {}

Input::~Input() = default;

void Input::request(int64_t offset, int64_t needed_end) {
  while (!requests_.empty() && requests_.front()->bytes.end <= offset) requests_.pop_front();
  if (requests_.empty() ? offset != requested_ : offset < requests_.front()->bytes.begin) {
    requests_.clear();
    start_ = requested_ = offset;
  }
  const int64_t wanted = std::min(needed_end + 2 * (offset - start_), offset + kAheadBytes);
  while (requested_ < std::min(wanted, std::max(end_, needed_end))) {
    const int64_t size = std::clamp(needed_end - start_, kLeastRequest, kLargestRequest);
    const Range bytes{requested_, std::min(requested_ + size, std::max(end_, needed_end))};
    const arrow::io::IOContext context(arrow::system_memory_pool());
    requests_.push_back(std::make_unique<Request>(
        Request{bytes, file_->ReadAsync(context, bytes.begin, bytes.size())}));
    requested_ = bytes.end;
  }
}

void Input::read(int64_t offset, int64_t count, void* out) {
  const int64_t end = offset + count;
  if (end_ == 0) {
    return require(value_of(file_->ReadAt(offset, count, out)) == count,
                   "the file ends before byte {}", end);
  }
  for (auto* to = static_cast<uint8_t*>(out); offset < end;) {
    request(offset, end);
    const auto& [bytes, reply] = *requests_.front();
    // The client has already retried what is worth retrying.
    if (!reply.status().ok()) throw FileError(reply.status().message());
    const arrow::Buffer& arrived = **reply.result();
    const int64_t until = std::min(end, bytes.end);
    require(bytes.begin + arrived.size() >= until, "the file ends before byte {}", end);
    to = std::copy_n(arrived.data() + (offset - bytes.begin), until - offset, to);
    offset = until;
  }
}

}  // namespace smalti::dataset
