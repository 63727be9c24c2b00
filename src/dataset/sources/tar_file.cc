// Reads POSIX (ustar and pax) and GNU headers.
#include "dataset/sources/tar_file.h"

#include <arrow/io/buffered.h>
#include <arrow/io/compressed.h>
#include <arrow/util/compression.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_map>

#include "base/fail.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
namespace {

constexpr int64_t kBlock = TarFile::kBlock;
constexpr int64_t kLongestText = 1 << 20;

std::string_view until_nul(std::string_view text) { return text.substr(0, text.find('\0')); }

/// Returns -1 for anything but a number that could be a size.
int64_t number_in(std::string_view text, int base) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  int64_t value = -1;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value >= 0 && value < int64_t{1} << 56 ? value : -1;
}

class Header {
 public:
  char* data() { return bytes_.data(); }
  bool is_end() const { return std::ranges::count(bytes_, '\0') == kBlock; }
  char type() const { return bytes_[156]; }

  bool is_sound() const {
    int64_t sum = 0;
    for (size_t at = 0; at < bytes_.size(); ++at) {
      sum += at >= 148 && at < 156 ? ' ' : static_cast<uint8_t>(bytes_[at]);
    }
    return number_in(text(148, 8), 8) == sum;
  }

  int64_t size() const {
    if (bytes_[124] != '\x80') return number_in(text(124, 12), 8);
    int64_t value = 0;  // GNU's form, for 8 GiB and more
    for (const char byte : text(129, 7)) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  std::string name() const {
    const std::string_view prefix =
        until_nul(text(257, 6)) == "ustar" ? until_nul(text(345, 155)) : "";
    return fmt::format("{}{}{}", prefix, prefix.empty() ? "" : "/", until_nul(text(0, 100)));
  }

  std::string link() const { return std::string(until_nul(text(157, 100))); }

 private:
  std::string_view text(size_t at, size_t count) const { return {&bytes_[at], count}; }

  std::array<char, kBlock> bytes_{};
};

/// What extended headers say of the member that follows them.
struct Extension {
  std::optional<std::string> name;
  std::optional<std::string> link;
  std::optional<int64_t> size;

  /// Each record is "<length> <key>=<value>\n".
  void read_pax(std::string_view records) {
    while (!records.empty()) {
      const int64_t length = number_in(records, 10);
      require(length > 0 && length <= std::ssize(records), "a pax header is damaged");
      std::string_view record = records.substr(0, length - 1);
      record.remove_prefix(record.find(' ') + 1);
      if (record.starts_with("path=")) name = record.substr(5);
      if (record.starts_with("linkpath=")) link = record.substr(9);
      if (record.starts_with("size=")) size = number_in(record.substr(5), 10);
      records.remove_prefix(length);
    }
  }
};

}  // namespace

TarFile::TarFile(const DataFile& file)
    : file_(file.open()), size_(file.stamp.bytes), plain_(file_, file.remote ? size_ : 0) {
  if (is_gzipped(file)) {
    gzip_ = value_of(arrow::util::Codec::Create(arrow::Compression::GZIP));
  }
}

TarFile::~TarFile() = default;

int64_t TarFile::read_some(Range bytes, void* out) {
  if (!gzip_) {
    const int64_t count = std::min(bytes.end, size_) - bytes.begin;
    if (count > 0) plain_.read(bytes.begin, count, out);
    return count;
  }
  arrow::MemoryPool* pool = arrow::system_memory_pool();
  if (!unpacked_ || bytes.begin < position_) {
    auto packed = value_of(arrow::io::RandomAccessFile::GetStream(file_, 0, size_));
    packed = value_of(arrow::io::BufferedInputStream::Create(kLongestText, pool, packed));
    unpacked_ = value_of(arrow::io::CompressedInputStream::Make(gzip_.get(), packed, pool));
    position_ = 0;
  }
  while (position_ < bytes.begin) {
    std::array<char, 16 << 10> passed;
    const int64_t count = value_of(
        unpacked_->Read(std::min(bytes.begin - position_, std::ssize(passed)), passed.data()));
    if (count == 0) return position_ - bytes.begin;
    position_ += count;
  }
  position_ += value_of(unpacked_->Read(bytes.size(), out));
  return position_ - bytes.begin;
}

void TarFile::read(Range bytes, void* out) {
  require(read_some(bytes, out) == bytes.size(), "the archive ends before byte {}", bytes.end);
}

std::string TarFile::read_text(Range bytes) {
  require(bytes.size() <= kLongestText, "a header claims {} bytes", bytes.size());
  std::string text(bytes.size(), '\0');
  read(bytes, text.data());
  return text;
}

void TarFile::walk(int64_t end, FunctionRef<void(const Entry&)> visit) {
  Extension extension;
  for (int64_t at = 0; at < end;) {
    Header header;
    // Without its closing blocks, an archive may have lost any number of whole members.
    read({at, at + kBlock}, header.data());
    if (header.is_end()) return;
    const char type = header.type();
    const bool extends = type == 'x' || type == 'L' || type == 'K' || type == 'g';
    const int64_t size = extends ? header.size() : extension.size.value_or(header.size());
    require(header.is_sound() && size >= 0, "expected a tar header at byte {}", at);
    const Range bytes{at + kBlock, at + kBlock + size};
    if (type == 'x') extension.read_pax(read_text(bytes));
    if (type == 'L') extension.name = until_nul(read_text(bytes));
    if (type == 'K') extension.link = until_nul(read_text(bytes));
    if (!extends && type != '5') {
      visit({.name = extension.name ? *extension.name : header.name(),
             .bytes = bytes,
             .is_file = type == '0' || type == '\0',
             .link = type == '1' ? extension.link.value_or(header.link()) : ""});
    }
    if (!extends) extension = {};
    at = round_up(bytes.end, kBlock);
  }
}

void TarFile::list(FunctionRef<void(const std::string&, std::optional<Range>)> visit) {
  // Few archives have links, so the files before are gone through again at the first.
  std::optional<std::unordered_map<std::string, Range>> targets;
  const auto note = [&](const Entry& entry) {
    if (targets && entry.is_file) (*targets)[entry.name] = entry.bytes;
  };
  walk(INT64_MAX, [&](const Entry& entry) {
    note(entry);
    if (entry.link.empty())
      return visit(entry.name, entry.is_file ? std::optional(entry.bytes) : std::nullopt);
    if (!targets) {
      targets.emplace();
      walk(entry.bytes.begin, note);
    }
    const auto target = targets->find(entry.link);
    visit(entry.name, target != targets->end() ? std::optional(target->second) : std::nullopt);
  });
}

}  // namespace smalti::dataset
