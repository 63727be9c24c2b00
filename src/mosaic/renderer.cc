#include "mosaic/renderer.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "smalti/error.h"

namespace smalti::mosaic {
namespace {

using image::Filter;

/// Prints that the band does not need are dropped above this.
constexpr int64_t kPrintBudget = int64_t{256} << 20;
/// Bytes at a time, in loops that the compiler vectorises. It is a whole number of pixels.
constexpr int kSpan = 48;

int64_t nearest(double at) { return static_cast<int64_t>(std::floor(at + 0.5)); }

void copy_shifted(const uint8_t* from, int64_t bytes, std::array<int16_t, 3> shift, uint8_t* to) {
  std::memcpy(to, from, bytes);
  if (shift == std::array<int16_t, 3>{}) return;
  std::array<int16_t, kSpan> shifts;
  for (int i = 0; i < kSpan; ++i) shifts[i] = shift[i % 3];
  const auto add = [&](int i) {
    to[i] = std::clamp<int16_t>(static_cast<int16_t>(to[i] + shifts[i]), 0, 255);
  };
  for (; bytes >= kSpan; bytes -= kSpan, to += kSpan) {
    for (int i = 0; i < kSpan; ++i) add(i);
  }
  for (int i = 0; i < bytes; ++i) add(i);
}

/// `weight` is in 256ths.
void mix(const uint8_t* __restrict over, int64_t bytes, uint16_t weight,
         uint8_t* __restrict under) {
  const auto mix_one = [&](int i) {
    under[i] = static_cast<uint16_t>(under[i] * (256 - weight) + over[i] * weight + 128) >> 8;
  };
  for (; bytes >= kSpan; bytes -= kSpan, over += kSpan, under += kSpan) {
    for (int i = 0; i < kSpan; ++i) mix_one(i);
  }
  for (int i = 0; i < bytes; ++i) mix_one(i);
}

/// One for each thread, for what is resized on the way.
uint8_t* scratch_rgb(Size size) {
  thread_local std::vector<uint8_t> rgb;
  rgb.resize(std::max<size_t>(rgb.size(), size.width * size.height * 3));
  return rgb.data();
}

}  // namespace

Renderer::Renderer(const Arrangement& mosaic, const RenderOptions& options, Ticker& ticker)
    : mosaic_(mosaic),
      options_(options),
      ticker_(ticker),
      studio_(*mosaic.studio),
      lock_(studio_.mutex),
      canvas_(mosaic.grid, options),
      target_(image::pixels_of(mosaic.target)),
      enlarged_(mosaic.tiles->size()) {
  const Grid& grid = mosaic.grid;
  for (int step = 0; step <= grid.steps(); ++step) {
    const double width = grid.width(step) * canvas_.scale;
    const double height = grid.height(step) * canvas_.scale;
    Step& made = steps_.emplace_back();
    for (int flip = 0; flip < Grid::kFlips; ++flip) {
      made.outlines[flip] = grid.outline(flip).scaled(width, height);
    }
    // A band can need two rows of cells at once.
    const double bytes = 2 * (static_cast<double>(size().width) + width) * height * 3;
    const double shrink = std::min(std::sqrt(kPrintBudget / bytes), 1.0);
    made.print = {std::max<int64_t>(whole_pixels(width * shrink), 1),
                  std::max<int64_t>(whole_pixels(height * shrink), 1)};
  }

  if (options.adjust == 0) return;
  shifts_.resize(mosaic.sites.size());
  ticker.begin("cells", std::ssize(shifts_));
  ticker.for_each(std::ssize(shifts_), [&](int64_t cell, int /*slot*/) {
    const auto wanted = mean_colour(target_.crop(grid.shown(mosaic.sites[cell])));
    const auto& own = (*mosaic.tiles)[mosaic.choices[cell].tile]->mean;
    for (int channel = 0; channel < 3; ++channel) {
      shifts_[cell][channel] = std::lround(options.adjust * (wanted[channel] - own[channel]));
    }
  });
}

int64_t Renderer::enlarged() const { return std::ranges::count(enlarged_, true); }

void Renderer::start_band() {
  ++studio_.bands;
  stamps_.clear();
  needed_.clear();
  missing_.clear();
}

std::vector<Pixels> Renderer::prints_of(std::span<const int32_t> tiles, Size size) {
  start_band();
  std::vector<Pixels> prints;
  for (const int32_t tile : tiles) prints.push_back(print_for(tile, size));
  make_prints();
  return prints;
}

void Renderer::prepare(Range band) {
  start_band();
  const std::vector<Site>& sites = mosaic_.sites;
  // Small cells only fill what larger ones leave, so they are drawn first.
  for (int step = mosaic_.grid.steps(); step >= 0; --step) {
    for (const Site& site : std::span(std::ranges::lower_bound(sites, step, {}, &Site::step),
                                      std::ranges::upper_bound(sites, step, {}, &Site::step))) {
      const Outline& outline = steps_[step].outlines[mosaic_.grid.flip_of(site)];
      const int64_t top = nearest(mosaic_.grid.top(site) * canvas_.scale);
      if (overlap({top, top + outline.size().height}, band).size() == 0) continue;
      const size_t cell = &site - sites.data();
      stamps_.push_back({nearest(mosaic_.grid.left(site) * canvas_.scale), top, &outline,
                         print_for(mosaic_.choices[cell].tile, steps_[step].print),
                         shifts_.empty() ? std::array<int16_t, 3>{} : shifts_[cell]});
    }
  }
  make_prints();
}

/// The pixels may be drawn only later.
Pixels Renderer::print_for(int32_t tile, Size size) {
  const std::shared_ptr<const Tile>& source = (*mosaic_.tiles)[tile];
  if (size == source->size) return source->pixels();
  Studio::Print& print = studio_.prints[{source.get(), size.width, size.height}];
  if (print.rgb.size() == 0) {
    print = {source, Memory::resident(size.width * size.height * 3)};
    studio_.print_bytes += static_cast<int64_t>(print.rgb.size());
  }
  if (std::exchange(print.band, studio_.bands) != studio_.bands) {
    needed_.emplace_back(tile, &print);
    if (!print.is_drawn) missing_.emplace_back(size, &print);
  }
  return {print.rgb.data<uint8_t>(), size, 3};
}

void Renderer::make_prints() {
  if (studio_.print_bytes > kPrintBudget) {
    std::erase_if(studio_.prints, [&](const auto& entry) {
      const bool is_idle = entry.second.band != studio_.bands;
      if (is_idle) studio_.print_bytes -= static_cast<int64_t>(entry.second.rgb.size());
      return is_idle;
    });
  }
  const auto wants_original = [](const std::pair<Size, Studio::Print*>& job) {
    const Tile& tile = *job.second->tile;
    return tile.original.is_larger &&
           (job.first.width > tile.size.width || job.first.height > tile.size.height);
  };
  const auto source_of = [&](const std::pair<Size, Studio::Print*>& job) {
    return wants_original(job) ? job.second->tile->original.photos.get() : nullptr;
  };
  std::ranges::sort(missing_, {}, [&](const auto& job) {
    return std::pair(reinterpret_cast<uintptr_t>(source_of(job)), job.second->tile->original.row);
  });
  for (auto first = missing_.begin(); first != missing_.end();) {
    const Photos* source = source_of(*first);
    const auto end = std::find_if(first, missing_.end(),
                                  [&](const auto& job) { return source_of(job) != source; });
    if (source != nullptr) print_from_originals({first, end});
    first = end;
  }
  ticker_.for_each(
      std::ssize(missing_),
      [&](int64_t index, int /*slot*/) {
        const auto [size, print] = missing_[index];
        if (print->is_drawn) return;
        print->tile->draw(size, Filter::kLanczos, print->rgb.data<uint8_t>());
        print->is_enlarged = wants_original(missing_[index]);
        print->is_drawn = true;
      },
      /*units=*/0);
  for (const auto& [tile, print] : needed_) enlarged_[tile] = enlarged_[tile] || print->is_enlarged;
}

/// What fails here is left for the stored tile to stand in for.
void Renderer::print_from_originals(std::span<const std::pair<Size, Studio::Print*>> jobs) {
  std::vector<int64_t> rows;
  for (const auto& job : jobs) rows.push_back(job.second->tile->original.row);
  try {
    jobs.front().second->tile->original.photos->for_each(
        rows, ticker_,
        [&](int64_t index, const Photo& photo) {
          fault_in_data([&, job = jobs[index]] {
            job.second->tile->draw_from_original(photo, job.first, job.second->rgb.data<uint8_t>());
            job.second->is_drawn = true;
          });
        },
        /*bears_loss=*/true);
  } catch (const FileError&) {
  }
}

void Renderer::draw(Range rows, uint8_t* out) const {
  const Region region = {{0, size().width}, rows};
  const int64_t step = size().width * 3;
  if (!options_.background) {
    resize_into(target_, size(), region, Filter::kBilinear, out, step);
  } else {
    for (int64_t x = 0; x < step; x += 3) std::ranges::copy(*options_.background, out + x);
    for (int64_t y = 1; y < rows.size(); ++y) std::memcpy(out + y * step, out, step);
  }
  for (const Stamp& stamp : stamps_) draw_stamp(stamp, rows, out);
  if (options_.blend > 0) blend_target(rows, out);
  if (options_.transparent) add_opacity(rows, out);
}

/// Spreads RGB out to RGBA in place.
void Renderer::add_opacity(Range rows, uint8_t* out) const {
  const int64_t width = size().width;
  for (int64_t at = width * rows.size(); at-- > 0;) {
    std::memmove(out + 4 * at, out + 3 * at, 3);
    out[4 * at + 3] = 0;
  }
  for (const Stamp& stamp : stamps_) {
    const Range lines = overlap({stamp.top, stamp.top + stamp.outline->size().height}, rows);
    for (int64_t y = lines.begin; y < lines.end; ++y) {
      for (const Range run : stamp.outline->row(y - stamp.top)) {
        const Range shown = overlap({stamp.left + run.begin, stamp.left + run.end}, {0, width});
        for (int64_t x = shown.begin; x < shown.end; ++x)
          out[4 * ((y - rows.begin) * width + x) + 3] = 255;
      }
    }
  }
}

void Renderer::draw_stamp(const Stamp& stamp, Range rows, uint8_t* out) const {
  const Size cell = stamp.outline->size();
  const Region part = {overlap({-stamp.left, size().width - stamp.left}, {0, cell.width}),
                       overlap({rows.begin - stamp.top, rows.end - stamp.top}, {0, cell.height})};
  if (part.x.size() == 0 || part.y.size() == 0) return;
  Pixels source = stamp.print;
  if (source.size == cell) {
    source = source.crop(part);
  } else {
    uint8_t* enlarged = scratch_rgb(part.size());
    resize_into(source, cell, part, Filter::kBicubic, enlarged, part.x.size() * 3);
    source = {enlarged, part.size(), 3};
  }
  for (int64_t y = part.y.begin; y < part.y.end; ++y) {
    uint8_t* row = out + (stamp.top + y - rows.begin) * size().width * 3;
    for (const Range whole : stamp.outline->row(y)) {
      const Range run = overlap(whole, part.x);
      if (run.size() == 0) continue;
      copy_shifted(source.at(run.begin - part.x.begin, y - part.y.begin), run.size() * 3,
                   stamp.shift, row + (stamp.left + run.begin) * 3);
    }
  }
}

void Renderer::blend_target(Range rows, uint8_t* out) const {
  const Region region = {{0, size().width}, rows};
  uint8_t* over = scratch_rgb(region.size());
  resize_into(target_, size(), region, Filter::kBilinear, over, size().width * 3);
  mix(over, size().width * rows.size() * 3, std::lround(options_.blend * 256), out);
}

}  // namespace smalti::mosaic
