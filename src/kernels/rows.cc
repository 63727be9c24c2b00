#include "kernels/rows.h"

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "threads/pool.h"

namespace smalti::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// From this width on, it pays to look each row up and write it once.
constexpr int64_t kWideRow = 256;
/// A result this large will not stay in cache, so it is written around it.
constexpr int64_t kStreamedBytes = int64_t{24} << 20;
/// How far a streamed copy reads ahead. With 1 KB, Zen 5 reaches 60% of a plain copy's speed.
constexpr int64_t kFetchedBytes = 8 << 10;
constexpr int64_t kCachedBytes = 256 << 10;
constexpr int64_t kVectorBytes = 16;

void split(int64_t count, int threads, FunctionRef<void(Range)> body) {
  if (threads == 1) return body({0, count});
  const int64_t parts = std::min<int64_t>(count, 4 * threads);
  threads::parallel_for(parts, threads,
                        [&](int64_t part, int) { body(share(count, parts, part)); });
}

/// Makes the common widths constants, so that a copy is one or two instructions.
template <class Body>
void with_width(int64_t bytes, Body body) {
  switch (bytes) {
    case 4: return body(std::integral_constant<int64_t, 4>());
    case 8: return body(std::integral_constant<int64_t, 8>());
    case 16: return body(std::integral_constant<int64_t, 16>());
    case 32: return body(std::integral_constant<int64_t, 32>());
    default: return body(bytes);
  }
}

HWY_ATTR void copy_by_vectors(std::byte* to, const std::byte* from, int64_t bytes) {
  const hn::Full128<uint8_t> vector;
  const auto copy_line = [&](int64_t line) HWY_ATTR {
#pragma GCC unroll 4
    for (int64_t at = line; at < line + 64; at += kVectorBytes) {
      hn::StoreU(hn::LoadU(vector, reinterpret_cast<const uint8_t*>(from + at)), vector,
                 reinterpret_cast<uint8_t*>(to + at));
    }
  };
  for (int64_t line = 0; line < bytes - 64; line += 64) copy_line(line);
  copy_line(bytes - 64);
}

/// A null source stands for zeros.
HWY_INLINE void put(std::byte* to, const std::byte* from, int64_t bytes) {
  if (from == nullptr) return void(std::memset(to, 0, bytes));
  // At these sizes glibc uses a string instruction, which on Zen 3 is ten times slower when the two
  // addresses are nearly a multiple of a page apart, as those of neighbouring arrays often are.
  if (bytes >= 2048 && bytes <= 2 * kCachedBytes) return copy_by_vectors(to, from, bytes);
  std::memcpy(to, from, bytes);
}

/// The same, without first reading the destination into cache. It is aligned, in whole vectors.
/// The source of a later row is fetched meanwhile, as the processor cannot foresee it.
HWY_ATTR void stream(std::byte* to, const std::byte* from, const std::byte* later, int64_t bytes) {
  const hn::Full128<uint32_t> words;
  const int64_t fetched = later != nullptr ? kFetchedBytes : 0;
  for (int64_t line = 0; line < bytes; line += 64) {
    if (line < fetched) hwy::Prefetch(later + line);
#pragma GCC unroll 4
    for (int64_t at = line; at < line + 64; at += kVectorBytes) {
      if (at == bytes) return;
      hn::Stream(from != nullptr ? hn::LoadU(words, reinterpret_cast<const uint32_t*>(from + at))
                                 : hn::Zero(words),
                 words, reinterpret_cast<uint32_t*>(to + at));
    }
  }
}

void merge_rows(const IndexedRows& at, const std::byte* x, const std::byte* updates, std::byte* y,
                int threads) {
  const std::vector<int64_t> positions = last_positions(at);
  const int64_t width = at.row_bytes;
  const bool streams = at.outer * at.rows * width >= kStreamedBytes && width % kVectorBytes == 0 &&
                       reinterpret_cast<uintptr_t>(y) % kVectorBytes == 0;
  const int64_t lead = ceil_div(kFetchedBytes, width);
  // Gives a function that returns each row's source in turn.
  const auto sources_from = [&](int64_t first) {
    return [&, matrix = first / at.rows, row = first % at.rows]() mutable -> const std::byte* {
      if (row == at.rows) {
        row = 0;
        ++matrix;
      }
      const int64_t own = matrix * at.rows + row;
      const int64_t position = positions[row++];
      if (position < 0) return x + own * width;
      return updates != nullptr ? updates + (matrix * at.count() + position) * width : nullptr;
    };
  };
  split(at.outer * at.rows, threads, [&](Range range) {
    auto source = sources_from(range.begin);
    auto later_source = sources_from(range.begin + lead);
    for (int64_t i = range.begin; i < range.end; ++i) {
      if (streams) {
        stream(y + i * width, source(), i + lead < range.end ? later_source() : nullptr, width);
      } else {
        put(y + i * width, source(), width);
      }
    }
    if (streams) hwy::FlushStream();
  });
}

void overwrite_rows(const IndexedRows& at, const std::byte* updates, std::byte* y, int threads) {
  // A row belongs to one thread, which goes through the index in order.
  const int64_t bands = at.outer < threads && at.row_bytes >= kWideRow ? threads : 1;
  split(at.outer * bands, threads, [&](Range range) {
    with_width(at.row_bytes, [&, at](auto width) {
      for (int64_t piece = range.begin; piece < range.end; ++piece) {
        const int64_t matrix = piece / bands;
        const Range own = share(at.rows, bands, piece % bands);
        std::byte* to = y + matrix * at.rows * width;
        const std::byte* from =
            updates != nullptr ? updates + matrix * at.count() * width : nullptr;
        for (int64_t i = 0; i < at.count(); ++i) {
          const int64_t row = at.row(i);
          if (row < own.begin || row >= own.end) continue;
          put(to + row * width, from != nullptr ? from + i * width : nullptr, width);
        }
      }
    });
  });
}

}  // namespace

std::vector<int64_t> last_positions(const IndexedRows& at) {
  std::vector<int64_t> positions(at.rows, -1);
  for (int64_t i = 0; i < at.count(); ++i) positions[at.row(i)] = i;
  return positions;
}

void replace_rows(const IndexedRows& at, const std::byte* x, const std::byte* updates, std::byte* y,
                  int threads) {
  const int64_t bytes = at.outer * at.rows * at.row_bytes;
  if (bytes == 0) return;
  if (x != y) {
    if (at.row_bytes >= kWideRow && bytes > kCachedBytes) {
      return merge_rows(at, x, updates, y, threads);
    }
    split(bytes, threads, [&](Range part) { put(y + part.begin, x + part.begin, part.size()); });
  }
  overwrite_rows(at, updates, y, threads);
}

void pick_last_rows(const IndexedRows& at, const std::byte* x, std::byte* picked, int threads) {
  if (at.outer * at.count() * at.row_bytes == 0) return;
  std::vector<uint64_t> named(ceil_div(at.rows, 64));
  std::vector<uint8_t> is_last(at.count());
  for (int64_t i = at.count(); i-- > 0;) {
    const auto row = static_cast<uint64_t>(at.row(i));
    is_last[i] = (named[row / 64] >> row % 64 & 1) == 0;
    named[row / 64] |= uint64_t{1} << row % 64;
  }
  split(at.outer * at.count(), threads, [&](Range range) {
    with_width(at.row_bytes, [at, x, picked, range, wins = is_last.data()](auto width) {
      const std::byte* from = x + range.begin / at.count() * at.rows * width;
      for (int64_t i = range.begin, position = i % at.count(); i < range.end; ++i) {
        put(picked + i * width, wins[position] ? from + at.row(position) * width : nullptr, width);
        if (++position == at.count()) {
          position = 0;
          from += at.rows * width;
        }
      }
    });
  });
}

}  // namespace smalti::kernels
