// Everything that Smalti throws derives from Error. A message names the place, what was expected
// and what came.
#pragma once

#include <stdexcept>

namespace smalti {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A file, tensor or option is malformed, or does not fit the rest.
class InvalidInputError : public Error {
 public:
  using Error::Error;
};

/// The input is valid, but needs something that Smalti lacks.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// The input passes a limit on size or nesting. The message says how to raise it.
class LimitError : public Error {
 public:
  using Error::Error;
};

/// The system could not open, read or write a file.
class FileError : public Error {
 public:
  using Error::Error;
};

/// The work was stopped on request.
class CancelledError : public Error {
 public:
  using Error::Error;
};

}  // namespace smalti
