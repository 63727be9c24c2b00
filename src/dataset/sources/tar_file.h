#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/arithmetic.h"
#include "base/function_ref.h"
#include "base/text.h"
#include "dataset/storage/input.h"
#include "dataset/storage/storage.h"

namespace arrow::util {
class Codec;
}

namespace smalti::dataset {

inline bool is_gzipped(const DataFile& file) { return lower_case(file.path).ends_with("gz"); }

/// One open tar archive, plain or gzipped, for one thread.
class TarFile {
 public:
  explicit TarFile(const DataFile& file);
  ~TarFile();

  static constexpr int64_t kBlock = 512;

  /// Gives the name of each entry but folders, and the place of a regular file's bytes, which a
  /// hard link shares. Throws if it is damaged or cut off.
  void list(FunctionRef<void(const std::string& name, std::optional<Range> bytes)> visit);
  /// Going back in a gzipped archive starts it again.
  void read(Range bytes, void* out);

 private:
  struct Entry {
    std::string name;
    Range bytes;
    bool is_file;
    /// What a hard link names.
    std::string link;
  };

  /// Gives the entries whose headers begin before `end`.
  void walk(int64_t end, FunctionRef<void(const Entry&)> visit);
  /// Returns how many of the bytes there are.
  int64_t read_some(Range bytes, void* out);
  std::string read_text(Range bytes);

  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  int64_t size_;
  Input plain_;
  std::unique_ptr<arrow::util::Codec> gzip_;
  std::shared_ptr<arrow::io::InputStream> unpacked_;
  int64_t position_ = 0;
};

}  // namespace smalti::dataset
