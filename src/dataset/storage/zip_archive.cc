// The layouts are those of PKWARE's APPNOTE.TXT, with Zip64.
#include "dataset/storage/zip_archive.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <libdeflate.h>

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/interruption.h"
#include "base/limits.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
namespace {

using Member = ZipArchive::Member;

enum Method { kStored = 0, kDeflated = 8 };
/// Stands for a number that follows in 64 bits.
constexpr int64_t kInZip64 = 0xFFFFFFFF;
constexpr int64_t kLocalHeaderBytes = 30;

int64_t field_in(std::string_view record, size_t at, size_t bytes) {
  int64_t value = -1;
  if (at + bytes <= record.size()) std::memcpy(&(value = 0), &record[at], bytes);
  require(value >= 0 && value < int64_t{1} << 56,
          "damaged zip file: a record is cut short, or has a huge number");
  return value;
}

std::shared_ptr<arrow::Buffer> read_range(arrow::io::RandomAccessFile& file, Range bytes,
                                          arrow::MemoryPool* pool = arrow::system_memory_pool()) {
  require(bytes.begin >= 0 && bytes.end <= value_of(file.GetSize()),
          "damaged zip file: it ends before byte {}", bytes.end);
  std::shared_ptr<arrow::Buffer> buffer = value_of(arrow::AllocateBuffer(bytes.size(), pool));
  const auto got = file.ReadAt(bytes.begin, bytes.size(), buffer->mutable_data());
  if (got.ValueOr(-1) == bytes.size()) return buffer;
  throw FileError(got.ok() ? "it has become shorter" : got.status().message());
}

Range find_directory(arrow::io::RandomAccessFile& file, int64_t size) {
  constexpr int64_t kEndBytes = 22, kLocatorBytes = 20, kEnd64Bytes = 56, kLongestComment = 0xFFFF;
  const auto buffer = read_range(
      file, {std::max<int64_t>(size - kLocatorBytes - kEndBytes - kLongestComment, 0), size});
  const auto tail = std::string_view(*buffer);
  const size_t at = size < kEndBytes ? tail.npos : tail.rfind("PK\5\6", tail.size() - kEndBytes);
  require(at != tail.npos,
          "expected a zip file, but it has no directory at its end; it may be cut off");
  constexpr std::string_view kOnePart = "it is one part of a split zip file; join the parts first";
  if (at >= kLocatorBytes && tail.substr(at - kLocatorBytes).starts_with("PK\6\7")) {
    const int64_t place = field_in(tail, at - kLocatorBytes + 8, 8);
    require(field_in(tail, at - 4, 4) <= 1, "{}", kOnePart);
    const auto record = read_range(file, {place, place + kEnd64Bytes});
    const int64_t begin = field_in(std::string_view(*record), 48, 8);
    return {begin, begin + field_in(std::string_view(*record), 40, 8)};
  }
  require(field_in(tail, at + 4, 2) == 0, "{}", kOnePart);
  return {field_in(tail, at + 16, 4), field_in(tail, at + 16, 4) + field_in(tail, at + 12, 4)};
}

/// Takes one entry from the front of the directory.
Member take_entry(std::string_view& directory) {
  constexpr size_t kEntryBytes = 46, kZip64Extra = 1, kUnicodeExtra = 0x7075;
  const auto field = [&](size_t at, size_t bytes) { return field_in(directory, at, bytes); };
  const size_t extras_at = kEntryBytes + field(28, 2);
  const size_t end = extras_at + field(30, 2) + field(32, 2);
  require(directory.starts_with("PK\1\2") && end <= directory.size(),
          "damaged zip file: its directory has something other than an entry");
  Member member = {.name = std::string(directory.substr(kEntryBytes, field(28, 2))),
                   .header = field(42, 4),
                   .packed_bytes = field(20, 4),
                   .bytes = field(24, 4),
                   .checksum = static_cast<uint32_t>(field(16, 4)),
                   .method = static_cast<uint16_t>(field(10, 2)),
                   .is_encrypted = (field(8, 2) & 1) != 0};
  for (std::string_view extras = directory.substr(extras_at, field(30, 2)); extras.size() >= 4;) {
    const std::string_view data = extras.substr(4, field_in(extras, 2, 2));
    const auto kind = static_cast<size_t>(field_in(extras, 0, 2));
    size_t at = 0;
    for (int64_t* number : {&member.bytes, &member.packed_bytes, &member.header}) {
      if (kind == kZip64Extra && *number == kInZip64) *number = field_in(data, 8 * at++, 8);
    }
    if (kind == kUnicodeExtra && data.size() > 5 &&
        field_in(data, 1, 4) == libdeflate_crc32(0, member.name.data(), member.name.size())) {
      member.name = data.substr(5);
    }
    extras.remove_prefix(4 + data.size());
  }
  directory.remove_prefix(end);
  std::ranges::replace(member.name, '\\', '/');  // as older Windows programs write
  while (member.name.starts_with('/') || member.name.starts_with("./"))
    member.name.erase(0, member.name.find('/') + 1);
  return member;
}

}  // namespace

void Member::check_readable() const {
  if (is_encrypted) fail<UnsupportedError>("\"{}\" is encrypted; unpack the zip file first", name);
  if (method != kStored && method != kDeflated) {
    fail<UnsupportedError>(
        "\"{}\" is compressed by the method {}, and not by Deflate; unpack the zip file first",
        name, method);
  }
  constexpr int64_t kMostInflation = 1032;
  require(method == kStored ? bytes == packed_bytes : bytes / kMostInflation <= packed_bytes,
          "damaged zip file: {} bytes cannot hold the {} of \"{}\"", packed_bytes, bytes, name);
  check_limit(Limit::kTensorBytes, bytes, name);
}

ZipArchive::ZipArchive(DataFile file) : file_(std::move(file)) {
  const auto input = file_.open();
  const Range place = find_directory(*input, file_.stamp.bytes);
  const auto buffer = read_range(*input, place);
  int64_t claimed = 0;
  for (auto directory = std::string_view(*buffer); !directory.empty();) {
    Interruption::check();
    // Members that share their bytes could make terabytes of a small file.
    claimed += kLocalHeaderBytes + members_.emplace_back(take_entry(directory)).packed_bytes;
    require(claimed <= place.begin, "damaged zip file: its members claim more bytes than it has");
  }
  std::ranges::sort(members_, {}, &Member::name);
  const auto twin = std::ranges::adjacent_find(members_, [](const Member& one, const Member& next) {
    return one.name == next.name && one.stamp() != next.stamp();
  });
  if (twin != members_.end()) fail("it has two different files named \"{}\"", twin->name);
  const auto is_same = [](const Member& one, const Member& next) { return one.name == next.name; };
  members_.erase(std::unique(members_.begin(), members_.end(), is_same), members_.end());
}

const Member* ZipArchive::find(std::string_view path) const {
  const std::string folder = file_.path.native() + '/';
  if (!path.starts_with(folder)) return nullptr;
  path.remove_prefix(folder.size());
  const auto found = std::ranges::lower_bound(members_, path, {}, &Member::name);
  return found != members_.end() && found->name == path ? &*found : nullptr;
}

std::optional<FileStamp> ZipArchive::stamp_of(const std::string& path) const {
  const Member* member = find(path);
  return member != nullptr ? std::optional(member->stamp()) : std::nullopt;
}

std::shared_ptr<arrow::Buffer> ZipArchive::read(const std::string& path,
                                                arrow::MemoryPool* pool) const {
  const Member& member = *find(path);
  member.check_readable();
  const auto input = file_.open();
  const auto header = read_range(*input, {member.header, member.header + kLocalHeaderBytes});
  const auto fields = std::string_view(*header);
  const int64_t begin =
      member.header + kLocalHeaderBytes + field_in(fields, 26, 2) + field_in(fields, 28, 2);
  std::shared_ptr<arrow::Buffer> bytes =
      read_range(*input, {begin, begin + member.packed_bytes}, pool);
  if (member.method == kDeflated) {
    const auto packed = std::exchange(bytes, value_of(arrow::AllocateBuffer(member.bytes, pool)));
    const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
        libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
    if (!inflater) throw std::bad_alloc();
    require(libdeflate_deflate_decompress(inflater.get(), packed->data(), packed->size(),
                                          bytes->mutable_data(), bytes->size(),
                                          nullptr) == LIBDEFLATE_SUCCESS,
            "damaged zip file: \"{}\" cannot be inflated", member.name);
  }
  require(libdeflate_crc32(0, bytes->data(), bytes->size()) == member.checksum,
          "damaged zip file: \"{}\" fails its checksum", member.name);
  return bytes;
}

}  // namespace smalti::dataset
