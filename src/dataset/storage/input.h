#pragma once

#include <arrow/io/type_fwd.h>

#include <cstdint>
#include <deque>
#include <memory>

namespace smalti::dataset {

/// One reader's way through a file. Behind a network it hides the latency: the further the reads
/// have gone on in order, the more requests it keeps under way ahead of them.
class Input {
 public:
  /// The most that it holds.
  static constexpr int64_t kAheadBytes = int64_t{8} << 20;

  /// It reads nothing ahead beyond `end`, and so nothing at all if that is 0.
  Input(std::shared_ptr<arrow::io::RandomAccessFile> file, int64_t end);
  ~Input();

  /// Fills `out`, or throws.
  void read(int64_t offset, int64_t count, void* out);

 private:
  struct Request;

  void request(int64_t offset, int64_t needed_end);

  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  int64_t end_;
  /// For adjoining ranges, which began at `start_`.
  std::deque<std::unique_ptr<Request>> requests_;
  int64_t start_ = 0;
  int64_t requested_ = 0;
};

}  // namespace smalti::dataset
