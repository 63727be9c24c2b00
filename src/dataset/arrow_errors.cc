#include "dataset/arrow_errors.h"

#include <new>

#include "base/fail.h"

namespace smalti::dataset {

void check(const arrow::Status& status) {
  if (status.ok()) return;
  if (status.IsOutOfMemory() || status.IsCapacityError()) throw LimitError(status.message());
  if (status.IsNotImplemented()) throw UnsupportedError(status.message());
  // Parquet reports damage as an I/O error too, but only the system's own carry an errno.
  if (status.IsIOError() && status.detail()) {
    fail<FileError>("{}: {}", status.message(), status.detail()->ToString());
  }
  throw InvalidInputError(status.message());
}

void rethrow_as_error(std::string_view place) {
  try {
    throw;
  } catch (const Error&) {
    rethrow_at(place);
  } catch (const std::bad_alloc&) {
    fail<LimitError>("{}: out of memory", place);
  } catch (const std::exception& error) {
    fail("{}: {}", place, error.what());
  }
}

}  // namespace smalti::dataset
