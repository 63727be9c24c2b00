// The samples of one archive, in a dozen bytes or so each.
//
// A sample is a record of varints: the number of its layout, its key as a change of the one before,
// and for each file its distance from the one before and its size. Every sixteenth starts afresh,
// so any can be found. Keys that would take too much room are left in the archive's headers.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "dataset/sources/tar_file.h"

namespace smalti::dataset {

struct Sample {
  /// If the index does not hold keys, this has only the right length until it is restored.
  std::string key;
  size_t layout = 0;
  /// For each column of the layout, its bytes in the archive.
  std::vector<Range> files;
};

class TarIndex {
 public:
  /// Columns that some samples have, in the order of their files.
  struct Layout {
    std::vector<std::string> columns;
    int64_t samples = 0;
    int64_t bytes = 0;
  };
  using Files = std::vector<std::pair<std::string, Range>>;

  /// The columns may be renamed, once all samples are added.
  std::vector<Layout> layouts;
  /// The number of entries that are no sample's, by their ending.
  std::map<std::string, int64_t> skipped;

  void add(const std::string& key, const Files& files);
  /// Ends the adding. `can_read_keys` says that TarFile::name_of is right, and cheap.
  void finish(bool can_read_keys);

  int64_t size() const { return size_; }
  Sample at(int64_t index) const;
  bool holds_keys() const { return holds_keys_; }
  void restore_key(Sample& sample, TarFile& archive) const;
  /// In order, and with their keys.
  void for_each(const DataFile& archive, FunctionRef<void(const Sample&)> visit) const;

  std::string serialized() const;
  /// Throws if the bytes are damaged.
  static TarIndex parse(std::string_view bytes);

 private:
  void append(const Sample& sample);
  /// Turns a sample into the next one, which is the one at `index`.
  void advance(Sample& sample, int64_t index, std::string_view& records) const;
  void note_added(const Sample& sample, size_t offset);

  std::string records_;
  /// Where the records that start afresh lie.
  std::vector<size_t> restarts_;
  int64_t size_ = 0;
  bool holds_keys_ = true;
  // For adding.
  Sample last_;
  std::map<std::vector<std::string>, size_t> known_layouts_;
};

}  // namespace smalti::dataset
