// Drawing a mosaic a few rows at a time, in memory that does not grow with the picture's height.
#pragma once

#include <map>
#include <mutex>

#include "base/os/memory.h"
#include "mosaic/arrangement.h"
#include "mosaic/grid/lay_grid.h"

namespace smalti::mosaic {

/// What drawing keeps from one picture to the next. The mosaics of a library share it.
struct Studio {
  /// A tile at the size of its cells.
  struct Print {
    /// Keeps the key's address from being used again.
    std::shared_ptr<const Tile> tile;
    Memory rgb;
    bool is_drawn = false;
    /// Whether it lacks detail that its original had.
    bool is_enlarged = false;
    /// The last band that needed it.
    int64_t band = -1;
  };
  using Key = std::tuple<const Tile*, int64_t, int64_t>;

  std::mutex mutex;
  std::map<Key, Print> prints;
  int64_t print_bytes = 0;
  int64_t bands = 0;
  /// For each strip of a band: its pixels, and its part of the file.
  std::vector<std::vector<uint8_t>> strips;
  std::vector<std::string> encoded;
};

/// It holds the studio for as long as it lives.
class Renderer {
 public:
  Renderer(const Arrangement& mosaic, const RenderOptions& options, Ticker& ticker);

  Size size() const { return canvas_.size; }
  int channels() const { return options_.transparent ? 4 : 3; }
  Studio& studio() { return studio_; }
  /// How many photos have been drawn without their originals.
  int64_t enlarged() const;

  /// Gets ready to draw within these rows.
  void prepare(Range band);
  /// Writes dense pixels. Many threads may draw at once.
  void draw(Range rows, uint8_t* out) const;

  /// These tiles at this size, until the next call or band.
  std::vector<Pixels> prints_of(std::span<const int32_t> tiles, Size size);

 private:
  struct Step {
    std::array<Outline, Grid::kFlips> outlines;
    /// That of the outlines, unless prints so large would not fit in memory.
    Size print;
  };
  /// A cell that reaches into the band.
  struct Stamp {
    int64_t left;
    int64_t top;
    const Outline* outline;
    Pixels print;
    std::array<int16_t, 3> shift;
  };

  void start_band();
  Pixels print_for(int32_t tile, Size size);
  void make_prints();
  void print_from_originals(std::span<const std::pair<Size, Studio::Print*>> jobs);
  void draw_stamp(const Stamp& stamp, Range rows, uint8_t* out) const;
  void add_opacity(Range rows, uint8_t* out) const;
  void blend_target(Range rows, uint8_t* out) const;

  const Arrangement& mosaic_;
  const RenderOptions& options_;
  Ticker& ticker_;
  Studio& studio_;
  const std::lock_guard<std::mutex> lock_;
  Canvas canvas_;
  Pixels target_;
  std::vector<Step> steps_;
  std::vector<std::array<int16_t, 3>> shifts_;
  std::vector<Stamp> stamps_;
  /// The prints of the band, by tile.
  std::vector<std::pair<int32_t, Studio::Print*>> needed_;
  std::vector<std::pair<Size, Studio::Print*>> missing_;
  std::vector<bool> enlarged_;
};

}  // namespace smalti::mosaic
