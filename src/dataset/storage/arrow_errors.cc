#include "dataset/storage/arrow_errors.h"

#include <new>

#include "base/fail.h"

namespace smalti::dataset {
namespace {

/// Parquet passes on a file system's error as text alone.
bool is_storage_failure(std::string_view message) {
  return message.find("AWS Error") != message.npos || message.find(kChanged) != message.npos ||
         message.find("cannot read ") != message.npos;
}

}  // namespace

void check(const arrow::Status& status) {
  if (status.ok()) return;
  if (status.IsOutOfMemory()) throw OutOfMemoryError(status.message());
  if (status.IsCapacityError()) throw LimitError(status.message());
  if (status.IsNotImplemented()) throw UnsupportedError(status.message());
  // Parquet reports damage as an I/O error too, but only the system's own carry an errno.
  if (status.IsIOError() && status.detail()) {
    fail<FileError>("{}: {}", status.message(), status.detail()->ToString());
  }
  if (is_storage_failure(status.message())) throw FileError(status.message());
  throw InvalidInputError(status.message());
}

void rethrow_as_error(std::string_view place) {
  try {
    throw;
  } catch (const Error&) {
    rethrow_at(place);
  } catch (const std::bad_alloc&) {
    fail<OutOfMemoryError>("{}: out of memory", place);
  } catch (const std::exception& error) {
    if (is_storage_failure(error.what())) fail<FileError>("{}: {}", place, error.what());
    fail("{}: {}", place, error.what());
  }
}

}  // namespace smalti::dataset
