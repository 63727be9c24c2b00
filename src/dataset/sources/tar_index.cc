#include "dataset/sources/tar_index.h"

#include <algorithm>

#include "dataset/sources/tar_file.h"
#include "dataset/storage/varint.h"

namespace smalti::dataset {
namespace {

constexpr int64_t kRestartEvery = 16;

/// In blocks.
int64_t end_of(const Sample& sample) {
  return sample.files.empty() ? 0 : ceil_div(sample.files.back().end, TarFile::kBlock);
}

void append_text(std::string_view text, std::string& out) {
  append_varint(text.size(), out);
  out += text;
}

int64_t take_at_most(int64_t most, std::string_view& bytes) {
  const int64_t number = take_varint(bytes);
  require(number <= most, "an archive's index is damaged");
  return number;
}

std::string_view take_text(std::string_view& bytes) {
  const int64_t length = take_varint(bytes);
  require(length <= std::ssize(bytes), "an archive's index is cut short");
  return std::exchange(bytes, bytes.substr(length)).substr(0, length);
}

}  // namespace

void TarIndex::add(const std::string& key, const Files& files) {
  std::vector<std::string> columns;
  Sample sample = {key};
  for (const auto& [column, bytes] : files) {
    columns.push_back(column);
    sample.files.push_back(bytes);
  }
  sample.layout = known_layouts_.try_emplace(columns, layouts.size()).first->second;
  if (sample.layout == layouts.size()) layouts.push_back({std::move(columns)});

  if (size_ % kRestartEvery == 0) last_ = {};
  note_added(sample, std::ssize(records_));
  append_varint(sample.layout, records_);
  const size_t kept = std::ranges::mismatch(sample.key, last_.key).in1 - sample.key.begin();
  append_varint(kept, records_);
  append_text(std::string_view(sample.key).substr(kept), records_);
  int64_t block = end_of(last_);
  for (const Range bytes : sample.files) {
    const int64_t distance = bytes.begin / TarFile::kBlock - block;
    append_varint(2 * std::abs(distance) + (distance < 0 ? 1 : 0), records_);
    append_varint(bytes.size(), records_);
    block = ceil_div(bytes.end, TarFile::kBlock);
  }
  last_ = std::move(sample);
}

void TarIndex::advance(Sample& sample, int64_t index, std::string_view& records) const {
  constexpr int64_t kLargestFile = int64_t{1} << 56;
  if (index % kRestartEvery == 0) sample = {};
  sample.layout = take_at_most(std::ssize(layouts) - 1, records);
  sample.key.resize(take_at_most(std::ssize(sample.key), records));
  sample.key += take_text(records);
  int64_t block = end_of(sample);
  sample.files.resize(layouts[sample.layout].columns.size());
  for (Range& bytes : sample.files) {
    const int64_t distance = take_at_most(kLargestFile, records);
    block += distance % 2 == 0 ? distance / 2 : -(distance / 2);
    require(block > 0 && block < kLargestFile / TarFile::kBlock, "an archive's index is damaged");
    bytes = {block * TarFile::kBlock,
             block * TarFile::kBlock + take_at_most(kLargestFile, records)};
    block = ceil_div(bytes.end, TarFile::kBlock);
  }
}

void TarIndex::note_added(const Sample& sample, int64_t offset) {
  if (size_++ % kRestartEvery == 0) restarts_.push_back(offset);
  Layout& layout = layouts[sample.layout];
  ++layout.samples;
  for (const Range bytes : sample.files)
    require(!__builtin_add_overflow(layout.bytes, bytes.size(), &layout.bytes),
            "it claims too many bytes");
}

void TarIndex::finish(const std::shared_ptr<Spill>& spill) {
  constexpr int64_t kRoomForARecord = 24, kLeastSpilled = 1 << 10;
  if (std::ssize(records_) > std::max(kRoomForARecord * size_, kLeastSpilled)) {
    if (const std::optional<Range> place = spill->add(records_)) {
      spill_ = spill;
      spilled_ = *place;
      records_.clear();
    }
  }
  known_layouts_.clear();
  records_.shrink_to_fit();
  restarts_.shrink_to_fit();
}

std::string TarIndex::run_of_records(int64_t restart) const {
  const int64_t all = spill_ ? spilled_.size() : std::ssize(records_);
  const int64_t begin = restarts_[restart];
  const int64_t end = restart + 1 < std::ssize(restarts_) ? restarts_[restart + 1] : all;
  return spill_ ? spill_->read({spilled_.begin + begin, spilled_.begin + end})
                : records_.substr(begin, end - begin);
}

Sample TarIndex::at(int64_t index) const {
  Sample sample;
  const std::string run = run_of_records(index / kRestartEvery);
  std::string_view records = run;
  for (int64_t next = index - index % kRestartEvery; next <= index; ++next)
    advance(sample, next, records);
  return sample;
}

void TarIndex::for_each(FunctionRef<void(const Sample&)> visit) const {
  Sample sample;
  for (int64_t index = 0; index < size_;) {
    const std::string run = run_of_records(index / kRestartEvery);
    for (std::string_view records = run; !records.empty(); visit(sample))
      advance(sample, index++, records);
  }
}

std::string TarIndex::serialized() const {
  std::string bytes;
  append_varint(skipped.size(), bytes);
  for (const auto& [ending, count] : skipped) {
    append_text(ending, bytes);
    append_varint(count, bytes);
  }
  append_varint(layouts.size(), bytes);
  for (const Layout& layout : layouts) {
    append_varint(layout.columns.size(), bytes);
    for (const std::string& column : layout.columns) append_text(column, bytes);
  }
  return bytes + records_;
}

TarIndex TarIndex::parse(std::string_view bytes) {
  TarIndex index;
  for (int64_t left = take_varint(bytes); left > 0; --left) {
    const std::string ending(take_text(bytes));
    index.skipped[ending] = take_varint(bytes);
  }
  for (int64_t left = take_varint(bytes); left > 0; --left) {
    std::vector<std::string>& columns = index.layouts.emplace_back().columns;
    for (int64_t count = take_varint(bytes); count > 0; --count)
      columns.emplace_back(take_text(bytes));
    require(!columns.empty(), "an archive's index is damaged");
  }
  index.records_ = bytes;
  for (Sample sample; !bytes.empty();) {
    const int64_t offset = std::ssize(index.records_) - std::ssize(bytes);
    index.advance(sample, index.size_, bytes);
    index.note_added(sample, offset);
  }
  return index;
}

}  // namespace smalti::dataset
