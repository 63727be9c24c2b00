#include "base/fail.h"

#include <cerrno>
#include <system_error>

namespace smalti {
namespace {

template <class... Kinds>
[[noreturn]] void throw_same_kind(const Error& error, const std::string& message) {
  ((dynamic_cast<const Kinds*>(&error) ? throw Kinds(message) : void()), ...);
  throw Error(message);
}

}  // namespace

void fail_with_errno(std::string_view action, std::string_view path) {
  const std::string reason = std::generic_category().message(errno);
  fail<FileError>("cannot {} {}: {}", action, path, reason);
}

void rethrow_at(std::string_view place) {
  try {
    throw;
  } catch (const Error& error) {
    throw_same_kind<InvalidInputError, UnsupportedError, OutOfMemoryError, LimitError, FileError,
                    CancelledError>(error, fmt::format("{}: {}", place, error.what()));
  }
}

std::string fault_in_data(FunctionRef<void()> work) {
  try {
    work();
    return {};
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const LimitError& error) {
    return error.what();
  } catch (const UnsupportedError& error) {
    return error.what();
  } catch (const InvalidInputError& error) {
    return error.what();
  }
}

}  // namespace smalti
