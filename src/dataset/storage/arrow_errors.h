// Turning Arrow's statuses and Parquet's exceptions into Smalti's errors.
#pragma once

#include <arrow/memory_pool.h>
#include <arrow/result.h>
#include <arrow/status.h>

#include <string_view>
#include <utility>

namespace smalti::dataset {

/// What is said of a file that is no longer as it was listed.
constexpr std::string_view kChanged =
    "changed after the dataset was opened; open the dataset again";

void check(const arrow::Status& status);

template <class T>
T value_of(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

/// In a handler for any exception: throws one of Smalti's errors, which names `place` first.
[[noreturn]] void rethrow_as_error(std::string_view place);

}  // namespace smalti::dataset
