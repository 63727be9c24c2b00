// The samples of one archive, in a dozen bytes or so each.
//
// A sample is a record of varints: the number of its layout, its key as a change of the one before,
// and for each file its distance from the one before and its size. Every sixteenth starts afresh,
// so any can be found. Records that long keys make too large go to a temporary file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "dataset/storage/spill.h"

namespace smalti::dataset {

struct Sample {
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
  /// Ends the adding. Several indexes may share a spill.
  void finish(const std::shared_ptr<Spill>& spill);

  int64_t size() const { return size_; }
  Sample at(int64_t index) const;
  /// In order.
  void for_each(FunctionRef<void(const Sample&)> visit) const;

  /// Before it is finished.
  std::string serialized() const;
  /// Throws if the bytes are damaged.
  static TarIndex parse(std::string_view bytes);

 private:
  /// Those from one restart up to the next.
  std::string run_of_records(int64_t restart) const;
  /// Turns a sample into the next one, which is the one at `index`.
  void advance(Sample& sample, int64_t index, std::string_view& records) const;
  void note_added(const Sample& sample, int64_t offset);

  /// It is empty once they lie in the spill.
  std::string records_;
  std::shared_ptr<const Spill> spill_;
  Range spilled_;
  /// Where the records that start afresh lie.
  std::vector<int64_t> restarts_;
  int64_t size_ = 0;
  // For adding.
  Sample last_;
  std::map<std::vector<std::string>, size_t> known_layouts_;
};

}  // namespace smalti::dataset
