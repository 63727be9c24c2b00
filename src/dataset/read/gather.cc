#include "dataset/read/gather.h"

#include <arrow/array/array_base.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/thread_pool.h>

#include <algorithm>
#include <mutex>

#include "base/blocking.h"
#include "base/os/fork_safe.h"
#include "dataset/storage/input.h"

namespace smalti::dataset {
namespace {

/// What a chunk aims for when rows come in their stored order. From afar, it must be enough to keep
/// many requests under way.
constexpr int64_t kLocalChunkBytes = int64_t{4} << 20;
constexpr int64_t kRemoteChunkBytes = int64_t{64} << 20;
constexpr int64_t kGrowth = 4;
/// Of keeping track of a row, and of each of its blobs.
constexpr int64_t kRowOverhead = 32;
constexpr int64_t kBlobOverhead = sizeof(Blob) + 128;

struct Wanted {
  int64_t row;
  /// In the chunk.
  int64_t place;
};

/// Several readers hide a network's latency, or share the unpacking. But each may hold a page.
int64_t readers_for(const Contents& contents, int64_t chunk_bytes) {
  constexpr int64_t kMostUnpackers = 4;
  if (!contents.is_remote() && contents.unpacks_pages())
    return std::clamp<int64_t>(chunk_bytes / std::max(2 * contents.page_bytes, kLocalChunkBytes), 1,
                               kMostUnpackers);
  if (!contents.is_remote() || contents.blocks.empty()) return 1;
  const int64_t each = std::min(contents.page_bytes, chunk_bytes) + Input::kAheadBytes;
  return std::clamp<int64_t>(chunk_bytes / each, 1, kRemoteRequests);
}

}  // namespace

/// The reading of one chunk, which is cut short if it grows too large or a row fails.
class Gather::Fetch {
 public:
  Fetch(Gather& gather, int64_t rows)
      : gather_(gather), columns_(std::ssize(gather.options_.blobs)), end_(rows), has_(rows) {
    for (int64_t place = 0; place < rows; ++place) {
      wanted_.push_back({gather.options_.order.row_at(gather.position_ + place), place});
    }
    is_in_order_ = std::ranges::is_sorted(wanted_, {}, &Wanted::row);
    if (!is_in_order_) std::ranges::sort(wanted_, {}, &Wanted::row);
    const Source& source = gather.source_;
    has_neighbours_ = is_in_order_ &&
                      source.origin(wanted_.back().row) - source.origin(wanted_.front().row) < rows;
    chunk_.blobs.resize(rows * columns_);
  }

  Chunk run() {
    const std::vector<std::span<const Wanted>> parts = cut();
    std::vector<Columns> plain(parts.size());
    std::vector<Cursors>& cursors = gather_.cursors_;
    for_each_blocking(std::ssize(parts), kRemoteRequests, [&](int64_t part) {
      if (columns_ > 0) read_blobs(parts[part], cursors[part]);
    });
    if (end_ == 0 || gather_.stopped_) return {.failure = chunk_.failure};
    chunk_.rows = end_;
    chunk_.blobs.resize(end_ * columns_);
    if (!gather_.options_.plain.empty()) {
      for_each_blocking(std::ssize(parts), kRemoteRequests, [&](int64_t part) {
        plain[part] = read_plain(parts[part], cursors[part]);
      });
      if (gather_.stopped_) return {};
      arrange(std::move(plain));
    }
    if (gather_.is_remote_) check_files();
    std::swap(cursors.front(), cursors[parts.size() - 1]);
    std::ranges::generate(cursors.begin() + 1, cursors.end(), [] { return Cursors{}; });
    return std::move(chunk_);
  }

  int64_t bytes() const { return bytes_; }

 private:
  /// A store answers each request from whatever it then has under the name.
  void check_files() const {
    const Source& source = gather_.source_;
    std::vector<const DataFile*> files;
    for (const auto [row, place] : wanted_) {
      const DataFile* file =
          source.whole().file_of_block(source.contents().block_of(source.origin(row)));
      if (file != nullptr && (files.empty() || files.back() != file)) files.push_back(file);
    }
    for_each_blocking(std::ssize(files), kRemoteRequests,
                      [&](int64_t index) { files[index]->check_unchanged(); });
  }

  /// Into parts for the readers. They get different blocks, so that none repeats another's reads.
  std::vector<std::span<const Wanted>> cut() const {
    const Source& source = gather_.source_;
    const auto block_at = [&](size_t index) {
      return source.contents().block_of(source.origin(wanted_[index].row));
    };
    const size_t share = ceil_div(std::ssize(wanted_), std::ssize(gather_.cursors_));
    std::vector<std::span<const Wanted>> parts;
    for (size_t start = 0, end = 0; start < wanted_.size(); start = end) {
      end = std::min(start + share, wanted_.size());
      while (end < wanted_.size() && block_at(end) == block_at(end - 1)) ++end;
      parts.emplace_back(&wanted_[start], end - start);
    }
    return parts;
  }

  void read_blobs(std::span<const Wanted> part, Cursors& cursors) {
    std::vector<Blob> blobs(columns_);
    for (const auto [row, place] : part) {
      if (gather_.stopped_) return;
      if (place >= end_) continue;
      try {
        for (int64_t column = 0; column < columns_; ++column) {
          if (column == std::ssize(cursors.blobs)) {
            cursors.blobs.push_back(
                gather_.source_.read_blobs(gather_.options_.blobs[column], &gather_.buffers_));
          }
          Blob& blob = blobs[column] = cursors.blobs[column]->locate(row);
          if (!has_neighbours_ || !blob.is_among_neighbours)
            blob = by_itself(std::move(blob), &gather_.buffers_);
        }
        keep(place, blobs);
      } catch (...) {
        cursors.blobs.clear();  // they stand at no known place
        const std::lock_guard lock(mutex_);
        if (place >= end_) continue;
        end_before(place);
        chunk_.failure = std::current_exception();
      }
    }
  }

  void keep(int64_t place, std::span<Blob> blobs) {
    const std::lock_guard lock(mutex_);
    if (place >= end_) return;
    has_[place] = true;
    for (int64_t column = 0; column < columns_; ++column) {
      bytes_ += blobs[column].size();
      chunk_.blobs[place * columns_ + column] = std::move(blobs[column]);
    }
    // Rows were larger than expected. The last are left for the next chunk.
    while (bytes_ > gather_.options_.chunk_bytes && end_ > 1) {
      while (complete_ < end_ && has_[complete_]) ++complete_;
      if (complete_ == end_) break;
      end_before(std::max({complete_, end_ - ceil_div(end_.load(), 8), int64_t{1}}));
      chunk_.failure = nullptr;
    }
  }

  void end_before(int64_t place) {
    for (int64_t index = place * columns_; index < end_ * columns_; ++index) {
      bytes_ -= std::exchange(chunk_.blobs[index], {}).size();
    }
    end_ = place;
  }

  Columns read_plain(std::span<const Wanted> part, Cursors& cursors) const {
    // A slice keeps all of its batch alive, until it is copied.
    constexpr size_t kMostSlices = 8;
    if (!cursors.plain) cursors.plain = gather_.source_.read_columns(gather_.options_.plain);
    std::vector<int64_t> rows;
    for (const auto [row, place] : part) {
      if (place < end_) rows.push_back(row);
    }
    std::vector<Columns> copies;
    std::vector<Columns> slices;
    for (size_t at = 0; at < rows.size() && !gather_.stopped_;) {
      const Columns read = cursors.plain->at(rows[at], rows.back() - rows[at] + 1);
      std::vector<int64_t> indices;
      bool is_all = true;
      for (const int64_t first = rows[at]; at < rows.size() && rows[at] < first + read.rows; ++at) {
        is_all &= rows[at] - first == std::ssize(indices);
        indices.push_back(rows[at] - first);
      }
      slices.push_back(is_all && std::ssize(indices) == read.rows ? read : read.take(indices));
      if (slices.size() == kMostSlices) copies.push_back(Columns::join(std::exchange(slices, {})));
    }
    copies.insert(copies.end(), slices.begin(), slices.end());
    return copies.empty() ? Columns{} : Columns::join(copies);
  }

  /// From the stored order to the one asked for.
  void arrange(std::vector<Columns> parts) {
    std::erase_if(parts, [](const Columns& part) { return part.rows == 0; });
    chunk_.plain = Columns::join(parts);
    if (!is_in_order_) {
      std::vector<int64_t> indices(end_);
      for (int64_t index = 0; const Wanted& one : wanted_) {
        if (one.place < end_) indices[one.place] = index++;
      }
      chunk_.plain = chunk_.plain.take(indices);
    }
    for (const auto& array : chunk_.plain.arrays) {
      bytes_ += arrow::util::ReferencedBufferSize(*array).ValueOr(0);
    }
  }

  Gather& gather_;
  const int64_t columns_;
  /// In their stored order.
  std::vector<Wanted> wanted_;
  bool is_in_order_;
  /// Whether no stored row is passed over, so that a page which the rows share wastes nothing.
  bool has_neighbours_;

  std::mutex mutex_;
  Chunk chunk_;
  /// The places from here on are no longer wanted.
  std::atomic<int64_t> end_;
  std::vector<bool> has_;
  /// All places before this have been read.
  int64_t complete_ = 0;
  int64_t bytes_ = 0;
};

Gather::Gather(const Source& source, GatherOptions options)
    : source_(source),
      options_(std::move(options)),
      is_remote_(source.contents().is_remote()),
      buffers_(2 * options_.chunk_bytes),
      cursors_(readers_for(source.contents(), options_.chunk_bytes)),
      position_(options_.first_position),
      most_rows_(options_.first_rows),
      row_bytes_(source.contents().row_bytes()) {
  // Arrow must register its handlers for fork first, or they would lock it during the delay.
  arrow::GetCpuThreadPoolCapacity();
  const ForkDelay registered;
}

int64_t Gather::next_size() {
  const int64_t overhead = kRowOverhead + kBlobOverhead * std::ssize(options_.blobs);
  const auto rows_in = [&](int64_t bytes) {
    return static_cast<int64_t>(static_cast<double>(bytes) /
                                (row_bytes_ + static_cast<double>(overhead)));
  };
  const int64_t readers = std::ssize(cursors_);
  const int64_t local_bytes =
      std::max(kLocalChunkBytes, readers > 1 ? readers * source_.contents().page_bytes : 0);
  int64_t rows =
      std::max(options_.least_rows, rows_in(is_remote_ ? kRemoteChunkBytes : local_bytes));
  // Ending with a window spares a second visit to its pages. Image files share no pages.
  if (!source_.contents().blocks.empty()) {
    rows = std::max(rows, options_.order.rest_of_window(position_));
  }
  rows = std::min({rows, rows_in(options_.chunk_bytes), most_rows_});
  most_rows_ = std::min(most_rows_ * kGrowth, options_.order.size());
  return std::min(std::max<int64_t>(rows, 1), options_.order.size() - position_);
}

Chunk Gather::next() {
  if (position_ >= options_.order.size()) return {};
  const ForkDelay inside_arrow;
  Fetch fetch(*this, next_size());
  Chunk chunk = fetch.run();
  position_ += chunk.rows;
  if (chunk.rows > 0)
    row_bytes_ = static_cast<double>(fetch.bytes()) / static_cast<double>(chunk.rows);
  return chunk;
}

}  // namespace smalti::dataset
