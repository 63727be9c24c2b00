// Netpbm's bitmaps, grey maps and pixel maps, as text (P1 to P3) or as bytes (P4 to P6).
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "image/bytes.h"
#include "image/codecs/raster.h"

namespace smalti::image {
namespace {

class PnmDecoder final : public RasterDecoder {
 public:
  explicit PnmDecoder(std::string_view file)
      : left_(file.substr(2)),
        is_text_(file[1] <= '3'),
        is_bitmap_(file[1] == '1' || file[1] == '4') {
    size_.width = take_number();
    size_.height = take_number();
    white_ = is_bitmap_ ? 1 : take_number();
    require(white_ > 0 && white_ <= 0xFFFF, "damaged PNM: its white is {}", white_);
    samples_.channels = file[1] == '3' || file[1] == '6' ? 3 : 1;
    // As in Pillow, colour always has 8 bits.
    if (white_ > 255 && samples_.channels == 1) samples_.dtype = DType::kUint16;
    if (!left_.empty()) left_.remove_prefix(1);
  }

  Pixels decode_samples(Workspace& workspace) override {
    const auto [width, height] = size_;
    const int64_t count = width * height * samples_.channels;
    const int stored_bytes = white_ > 255 && !is_text_ ? 2 : 1;
    const bool is_packed = is_bitmap_ && !is_text_;
    require(std::ssize(left_) >= (is_packed ? ceil_div(width, 8) * height : count * stored_bytes),
            "truncated PNM: {} bytes cannot hold {}x{} pixels", left_.size(), width, height);
    uint8_t* raster = new_raster(workspace);
    if (!is_text_ && white_ == 255) {
      std::memcpy(raster, left_.data(), count);
      return view_of(raster);
    }
    for (int64_t y = 0; is_packed && y < height; ++y)
      unpack_bits(data_of(left_) + y * ceil_div(width, 8), 1, width, raster + y * width);
    const double most = samples_.bytes() == 2 ? 0xFFFF : 0xFF;
    for (int64_t at = 0; at < count; ++at) {
      const int64_t value = is_packed ? raster[at]
                            : is_text_
                                ? take_number(is_bitmap_ ? 1 : left_.npos)
                                : read_unsigned(left_.substr(at * stored_bytes, stored_bytes));
      require(!is_text_ || value <= white_, "damaged PNM: {} is above its white", value);
      // In a bitmap, 1 is ink.
      const double share = static_cast<double>(is_bitmap_ ? 1 - value : value) / white_;
      const auto sample = static_cast<uint16_t>(std::min(std::nearbyint(share * most), most));
      std::memcpy(raster + at * samples_.bytes(), &sample, samples_.bytes());
    }
    return view_of(raster);
  }

 private:
  int32_t take_number(size_t most_digits = std::string_view::npos) {
    const auto skip_to = [&](size_t at) { left_.remove_prefix(std::min(at, left_.size())); };
    for (;; skip_to(left_.find_first_of("\r\n"))) {
      skip_to(left_.find_first_not_of(" \t\n\v\f\r"));
      if (!left_.starts_with('#')) break;
    }
    require(!left_.empty(), "truncated PNM: it ends before its last row");
    const std::string_view digits = left_.substr(0, most_digits);
    int32_t number = -1;
    skip_to(std::from_chars(digits.data(), digits.data() + digits.size(), number).ptr -
            left_.data());
    require(number >= 0, "damaged PNM: it has something else where a number belongs");
    return number;
  }

  std::string_view left_;
  bool is_text_;
  bool is_bitmap_;
  int32_t white_;
};

}  // namespace

std::unique_ptr<Decoder> open_pnm(std::string_view file) {
  return std::make_unique<PnmDecoder>(file);
}

}  // namespace smalti::image
