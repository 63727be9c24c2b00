#include "image/codecs/png_chunks.h"

#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>

#include "base/fail.h"
#include "image/bytes.h"

namespace smalti::image {
namespace {

constexpr size_t kSignatureBytes = 8;
/// The length and type before a chunk's data, and the checksum after it.
constexpr size_t kFrameBytes = 12;

struct Chunk {
  std::string_view framed;

  std::string_view type() const { return framed.substr(4, 4); }
  std::string_view data() const { return framed.substr(8, framed.size() - kFrameBytes); }

  void verify() const {
    require(std::ranges::all_of(type(), [](char c) { return c >= '0' && c <= 'z'; }),
            "damaged PNG: expected a chunk's name, but got {:#010x}", read_unsigned(type()));
    const uint32_t checksum = libdeflate_crc32(0, type().data(), framed.size() - 8);
    require(checksum == read_unsigned(framed.substr(framed.size() - 4)),
            "damaged PNG: its {} chunk fails its checksum", type());
  }
};

/// Removes the first chunk from `rest`, if the whole of one is there.
std::optional<Chunk> take_chunk(std::string_view& rest) {
  const size_t bytes = kFrameBytes + read_unsigned(rest.substr(0, 4));
  if (bytes > rest.size()) return std::nullopt;
  const Chunk chunk{rest.substr(0, bytes)};
  rest.remove_prefix(bytes);
  return chunk;
}

bool begins_with_pixels(std::string_view rest) {
  return rest.size() >= 8 && Chunk{rest}.type() == "IDAT";
}

bool is_valid_depth(int colour, unsigned depth) {
  switch (colour) {
    case PngChunks::kGrey: return std::has_single_bit(depth) && depth <= 16;
    case PngChunks::kIndexed: return std::has_single_bit(depth) && depth <= 8;
    case PngChunks::kRgb:
    case PngChunks::kGreyAlpha:
    case PngChunks::kRgba: return depth == 8 || depth == 16;
    default: return false;
  }
}

void read_header(const Chunk& chunk, PngChunks& png) {
  chunk.verify();
  const std::string_view data = chunk.data();
  require(chunk.type() == "IHDR" && data.size() == 13,
          "damaged PNG: expected IHDR of 13 bytes first, but got {} of {}", chunk.type(),
          data.size());
  png.size = {read_unsigned(data.substr(0, 4)), read_unsigned(data.substr(4, 4))};
  const auto [shorter, longer] = std::minmax(png.size.width, png.size.height);
  require(shorter > 0 && longer <= INT32_MAX, "damaged PNG: it claims to be {}x{}", png.size.width,
          png.size.height);
  const uint8_t* field = data_of(data) + 8;
  require(is_valid_depth(field[1], field[0]), "damaged PNG: there is no {}-bit colour type {}",
          field[0], field[1]);
  require(field[2] == 0 && field[3] == 0 && field[4] <= 1,
          "damaged PNG: unknown methods of compression ({}), filtering ({}) or interlacing ({})",
          field[2], field[3], field[4]);
  png.bit_depth = field[0];
  png.colour = static_cast<PngChunks::Colour>(field[1]);
  png.interlaced = field[4] == 1;
}

std::string_view after(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  return at == text.npos ? "" : text.substr(at + 1);
}

void note_metadata(const Chunk& chunk, PngChunks& png) {
  if (chunk.type() == "eXIf") png.exif = chunk.data();
  if (chunk.type() != "tEXt" && chunk.type() != "zTXt" && chunk.type() != "iTXt") return;
  const std::string_view keyword = chunk.data().substr(0, chunk.data().find('\0'));
  if (keyword == "exif" && chunk.type() == "tEXt") png.exif = after(chunk.data(), '\0');
  if (keyword == "XML:com.adobe.xmp") png.xmp_chunk = chunk.framed;
  if (keyword == "Raw profile type exif") png.raw_exif_chunk = chunk.framed;
}

/// Of compressed text, as much of its start as can be had, up to Pillow's limit.
std::string text_in(const Chunk& chunk) {
  constexpr size_t kLongestText = 1 << 20;
  if (chunk.framed.empty()) return {};
  std::string_view text = after(chunk.data(), '\0');
  if (chunk.type() == "tEXt" || text.size() < 2) return std::string(text);
  const bool is_compressed = chunk.type() == "zTXt" || text[0] != 0;
  text = chunk.type() == "zTXt" ? text.substr(1) : after(after(text.substr(2), '\0'), '\0');
  if (!is_compressed) return std::string(text);
  std::string unpacked(std::min(kLongestText, 1032 * text.size()), '\0');
  uLongf size = unpacked.size();
  uncompress(reinterpret_cast<Bytef*>(unpacked.data()), &size, data_of(text), text.size());
  return unpacked.substr(0, size);
}

/// A raw profile has three lines of heading, and then lines of hexadecimal digits.
std::string bytes_in_profile(std::string_view text) {
  std::string digits(after(after(after(text, '\n'), '\n'), '\n'));
  std::erase_if(digits, [](char letter) { return letter == '\n' || letter == ' '; });
  std::string bytes;
  for (size_t at = 0; at + 1 < digits.size(); at += 2) {
    uint8_t byte = 0;
    std::from_chars(&digits[at], &digits[at] + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

PngChunks::PngChunks(std::string_view file) {
  std::string_view rest = file.substr(kSignatureBytes);
  const auto take_needed_chunk = [&] {
    if (const auto chunk = take_chunk(rest)) return *chunk;
    fail("truncated PNG: it ends after {} bytes, before its last row", file.size());
  };

  read_header(take_needed_chunk(), *this);
  while (!begins_with_pixels(rest)) {
    const Chunk chunk = take_needed_chunk();
    chunk.verify();
    require(chunk.type() != "IEND", "damaged PNG: it has no pixel data");
    if (chunk.type() == "PLTE") palette = chunk.data();
    has_transparency_chunk |= chunk.type() == "tRNS";
    note_metadata(chunk, *this);
  }
  require(colour != kIndexed || !palette.empty(), "damaged PNG: it lacks its palette");

  pixel_chunks = rest;
  while (begins_with_pixels(rest)) compressed_bytes += take_needed_chunk().data().size();
  pixel_chunks.remove_suffix(rest.size());

  // Nothing after the pixels is needed, not even IEND.
  for (auto chunk = take_chunk(rest); chunk && chunk->type() != "IEND"; chunk = take_chunk(rest)) {
    note_metadata(*chunk, *this);
  }
}

Orientation PngChunks::orientation() const {
  const std::string xmp = text_in({xmp_chunk});
  return exif.empty() ? orientation_in(bytes_in_profile(text_in({raw_exif_chunk})), xmp)
                      : orientation_in(exif, xmp);
}

int PngChunks::channels() const {
  return colour == kRgba ? 4 : colour == kRgb ? 3 : colour == kGreyAlpha ? 2 : 1;
}

void PngChunks::for_each_piece(FunctionRef<void(std::string_view)> visit) const {
  std::string_view rest = pixel_chunks;
  while (const auto chunk = take_chunk(rest)) {
    chunk->verify();
    visit(chunk->data());
  }
}

}  // namespace smalti::image
