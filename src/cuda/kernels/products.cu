#include "cuda/kernels/products.h"

#include <algorithm>

#include "cuda/kernels/quads.cuh"
#include "cuda/kernels/slabs.cuh"

namespace smalti::cuda {
namespace {

/// Divides numbers below 2^31 by multiplying.
struct Divisor {
  explicit Divisor(int64_t by)
      : value(std::max<int64_t>(by, 1)),
        shift(31 + std::bit_width(value - 1)),
        factor(((uint64_t{1} << shift) + value - 1) / value) {}

  /// Returns the remainder, and leaves the quotient.
  __device__ uint32_t take_from(uint32_t& number) const {
    const uint32_t whole = number;
    number = uint64_t{whole} * factor >> shift;
    return whole - number * value;
  }

  uint32_t value;
  uint32_t shift;
  uint32_t factor;
};

/// Positions wrap around, so one in the padding before the image lies far beyond it.
struct Axis {
  explicit Axis(const kernels::WindowAxis& axis)
      : outputs(axis.output),
        input(axis.input),
        stride(axis.stride),
        dilation(axis.dilation),
        pad(axis.pad_before) {}

  Divisor outputs;
  uint32_t input, stride, dilation, pad;
};

/// A block's part of y, which four warps share, and how many slabs of each operand it holds.
struct Tile {
  int rows;
  int columns;
  int stages;

  constexpr int shared_bytes() const { return stages * (rows + columns) * sizeof(SlabRow); }
};
constexpr Tile kTiles[] = {{64, 64, 4}, {128, 64, 3}, {128, 128, 3}, {64, 64, 3},
                           {64, 32, 4}, {32, 32, 6},  {64, 128, 4},  {64, 64, 6}};

/// How a product is shared out. Where tiles are too few to fill the GPU, the depth is cut in parts.
struct Shares {
  int tile = 0;
  int64_t parts = 1;
};

struct TileJob {
  Product::Operand a, b;
  Axis down, across;
  Divisor chunks, taps_across;
  Divisor column_tiles, row_tiles, parts;
  uint32_t rows, columns;
  /// In chunks.
  uint32_t depth;
  uint32_t slabs_a_part;
  /// From one matrix's place in y to the next's, and from one part's.
  uint32_t matrix_rows, matrix_columns, part_rows;
  Stored y;
  Epilogue epilogue;
};

/// What a block computes.
template <int kRows, int kColumns>
struct Place {
  __device__ explicit Place(const TileJob& job)
      : matrix(blockIdx.x),
        column(job.column_tiles.take_from(matrix) * kColumns),
        row(job.row_tiles.take_from(matrix) * kRows),
        part(job.parts.take_from(matrix)),
        begin(part * job.slabs_a_part * kSlabChunks),
        end(std::min(begin + job.slabs_a_part * kSlabChunks, job.depth)) {}

  uint32_t matrix, column, row, part;
  /// Chunks of the depth.
  uint32_t begin, end;
};

/// Copies one slab of each operand after another.
template <int kRows, int kColumns>
class SlabReader {
 public:
  __device__ __forceinline__ SlabReader(const TileJob& job, const Place<kRows, kColumns>& at)
      : job_(job),
        next_(at.begin + threadIdx.x % kSlabChunks),
        end_(at.end),
        b_(at.matrix * job.b.stride),
        column_(at.column + threadIdx.x / kSlabChunks) {
#pragma unroll
    for (int i = 0; i < kRows / kRowsCopied; ++i) {
      const uint32_t row = at.row + threadIdx.x / kSlabChunks + i * kRowsCopied;
      uint32_t image = row;
      x_[i] = job.across.outputs.take_from(image) * job.across.stride - job.across.pad;
      y_[i] = job.down.outputs.take_from(image) * job.down.stride - job.down.pad;
      a_[i] = at.matrix * job.a.stride +
              ((image * job.down.input + y_[i]) * job.across.input + x_[i]) * job.a.pitch;
      if (row >= job.rows) y_[i] = job.down.input;
    }
  }

  __device__ __forceinline__ void read(SlabRow* a, SlabRow* b) {
    const uint32_t row = threadIdx.x / kSlabChunks;
    const uint32_t slot = threadIdx.x % kSlabChunks;
    uint32_t tap = next_;
    const uint32_t chunk = job_.chunks.take_from(tap);
    const uint32_t right = job_.taps_across.take_from(tap) * job_.across.dilation;
    const uint32_t below = tap * job_.down.dilation;
    const uint32_t offset = (below * job_.across.input + right) * job_.a.pitch + chunk;
    const bool exists = next_ < end_;
#pragma unroll
    for (int i = 0; i < kRows / kRowsCopied; ++i) {
      begin_copy(chunk_of(a + i * kRowsCopied, row, slot), job_.a.data, a_[i] + offset,
                 exists && y_[i] + below < job_.down.input && x_[i] + right < job_.across.input);
    }
#pragma unroll
    for (int i = 0; i < kColumns; i += kRowsCopied) {
      begin_copy(chunk_of(b + i, row, slot), job_.b.data, b_ + (column_ + i) * job_.b.pitch + next_,
                 exists && column_ + i < job_.columns);
    }
    next_ += kSlabChunks;
  }

 private:
  const TileJob& job_;
  uint32_t next_, end_, b_, column_;
  /// Of the first tap of each row that this thread copies. Rows beyond the last lie in the padding.
  uint32_t a_[kRows / kRowsCopied], y_[kRows / kRowsCopied], x_[kRows / kRowsCopied];
};

/// Weights come from the GPU's memory while the kernel before this one still runs.
template <int kRows, int kColumns>
__device__ void prefetch_b(const TileJob& job, const Place<kRows, kColumns>& at) {
  constexpr uint32_t kMostChunks = 32 * kSlabChunks;
  const uint32_t column = at.column + threadIdx.x % kColumns;
  if (at.row > 0 || column >= job.columns) return;
  const Chunk* b = job.b.data + at.matrix * job.b.stride + column * job.b.pitch;
  for (uint32_t chunk = at.begin + threadIdx.x / kColumns * kSlabChunks;
       chunk < std::min(at.end, at.begin + kMostChunks);
       chunk += kSlabThreads / kColumns * kSlabChunks) {
    prefetch_to_l2(b + chunk);
  }
}

/// The padding spreads a warp's rows over the banks.
template <int kColumns>
struct SumRow {
  Quad quads[kColumns / 4 + 2];
};

/// Neighbouring threads take neighbouring columns, and each the same ones of every few rows.
template <int kRows, int kColumns>
__device__ __forceinline__ void finish_tile(const TileJob& job, const Place<kRows, kColumns>& at,
                                            SumRow<kColumns>* sums) {
  constexpr uint32_t kStep = kSlabThreads / (kColumns / 4);
  const uint32_t quad = threadIdx.x % (kColumns / 4);
  const uint32_t first_row = threadIdx.x / (kColumns / 4);
  const uint32_t rows = std::min<uint32_t>(job.rows - at.row, kRows);
  const uint32_t top = at.row + at.matrix * job.matrix_rows + at.part * job.part_rows;
  const uint32_t first = at.matrix * job.matrix_columns + at.column + 4 * quad;
  const uint32_t end = at.matrix * job.matrix_columns + job.columns;
  if (first >= end) return;

  const Quad bias = Columns(job.epilogue.bias, first, end).read(0);
  if (job.epilogue.residual.data != nullptr) {
    Columns(job.epilogue.residual, first, end).with_reader([&](auto read) {
      constexpr uint32_t kAtOnce = std::min<uint32_t>(kRows / kStep, 8);
#pragma unroll 1
      for (uint32_t row = first_row; row < rows; row += kAtOnce * kStep) {
        Quad terms[kAtOnce];
#pragma unroll
        for (uint32_t i = 0; i < kAtOnce; ++i)
          terms[i] = read(top + std::min(row + i * kStep, rows - 1));
#pragma unroll
        for (uint32_t i = 0; i < kAtOnce; ++i) sums[row + i * kStep].quads[quad] += terms[i];
      }
    });
  }
  const Columns y(job.y, first, end);
  with_function(job.epilogue.activation, [&](auto function) {
#pragma unroll 1
    for (uint32_t row = first_row; row < rows; row += kStep) {
      Quad sum = sums[row].quads[quad];
      for (int i = 0; i < 4; ++i) sum.at[i] = function(sum.at[i] + bias.at[i]);
      y.write(top + row, sum);
    }
  });
}

template <Format kFormat, int kRows, int kColumns, int kStages>
__global__ void __launch_bounds__(kSlabThreads) tile_kernel(const __grid_constant__ TileJob job) {
  struct Stage {
    SlabRow a[kRows];
    SlabRow b[kColumns];
  };
  auto* stages = static_cast<Stage*>(block_memory());
  const Place<kRows, kColumns> at(job);
  prefetch_b(job, at);
  SlabReader<kRows, kColumns> reader(job, at);
  wait_for_inputs();

  const int slabs = static_cast<int>((at.end - at.begin + kSlabChunks - 1) / kSlabChunks);
  const auto read = [&](int slab, Stage& stage) {
    if (slab < slabs) reader.read(stage.a, stage.b);
    end_group_of_copies();
  };
#pragma unroll 1
  for (int slab = 0; slab < kStages - 1; ++slab) read(slab, stages[slab]);
  Sums<kFormat, kRows, kColumns, 2> sums;
#pragma unroll 1
  for (int slab = 0, used = 0, idle = kStages - 1; slab < slabs; ++slab) {
    wait_for_copies<kStages - 2>();
    sums.add(stages[used].a, stages[used].b, [&] { read(slab + kStages - 1, stages[idle]); });
    idle = used;
    used = used + 1 == kStages ? 0 : used + 1;
  }

  static_assert(kRows * sizeof(SumRow<kColumns>) <= kStages * sizeof(Stage));
  auto* rows = static_cast<SumRow<kColumns>*>(block_memory());
  __syncthreads();
#pragma unroll
  for (int i = 0; i < sums.kOwnRows; ++i) {
    auto* row = static_cast<float*>(__builtin_assume_aligned(rows + sums.row(i), 16));
#pragma unroll
    for (int j = 0; j < sums.kOwnColumns; ++j) row[sums.column(j)] = sums.at(i, j);
  }
  __syncthreads();
  finish_tile(job, at, rows);
}

struct PartsJob {
  Stored parts;
  uint32_t count, rows, columns;
  Stored y;
  Epilogue epilogue;
};

__global__ void add_parts_kernel(const PartsJob job) {
  wait_for_inputs();
  const uint32_t quads = job.parts.pitch / 4;
  const uint32_t row = thread_index() / quads;
  if (row >= job.rows) return;
  const Quad* own = static_cast<const Quad*>(job.parts.data) + thread_index();
  Quad sums = {};
#pragma unroll 8
  for (uint32_t part = 0; part < job.count; ++part) sums += own[part * job.rows * quads];
  finish(job.epilogue, sums, job.y, row, thread_index() % quads * 4, job.columns);
}

template <Format kFormat, size_t... kIndex>
auto tile_kernel_for(int tile, std::index_sequence<kIndex...> /*all*/) {
  void (*const kernels[])(TileJob) = {
      tile_kernel<kFormat, kTiles[kIndex].rows, kTiles[kIndex].columns, kTiles[kIndex].stages>...};
  return kernels[tile];
}

auto tile_kernel_for(Format format, int tile) {
  void (*kernel)(TileJob) = nullptr;
  with_format(format, [&](auto known) {
    kernel = tile_kernel_for<decltype(known)::value>(tile,
                                                     std::make_index_sequence<std::size(kTiles)>());
  });
  return kernel;
}

int attribute_of_gpu(cudaDeviceAttr attribute) {
  int ordinal = 0;
  int value = 0;
  check(cudaGetDevice(&ordinal), "tell which GPU is current");
  check(cudaDeviceGetAttribute(&value, attribute, ordinal), "describe the GPU");
  return value;
}

struct Sizes {
  explicit Sizes(const Product& product)
      : rows(product.images * product.window.output_pixels()),
        depth(product.chunks * product.window.taps()),
        slabs(ceil_div(depth, kSlabChunks)),
        all_rows(product.are_groups ? rows : rows * product.count),
        all_columns(int64_t{product.columns} * (product.are_groups ? product.count : 1)) {}

  int64_t rows, depth, slabs;
  /// Of y.
  int64_t all_rows, all_columns;
};

Shares shares_of(const Product& product) {
  const Sizes sizes(product);
  const auto whole = [&](Shares s) {
    s.parts = std::max<int64_t>(
        ceil_div(sizes.slabs, std::max<int64_t>(ceil_div(sizes.slabs, s.parts), 1)), 1);
    return s;
  };
  const int64_t units = attribute_of_gpu(cudaDevAttrMultiProcessorCount);
  const auto tiles = [&](int t) {
    return ceil_div(sizes.rows, kTiles[t].rows) * ceil_div(product.columns, kTiles[t].columns) *
           product.count;
  };
  if (product.columns > 64 && tiles(2) >= 3 * units / 2 && sizes.slabs > 4 &&
      product.format != Format::kFloat32)
    return {2};
  if (tiles(1) >= 2 * units && sizes.slabs > 4) return {1};
  if (tiles(0) >= 2 * units) return {3};
  const int64_t least = product.format == Format::kFloat32 ? 3 : 6;
  return whole({0, std::max<int64_t>(
                       std::min((product.format == Format::kFloat32 ? 2 : 1) * units / tiles(0),
                                sizes.slabs / least),
                       1)});
}

}  // namespace

size_t scratch_bytes_for(const Product& product) {
  const Sizes sizes(product);
  const int64_t parts = shares_of(product).parts;
  return parts == 1 ? 0 : parts * sizes.all_rows * round_up(sizes.all_columns, 4) * sizeof(float);
}

void multiply(cudaStream_t stream, const Product& product, void* scratch) {
  const Sizes sizes(product);
  const auto [index, parts] = shares_of(product);
  const Tile tile = kTiles[index];
  const int64_t row_tiles = ceil_div(sizes.rows, tile.rows);
  const int64_t column_tiles = ceil_div(product.columns, tile.columns);
  const auto rows = static_cast<uint32_t>(sizes.rows);
  const auto all_rows = static_cast<uint32_t>(sizes.all_rows);
  const Stored partial = {scratch, static_cast<int32_t>(round_up(sizes.all_columns, 4))};
  launch(stream, tile_kernel_for(product.format, index),
         {row_tiles * column_tiles * parts * product.count, kSlabThreads, tile.shared_bytes(),
          /*start_early=*/true},
         {.a = product.a,
          .b = product.b,
          .down = Axis(product.window.y),
          .across = Axis(product.window.x),
          .chunks = Divisor(product.chunks),
          .taps_across = Divisor(product.window.x.kernel),
          .column_tiles = Divisor(column_tiles),
          .row_tiles = Divisor(row_tiles),
          .parts = Divisor(parts),
          .rows = rows,
          .columns = product.columns,
          .depth = static_cast<uint32_t>(sizes.depth),
          .slabs_a_part = static_cast<uint32_t>(ceil_div(sizes.slabs, parts)),
          .matrix_rows = product.are_groups ? 0 : rows,
          .matrix_columns = product.are_groups ? product.columns : 0,
          .part_rows = all_rows,
          .y = parts == 1 ? product.y : partial,
          .epilogue = parts == 1 ? product.epilogue : Epilogue()});
  if (parts == 1) return;
  launch(stream, add_parts_kernel,
         blocks_for(sizes.all_rows * partial.pitch / 4, /*start_early=*/true),
         {partial, static_cast<uint32_t>(parts), all_rows, static_cast<uint32_t>(sizes.all_columns),
          product.y, product.epilogue});
}

}  // namespace smalti::cuda
