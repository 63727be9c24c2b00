#include "dataset/blobs/npy.h"

#include <fmt/format.h>
#include <libdeflate.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <numeric>

#include "base/fail.h"
#include "base/limits.h"
#include "base/shape.h"
#include "dataset/blobs/array_blobs.h"
#include "dataset/text.h"
#include "image/bytes.h"

namespace smalti::dataset {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr std::string_view kZipMagic = "PK\3\4";
constexpr std::string_view kMemberName = "arr.npy";
constexpr size_t kZipHeaderBytes = 30;
constexpr uint32_t kDeflateMethod = 8;

std::string_view part(std::string_view file, size_t at, size_t bytes) {
  require(at <= file.size() && bytes <= file.size() - at,
          "the array's file ends early, after {} bytes", file.size());
  return file.substr(at, bytes);
}

uint32_t number_at(std::string_view file, size_t at, size_t bytes) {
  return image::read_unsigned(part(file, at, bytes), /*big_endian=*/false);
}

void append_number(std::string& out, uint64_t value, int bytes) {
  for (; bytes > 0; --bytes, value >>= 8) out += static_cast<char>(value);
}

/// The header is a Python dict. Returns the text from a key's value on.
std::string_view header_value(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', std::min(header.find(key), header.size()));
  require(colon != header.npos, "the array's header has no {}", key);
  return trimmed(header.substr(colon + 1));
}

int64_t take_integer(std::string_view& text) {
  int64_t value = -1;
  text.remove_prefix(std::from_chars(text.begin(), text.end(), value).ptr - text.begin());
  require(value >= 0, "the array's header is damaged");
  return value;
}

Shape read_shape(std::string_view text) {
  require(text.starts_with('('), "the array's header is damaged");
  Shape shape;
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of("(, L"), text.size()));
    if (text.starts_with(')')) return shape;
    shape.push_back(take_integer(text));
    check_limit(Limit::kNesting, std::ssize(shape), "the array's shape");
  }
}

/// Such as '<f4', '|S9' or '<M8[ns]'.
void read_type(std::string_view text, NpyArray& array) {
  const char kind = text.size() > 3 && text.front() != '[' ? text[2] : '?';
  if (std::string_view("biufSUM").find(kind) == std::string_view::npos) {
    fail<UnsupportedError>("expected an array of real numbers, text, bytes or times, but got {}",
                           text.substr(0, std::min<size_t>(text.find(','), 40)));
  }
  array.is_big_endian = text[1] == '>';
  text.remove_prefix(3);
  const int64_t size = take_integer(text);
  check_limit(Limit::kTensorBytes, size, "one element");
  array.element_bytes = kind == 'U' ? 4 * size : size;
  switch (kind) {
    case 'S': array.dtype = "bytes"; return;
    case 'U': array.dtype = "str"; return;
    case 'M': array.dtype = "datetime64"; return;
    case 'b': array.dtype = size == 1 ? "bool" : "?"; break;
    default:
      array.dtype = fmt::format("{}{}",
                                kind == 'f'   ? "float"
                                : kind == 'i' ? "int"
                                              : "uint",
                                8 * size);
  }
  if (!dtype_named(array.dtype))
    fail<UnsupportedError>("arrays of {} are not supported", array.dtype);
}

struct ZipMember {
  explicit ZipMember(std::string_view file) {
    constexpr uint32_t kInExtraField = 0xFFFFFFFF;
    require(is_npz(file), "expected an .npz file, but got {} other bytes", file.size());
    method = number_at(file, 8, 2);
    checksum = number_at(file, 14, 4);
    size_t packed_size = number_at(file, 18, 4);
    size = number_at(file, 22, 4);
    const size_t extras = kZipHeaderBytes + number_at(file, 26, 2);
    const size_t start = extras + number_at(file, 28, 2);
    for (size_t at = extras; size == kInExtraField && at < start;
         at += 4 + number_at(file, at + 2, 2)) {
      if (number_at(file, at, 2) != 1) continue;
      size = number_at(file, at + 4, 4) | int64_t{number_at(file, at + 8, 3)} << 32;
      packed_size = number_at(file, at + 12, 4);
    }
    packed = part(file, start, packed_size);
    constexpr int64_t kMostInflation = 1032;
    require(size <= kMostInflation * std::ssize(packed), "damaged .npz: {} bytes cannot hold {}",
            packed.size(), size);
    check_limit(Limit::kTensorBytes, size, "the array");
  }

  uint32_t method;
  uint32_t checksum;
  int64_t size;
  std::string_view packed;
};

}  // namespace

bool is_npy(std::string_view file) { return file.starts_with(kNpyMagic); }
bool is_npz(std::string_view file) { return file.starts_with(kZipMagic); }

NpyArray::NpyArray(std::string_view file) {
  require(is_npy(file), "expected an .npy file, but got {} other bytes", file.size());
  const size_t length_bytes = number_at(file, 6, 1) == 1 ? 2 : 4;
  const std::string_view header = part(file, 8 + length_bytes, number_at(file, 8, length_bytes));
  read_type(header_value(header, "descr"), *this);
  is_fortran = header_value(header, "fortran_order").starts_with("True");
  shape = read_shape(header_value(header, "shape"));
  size_t bytes = 0;
  require(!__builtin_mul_overflow(element_count(shape), element_bytes, &bytes),
          "the array's shape is too large");
  data = part(file, 8 + length_bytes + header.size(), bytes);
}

void NpyArray::copy_to(void* out) const {
  const std::span from = std::as_bytes(std::span(data));
  auto* to = static_cast<std::byte*>(out);
  if (is_fortran) {
    std::vector<int64_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    copy_transposed(from.data(), Shape(shape.rbegin(), shape.rend()), element_bytes, order, to);
  } else {
    std::ranges::copy(from, to);
  }
  for (size_t at = 0; is_big_endian && at < data.size(); at += element_bytes) {
    std::reverse(to + at, to + at + element_bytes);
  }
}

std::string to_npy(const Tensor& array) {
  constexpr int64_t kAlignment = 64;
  constexpr int64_t kLead = 10;
  const size_t size = size_of(array.dtype());
  std::string header =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size == 1 ? '|' : '<', name_of(array.dtype()).front(), size,
                  fmt::join(array.shape(), ", "), array.shape().size() == 1 ? "," : "");
  header.resize(round_up(kLead + std::ssize(header) + 1, kAlignment) - kLead - 1, ' ');
  std::string file(kNpyMagic);
  append_number(file, 1, 2);
  append_number(file, header.size() + 1, 2);
  file += header + '\n';
  return file.append(static_cast<const char*>(array.data()), array.size_bytes());
}

int64_t unpacked_size(std::string_view npz) { return ZipMember(npz).size; }

std::string from_npz(std::string_view file) {
  const ZipMember member(file);
  std::string npy;
  if (member.method == kDeflateMethod) {
    const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
        libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
    if (!inflater) throw std::bad_alloc();
    npy.resize(member.size);
    require(
        libdeflate_deflate_decompress(inflater.get(), member.packed.data(), member.packed.size(),
                                      npy.data(), npy.size(), nullptr) == LIBDEFLATE_SUCCESS,
        "damaged .npz: its data cannot be inflated");
  } else {
    npy = member.packed;
  }
  require(libdeflate_crc32(0, npy.data(), npy.size()) == member.checksum,
          "damaged .npz: it fails its checksum");
  return npy;
}

std::string to_npz(std::string_view npy) {
  constexpr int kLevel = 6;
  constexpr int kVersion = 20;
  constexpr int kFirstOfJanuary1980 = 0x21;
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> deflater(
      libdeflate_alloc_compressor(kLevel), libdeflate_free_compressor);
  if (!deflater) throw std::bad_alloc();
  require(npy.size() < size_t{1} << 31, "an array of {} bytes is too large for a cell", npy.size());
  std::string packed(libdeflate_deflate_compress_bound(deflater.get(), npy.size()), '\0');
  packed.resize(libdeflate_deflate_compress(deflater.get(), npy.data(), npy.size(), packed.data(),
                                            packed.size()));

  // What the member's own header and the directory's entry both say.
  std::string facts;
  for (const int value : {kVersion, 0, int{kDeflateMethod}, 0, kFirstOfJanuary1980}) {
    append_number(facts, value, 2);
  }
  append_number(facts, libdeflate_crc32(0, npy.data(), npy.size()), 4);
  append_number(facts, packed.size(), 4);
  append_number(facts, npy.size(), 4);
  append_number(facts, kMemberName.size(), 4);  // and no extra fields

  std::string file = fmt::format("{}{}{}{}", kZipMagic, facts, kMemberName, packed);
  const size_t directory = file.size();
  file += "PK\1\2";
  append_number(file, kVersion, 2);
  file += facts;
  file.append(14, '\0');  // no comment or attributes, and the member is at the start
  file += kMemberName;
  const size_t directory_bytes = file.size() - directory;
  file += "PK\5\6";
  for (const int value : {0, 0, 1, 1}) append_number(file, value, 2);  // one disk, one entry
  append_number(file, directory_bytes, 4);
  append_number(file, directory, 4);
  append_number(file, 0, 2);
  return file;
}

}  // namespace smalti::dataset
