// The decoders of formats that can only be read whole. Each gives its file's own samples, and this
// makes pixels of them.
#pragma once

#include "image/codecs/decoder.h"
#include "image/conversion.h"

namespace smalti::image {

class RasterDecoder : public Decoder {
 public:
  Size size() const final { return size_; }
  Orientation orientation() const final { return orientation_; }
  Samples samples() const final { return samples_; }

  int64_t working_bytes() const override {
    return size_.width * size_.height * (samples_.channels * samples_.bytes() + 4);
  }

  Pixels decode(const Region& region, Workspace& workspace) final {
    const Pixels stored = decode_samples(workspace).crop(region);
    if (samples_.is_indexed) return looked_up(stored, palette_, workspace);
    if (samples_.bytes() == 2) return narrowed(stored, 16, workspace);
    return samples_.bytes() == 1 ? stored : clipped(stored, samples_.dtype, workspace);
  }

  Pixels decode_samples(Workspace& workspace) override = 0;

  Pixels decode_with_alpha(Workspace& workspace) final {
    return decode(Region::all_of(size_), workspace);
  }

 protected:
  /// Room for all of the samples, densely.
  uint8_t* new_raster(Workspace& workspace) const {
    return workspace.buffer(Workspace::kDecoded, size_.width * size_.height * pixel_bytes());
  }
  Pixels view_of(const uint8_t* raster) const { return {raster, size_, pixel_bytes()}; }
  int pixel_bytes() const { return samples_.channels * samples_.bytes(); }

  Size size_;
  Orientation orientation_;
  Samples samples_;
  Palette palette_ = black_palette();
};

}  // namespace smalti::image
