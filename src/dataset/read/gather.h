// Reads rows in any order, a chunk at a time. A chunk's rows are fetched in the order in which they
// are stored and given out in the order asked for, so the memory budget decides how often a page is
// visited, but never which row comes next.
#pragma once

#include <atomic>
#include <exception>

#include "dataset/read/order.h"
#include "dataset/source.h"
#include "dataset/storage/buffer_pool.h"

namespace smalti::dataset {

struct Chunk {
  int64_t rows = 0;
  /// Each row's together. None holds on to a page, and some may be deferred.
  std::vector<Blob> blobs;
  Columns plain;
  /// Why the row after these could not be read.
  std::exception_ptr failure;
};

struct GatherOptions {
  std::vector<ColumnPath> blobs;
  std::vector<ColumnPath> plain;
  Order order;
  int64_t first_position = 0;
  /// Chunks start small, so that the first row comes soon, and grow to `least_rows` or more.
  int64_t first_rows = 1;
  int64_t least_rows = 1;
  /// A chunk ends once it has more than this.
  int64_t chunk_bytes = 0;
};

/// It must outlive the blobs that it gives.
class Gather {
 public:
  Gather(const Source& source, GatherOptions options);

  /// Blocks. It has no rows at the end.
  Chunk next();
  /// Makes `next` return soon, with any rows or none. It may be called from any thread.
  void stop() { stopped_ = true; }

 private:
  struct Cursors {
    std::vector<std::unique_ptr<BlobCursor>> blobs;
    std::unique_ptr<ColumnCursor> plain;
  };
  class Fetch;

  int64_t next_size();

  const Source& source_;
  const GatherOptions options_;
  const bool is_remote_;
  BufferPool buffers_;
  /// One set for each thread that reads at once. The first goes on where the last chunk ended.
  std::vector<Cursors> cursors_;
  int64_t position_;
  int64_t most_rows_;
  double row_bytes_;
  std::atomic<bool> stopped_{false};
};

}  // namespace smalti::dataset
