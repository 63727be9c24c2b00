// Python's pickles, of protocols 0 to 5, parsed as inert data. A class is only its name, and a call
// is only a record of what would have been called with what.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace smalti::dataset {

class Pickle {
 public:
  /// Values may be shared, and may form cycles.
  struct Value {
    enum Kind { kNone, kBool, kInteger, kFloat, kText, kGlobal, kList, kDict, kObject };

    Kind kind = kNone;
    int64_t integer = 0;
    double real = 0;
    /// Of a string or of bytes. For a global, "module name".
    std::string text;
    /// Of a list, tuple or set. A dict has keys and values in turn. An object has what was added.
    std::vector<const Value*> items;
    /// An object's class or maker, a list of its arguments, and what BUILD gave it.
    const Value* maker = nullptr;
    const Value* arguments = nullptr;
    const Value* state = nullptr;
  };

  /// Throws if the bytes are no pickle.
  explicit Pickle(std::string_view bytes);

  const Value& root() const { return *root_; }

  // A small pickle can refer to a large value many times, so these throw once they have given out
  // far more than its size.
  std::span<const Value* const> items(const Value& value);
  /// Throws unless it is text, bytes or a global.
  const std::string& text(const Value& value);

 private:
  class Machine;

  void spend(size_t amount);

  std::deque<Value> values_;
  const Value* root_;
  int64_t allowance_;
};

}  // namespace smalti::dataset
