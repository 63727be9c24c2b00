// A block of threads takes a cell. Each thread bounds a tile by its segments. The tiles that may
// still win are sorted by that bound, and each warp takes one at a time: first its blocks, and then
// its pixels if those leave a chance. Sums are of whole numbers, so their order changes nothing.
#include "cuda/kernels/search.h"

#include <algorithm>

#include "cuda/kernels/launch.cuh"

namespace smalti::cuda {
namespace {

using mosaic::kBlocks;
using mosaic::kLanes;
using mosaic::kMostPatches;
using mosaic::kSegments;
using mosaic::kSlack;

constexpr int kWarp = 32;
constexpr int kWarps = kBlockThreads / kWarp;
constexpr Key kNone = ~Key{0};

__device__ Key key_of(int64_t cost, int32_t tile) {
  return static_cast<Key>(cost) << 32 | static_cast<uint32_t>(tile);
}
__device__ int32_t tile_of(Key key) { return static_cast<int32_t>(key); }

struct Shared {
  Sample segments[kMostPatches * kSegments];
  Key offered[kBlockThreads];
  Key sorted[kBlockThreads];
  int32_t block_sums[kWarps][kMostPatches];
  int32_t costs[kWarps][kMostPatches];
  /// The worst of the best so far. Only a lower key matters.
  Key limit;
};

/// Every thread of the block makes the same calls.
class Search {
 public:
  __device__ Search(const SearchJob& job, Shared& shared)
      : job_(job),
        shared_(shared),
        thread_(static_cast<int>(threadIdx.x)),
        first_patch_(int64_t{blockIdx.x} * job.patches_each),
        heap_(job.best + int64_t{blockIdx.x} * job.wanted) {
    for (int i = thread_; i < job.wanted; i += kBlockThreads) heap_[i] = kNone;
    if (thread_ < job.patches_each * kSegments) {
      shared.segments[thread_] = job.cells.segments[first_patch_ * kSegments + thread_];
    }
    if (thread_ == 0) {
      shared.limit = kNone;
      clear_sums();
    }
    __syncthreads();
  }

  __device__ void run() {
    // An early limit spares most tiles, so each thread's most promising one goes first.
    Key seed = kNone;
    for (int32_t tile = thread_; tile < job_.tile_count; tile += kBlockThreads) {
      seed = std::min(seed, segment_bound(tile));
    }
    examine(seed);
    if (job_.tile_count <= kBlockThreads) return;
    for (int32_t first = 0; first < job_.tile_count; first += kBlockThreads) {
      const int32_t tile = first + thread_;
      examine(tile < job_.tile_count && tile != tile_of(seed) ? segment_bound(tile) : kNone);
    }
  }

 private:
  __device__ Key segment_bound(int32_t tile) const {
    if (job_.bars != nullptr && job_.bars[tile] < 0) return kNone;
    if (!job_.prunes) return key_of(0, tile);
    const Sample* theirs = job_.tiles.segments + int64_t{tile} * kSegments;
    int32_t least = INT32_MAX;
    for (int patch = 0; patch < job_.patches_each; ++patch) {
      int32_t sum = 0;
      for (int segment = 0; segment < kSegments; ++segment) {
        const Sample ours = shared_.segments[patch * kSegments + segment];
        if (ours.counts != 0) sum += mosaic::euclidean(ours.colour, theirs[segment].colour);
      }
      least = std::min(least, sum);
    }
    return key_of(
        mosaic::bound_from(least - kSlack, kLanes * job_.tiles.depth, job_.tiles.is_ciede2000),
        tile);
  }

  __device__ void examine(Key bound) {
    const bool matters = bound < shared_.limit;
    shared_.offered[thread_] = matters ? bound : kNone;
    const int count = __syncthreads_count(matters ? 1 : 0);
    if (count == 0) return;
    if (matters) {
      int rank = 0;
      for (const Key other : shared_.offered) rank += other < bound ? 1 : 0;
      shared_.sorted[rank] = bound;
    }
    __syncthreads();
    for (int first = 0; first < count && shared_.sorted[first] < shared_.limit; first += kWarps) {
      compare(shared_.sorted + first, std::min(count - first, int{kWarps}));
    }
  }

  /// Takes a tile for each of the first `count` warps.
  __device__ void compare(const Key* bounds, int count) {
    const Key limit = shared_.limit;
    const int warp = thread_ / kWarp;
    const Key bound = warp < count ? bounds[warp] : kNone;
    // Blocks of one pixel would save nothing.
    if (bound < limit && limit != kNone && job_.prunes && job_.tiles.depth > 1) {
      for (int patch = 0; patch < job_.patches_each; ++patch) {
        atomicAdd(&shared_.block_sums[warp][patch], share_of_blocks(patch, tile_of(bound)));
      }
    }
    __syncthreads();
    for (int patch = 0; patch < job_.patches_each; ++patch) {
      if (!has_chance(bound, warp, patch, limit)) continue;
      atomicAdd(&shared_.costs[warp][patch], share_of_pixels(patch, tile_of(bound)));
    }
    __syncthreads();
    if (thread_ == 0) {
      for (int other = 0; other < count; ++other) offer(cost_found(bounds[other], other, limit));
      shared_.limit = heap_[0];
      clear_sums();
    }
    __syncthreads();
  }

  __device__ bool has_chance(Key bound, int warp, int patch, Key limit) const {
    const int64_t sum = shared_.block_sums[warp][patch] - kSegments * kSlack;
    return bound < limit &&
           key_of(std::max<int64_t>(sum, 0) * job_.tiles.depth, tile_of(bound)) < limit;
  }

  __device__ Key cost_found(Key bound, int warp, Key limit) const {
    Key least = kNone;
    for (int patch = 0; patch < job_.patches_each; ++patch) {
      if (!has_chance(bound, warp, patch, limit)) continue;
      least = std::min(least, key_of(shared_.costs[warp][patch], tile_of(bound)));
    }
    return least;
  }

  __device__ int32_t share_of_blocks(int patch, int32_t tile) const {
    const Sample* ours = job_.cells.blocks_of(first_patch_ + patch);
    const Sample* theirs = job_.tiles.blocks_of(tile);
    int32_t sum = 0;
    for (int i = thread_ % kWarp; i < kBlocks; i += kWarp) {
      if (ours[i].counts == 0) continue;
      sum += job_.tiles.is_ciede2000
                 ? mosaic::least_ciede2000(ours[i].colour, ours[kBlocks + i].colour,
                                           theirs[i].colour, theirs[kBlocks + i].colour)
                 : mosaic::euclidean(ours[i].colour, theirs[i].colour);
    }
    return sum;
  }

  __device__ int32_t share_of_pixels(int patch, int32_t tile) const {
    const Sample* cell = job_.cells.pixels_of(first_patch_ + patch);
    const Sample* pixels = job_.tiles.pixels_of(tile);
    int32_t sum = 0;
    for (int i = thread_ % kWarp; i < job_.tiles.depth * kBlocks; i += kWarp) {
      const Sample ours = cell[i];
      const Sample theirs = pixels[i];
      const int32_t distance = job_.tiles.is_ciede2000
                                   ? mosaic::ciede2000(ours.colour, theirs.colour)
                                   : mosaic::euclidean(ours.colour, theirs.colour);
      sum += ours.counts != 0 ? distance : 0;
    }
    return sum;
  }

  // These two are for one thread alone.

  /// The heap has the worst in front.
  __device__ void offer(Key key) {
    if (key >= heap_[0]) return;
    int at = 0;
    for (int child = 1; child < job_.wanted; at = child, child = 2 * at + 1) {
      if (child + 1 < job_.wanted && heap_[child + 1] > heap_[child]) ++child;
      if (heap_[child] <= key) break;
      heap_[at] = heap_[child];
    }
    heap_[at] = key;
  }

  __device__ void clear_sums() {
    for (int warp = 0; warp < kWarps; ++warp) {
      for (int patch = 0; patch < kMostPatches; ++patch) {
        shared_.block_sums[warp][patch] = shared_.costs[warp][patch] = 0;
      }
    }
  }

  const SearchJob& job_;
  Shared& shared_;
  int thread_;
  int64_t first_patch_;
  Key* heap_;
};

__global__ void search_kernel(const SearchJob job) {
  __shared__ Shared shared;
  Search(job, shared).run();
}

}  // namespace

void search(cudaStream_t stream, const SearchJob& job, int64_t cells) {
  launch_blocks(stream, search_kernel, cells, job);
}

void load_search_kernel() { load(search_kernel); }

}  // namespace smalti::cuda
