#include "capi/engine/edge.h"

#include <new>
#include <string>

namespace smalti::capi {
namespace {

static_assert(SMALTI_INT64 == static_cast<int>(DType::kInt64) &&
              SMALTI_FLOAT64 == static_cast<int>(DType::kFloat64));

thread_local std::string kept_message;
thread_local const char* last_message = "";

smalti_status failed(smalti_status status, const char* message) noexcept {
  try {
    last_message = kept_message.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    last_message = "out of memory";
  }
  return status;
}

}  // namespace

smalti_status guarded(FunctionRef<void()> work) noexcept {
  try {
    work();
    return SMALTI_OK;
  } catch (const InvalidInputError& error) {
    return failed(SMALTI_INVALID_INPUT, error.what());
  } catch (const UnsupportedError& error) {
    return failed(SMALTI_UNSUPPORTED, error.what());
  } catch (const LimitError& error) {
    return failed(SMALTI_LIMIT, error.what());
  } catch (const FileError& error) {
    return failed(SMALTI_FILE_ERROR, error.what());
  } catch (const CancelledError& error) {
    return failed(SMALTI_CANCELLED, error.what());
  } catch (const std::bad_alloc&) {
    return failed(SMALTI_LIMIT, "out of memory");
  } catch (const std::exception& error) {
    return failed(SMALTI_INTERNAL_ERROR, error.what());
  }
}

Shape shape_of(const smalti_tensor& tensor) {
  require(tensor.rank >= 0, "the rank is {}", tensor.rank);
  const std::span sizes = array_at(tensor.shape, tensor.rank, "the shape");
  return {sizes.begin(), sizes.end()};
}

Tensor borrowed(const smalti_tensor* tensor, std::string_view name) {
  present(tensor, name);
  try {
    require(tensor->dtype >= SMALTI_BOOL && tensor->dtype <= SMALTI_FLOAT64,
            "the dtype {} is unknown", tensor->dtype);
    Tensor result(static_cast<DType>(tensor->dtype), shape_of(*tensor), tensor->data);
    require(tensor->data != nullptr || result.size() == 0, "the data is NULL");
    require(reinterpret_cast<uintptr_t>(tensor->data) % size_of(result.dtype()) == 0,
            "the data is not aligned for {}", name_of(result.dtype()));
    return result;
  } catch (const Error&) {
    rethrow_at(name);
  }
}

}  // namespace smalti::capi

const char* smalti_version() { return SMALTI_VERSION; }

const char* smalti_last_error() { return smalti::capi::last_message; }
