#pragma once

#include <arrow/io/interfaces.h>

#include <exception>

#include "base/os/file.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {

/// Lets Arrow append to a File, which must outlive it.
class FileStream final : public arrow::io::OutputStream {
 public:
  explicit FileStream(File& file) : file_(file) {}

  arrow::Status Write(const void* data, int64_t size) override {
    try {
      file_.append({static_cast<const char*>(data), static_cast<size_t>(size)});
    } catch (const std::exception& error) {
      failure_ = std::current_exception();
      return arrow::Status::IOError(error.what());
    }
    position_ += size;
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

  /// Prefers the file's own error to what Parquet has made of it.
  void check_written(const arrow::Status& status) const {
    if (failure_) std::rethrow_exception(failure_);
    check(status);
  }

 private:
  File& file_;
  int64_t position_ = 0;
  std::exception_ptr failure_;
};

}  // namespace smalti::dataset
