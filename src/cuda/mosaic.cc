// A tile library on the GPU. Its tiles and a target's cells are cut and converted there, by the
// same kernel.
#include <algorithm>

#include "cuda/kernels/search.h"
#include "cuda/staging.h"
#include "cuda/tap_table.h"
#include "mosaic/search/device.h"

namespace smalti::cuda {
namespace {

using image::Pixels;
using mosaic::kBlocks;
using mosaic::kLanes;

/// Where some patches will lie.
class PatchLayout {
 public:
  PatchLayout(const Patches& kind, int64_t count, Carver& carver)
      : kind_(kind),
        layers_(carver.take(count * kind.samples_each() * sizeof(Sample))),
        segments_(carver.take(count * mosaic::kSegments * sizeof(Sample))) {}

  Patches within(std::byte* memory) const {
    return {kind_.depth, kind_.is_ciede2000, reinterpret_cast<Sample*>(memory + layers_),
            reinterpret_cast<Sample*>(memory + segments_)};
  }

 private:
  Patches kind_;
  size_t layers_;
  size_t segments_;
};

struct Index final : mosaic::DeviceIndex {
  int64_t bytes() const override { return static_cast<int64_t>(memory.size()); }

  /// The spots, and then the tiles.
  DeviceMemory memory;
  Patches tiles = {};
  bool is_lab = false;
};

std::vector<Spot> spots_of(const mosaic::DeviceForm& form) {
  const int64_t depth = std::ssize(form.offsets) / kBlocks;
  std::vector<Spot> spots(form.offsets.size(), {-1, -1});
  for (int64_t bundle = 0; bundle < std::ssize(form.masks); ++bundle) {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (form.masks[bundle].lanes[lane] == 0) continue;
      const int64_t pixel = form.offsets[bundle * kLanes + lane] / 3;
      spots[bundle % depth * kBlocks + bundle / depth * kLanes + lane] = {
          static_cast<int16_t>(pixel % form.size.width),
          static_cast<int16_t>(pixel / form.size.width)};
    }
  }
  return spots;
}

class Library final : public mosaic::DeviceLibrary {
 public:
  Library(const Gpu& gpu, const image::LabTables& lab)
      : gpu_(gpu), staging_(stream_), lab_(sizeof lab), arena_(kScratchBytes + kFirstTargetBytes) {
    const DrainOnError drain(stream_);
    staging_.upload(lab_.at(), &lab, sizeof lab);
    load_patch_kernel();
    load_search_kernel();
    stream_.wait();
  }

  ~Library() override { cudaStreamSynchronize(stream_); }

  void set_tiles(image::Size size, std::span<const uint8_t* const> tiles) override {
    const Current current(gpu_);
    const size_t bytes_each = size.width * size.height * 3;
    DeviceMemory memory(tiles.size() * bytes_each);
    const DrainOnError drain(stream_);
    staging_.upload(memory.at(), tiles, bytes_each);
    stream_.wait();
    tiles_ = std::move(memory);
    tile_size_ = size;
    tile_count_ = std::ssize(tiles);
  }

  std::unique_ptr<mosaic::DeviceIndex> index(const mosaic::DeviceForm& form,
                                             const image::Resampler& from_tile) override {
    const Current current(gpu_);
    const std::vector<Spot> spots = spots_of(form);
    Carver carver;
    carver.take(spots.size() * sizeof(Spot));
    const PatchLayout layout({static_cast<int32_t>(spots.size() / kBlocks), form.is_ciede2000},
                             tile_count_, carver);
    auto index = std::make_unique<Index>();
    index->memory = DeviceMemory(carver.size());
    index->tiles = layout.within(index->memory.at());
    index->is_lab = form.is_lab;

    const DrainOnError drain(stream_);
    staging_.upload(index->memory.at(), std::span(spots));
    const int64_t tile_bytes = tile_size_.width * tile_size_.height * 3;
    for (int64_t first = 0; first < tile_count_; first += kMostCuts) {
      begin_cuts();
      for (int64_t tile = first; tile < std::min(first + kMostCuts, tile_count_); ++tile) {
        const Pixels pixels = {tiles_.at<uint8_t>(tile * tile_bytes), tile_size_, 3};
        add_cut(from_tile, pixels, image::Region::all_of(form.size));
      }
      Patches part = index->tiles;
      part.layers = part.pixels_of(first);
      part.segments += first * mosaic::kSegments;
      Carver scratch;
      cut(*index, {}, part, scratch);
    }
    stream_.wait();
    return index;
  }

  void set_target(const Pixels& target, int threads) override {
    const Current current(gpu_);
    const size_t bytes = target.y_step * target.size.height;
    if (arena_.size() < kScratchBytes + bytes) {
      stream_.wait();
      arena_ = DeviceMemory(kScratchBytes + bytes);
    }
    target_ = target;
    target_.data = arena_.at<uint8_t>(kScratchBytes);
    staging_.upload(arena_.at(kScratchBytes), target.data, bytes, threads);
  }

  int64_t search(const mosaic::DeviceSearch& job, std::span<const mosaic::DeviceCell> cells,
                 std::span<mosaic::Candidate> best) override {
    const Current current(gpu_);
    const DrainOnError drain(stream_);
    const auto& index = static_cast<const Index&>(job.index);
    const int64_t patches_each = std::ssize(job.turns) + 1;
    const size_t bytes_each =
        patches_each * (index.tiles.samples_each() + mosaic::kSegments) * sizeof(Sample) +
        job.wanted * sizeof(Key) + sizeof(Cut);

    Carver scratch;
    const int32_t* bars = job.bars.empty() ? nullptr : upload(job.bars, scratch);
    begin_cuts();
    for (const mosaic::DeviceCell& cell : cells) {
      const size_t needed = scratch.size() + taps_.words().size_bytes() + kSpareBytes;
      if (!cuts_.empty() && needed + (cuts_.size() + 1) * bytes_each > kScratchBytes) break;
      add_cut(cell.resampler, target_.crop(cell.shown), cell.part);
    }
    const int64_t count = std::ssize(cuts_);
    const Patches patches =
        PatchLayout(index.tiles, count * patches_each, scratch).within(arena_.at());
    keys_.resize(count * job.wanted);
    Key* keys = arena_.at<Key>(scratch.take(keys_.size() * sizeof(Key)));
    cut(index, job.turns, patches, scratch);
    cuda::search(stream_,
                 {patches, static_cast<int32_t>(patches_each), index.tiles,
                  static_cast<int32_t>(tile_count_), bars, job.prunes,
                  static_cast<int32_t>(job.wanted), keys},
                 count);
    staging_.download(keys_.data(), keys, keys_.size() * sizeof(Key));
    std::ranges::transform(keys_, best.begin(), [](Key key) {
      return mosaic::Candidate{static_cast<int64_t>(key >> 32), static_cast<int32_t>(key)};
    });
    return count;
  }

 private:
  /// The arena has the scratch and then the target. At first, that may have 21 megapixels.
  static constexpr size_t kScratchBytes = size_t{192} << 20;
  static constexpr size_t kFirstTargetBytes = size_t{64} << 20;
  /// For one more cell's taps, and for alignment.
  static constexpr size_t kSpareBytes = size_t{1} << 20;
  static constexpr int64_t kMostCuts = 1 << 20;

  template <class T>
  const T* upload(std::span<const T> items, Carver& scratch) {
    T* place = arena_.at<T>(scratch.take(items.size_bytes()));
    if (scratch.size() > kScratchBytes) throw LimitError("a cell is too large for the GPU's arena");
    staging_.upload(place, items);
    return place;
  }

  void begin_cuts() {
    taps_.clear();
    cuts_.clear();
  }

  void add_cut(const image::Resampler& resampler, const Pixels& whole, const image::Region& part) {
    cuts_.push_back({taps_.add(resampler, whole.crop(resampler.source())),
                     static_cast<int16_t>(part.x.begin), static_cast<int16_t>(part.y.begin),
                     static_cast<int16_t>(part.x.end), static_cast<int16_t>(part.y.end)});
  }

  /// Each cut gives a patch as it is, and one for each turn.
  void cut(const Index& index, std::span<const int> turns, const Patches& to, Carver& scratch) {
    CutJob job = {.cuts = upload<Cut>(cuts_, scratch),
                  .taps = upload(taps_.words(), scratch),
                  .spots = index.memory.at<Spot>(),
                  .lab = index.is_lab ? lab_.at<image::LabTables>() : nullptr,
                  .turns = {},
                  .turn_count = static_cast<int32_t>(turns.size() + 1),
                  .patches = to};
    std::ranges::copy(turns, job.turns + 1);
    cut_patches(stream_, job, std::ssize(cuts_));
  }

  Gpu gpu_;
  Stream stream_;
  Staging staging_;
  DeviceMemory lab_;
  DeviceMemory arena_;
  DeviceMemory tiles_;
  image::Size tile_size_;
  int64_t tile_count_ = 0;
  /// In the arena.
  Pixels target_;
  TapTable taps_;
  std::vector<Cut> cuts_;
  std::vector<Key> keys_;
};

}  // namespace
}  // namespace smalti::cuda

smalti::mosaic::DeviceLibrary* smalti_cuda_new_library(const smalti::Gpu& gpu,
                                                       const smalti::image::LabTables& lab) {
  const smalti::cuda::Current current(gpu);
  return new smalti::cuda::Library(gpu, lab);
}
