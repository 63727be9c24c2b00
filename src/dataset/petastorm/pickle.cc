#include "dataset/petastorm/pickle.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <unordered_map>

#include "base/fail.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

template <class T>
T number_in(std::string_view text, auto... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  require(error == std::errc() && end == text.end(), "expected a number, but got \"{}\"",
          text.substr(0, 40));
  return value;
}

/// Python 2's repr of a string.
std::string unquoted(std::string_view text) {
  require(text.size() >= 2 && text.front() == text.back(), "a string lacks its quotes");
  text = text.substr(1, text.size() - 2);
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    char letter = text[at];
    if (letter == '\\' && ++at < text.size()) {
      const size_t control = std::string_view("nrt").find(letter = text[at]);
      if (control != std::string_view::npos) {
        letter = "\n\r\t"[control];
      } else if (letter == 'x') {
        letter = static_cast<char>(number_in<uint8_t>(text.substr(at + 1, 2), 16));
        at += 2;
      }
    }
    result += letter;
  }
  return result;
}

/// Latin-1, with \uXXXX and \UXXXXXXXX for the rest.
std::string from_raw_unicode(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view start = text.substr(at, 2);
    const size_t digits = start == "\\u" ? 4 : start == "\\U" ? 8 : 0;
    append_utf8(digits > 0 ? number_in<uint32_t>(text.substr(at + 2, digits), 16)
                           : static_cast<uint8_t>(text[at]),
                result);
    if (digits > 0) at += digits + 1;
  }
  return result;
}

}  // namespace

class Pickle::Machine {
 public:
  Machine(std::string_view bytes, std::deque<Value>& values) : left_(bytes), values_(values) {}

  const Value* run() {
    for (char code = take(1)[0]; code != '.'; code = take(1)[0]) {
      if (!push_atom(code) && !build(code) && !manage(code)) {
        fail<UnsupportedError>("it has the unknown opcode 0x{:02x}", static_cast<uint8_t>(code));
      }
    }
    return pop();
  }

  size_t left() const { return left_.size(); }

 private:
  bool push_atom(char code) {
    switch (code) {
      case 'N': push({}); break;
      case '\x88': push({Value::kBool, 1}); break;
      case '\x89': push({Value::kBool, 0}); break;
      case 'I':
      case 'L': push_decimal(line()); break;
      case 'J': push({Value::kInteger, signed_number(4)}); break;
      case 'K': push({Value::kInteger, static_cast<int64_t>(number(1))}); break;
      case 'M': push({Value::kInteger, static_cast<int64_t>(number(2))}); break;
      case '\x8a': push({Value::kInteger, signed_number(number(1))}); break;
      case 'F': push({.kind = Value::kFloat, .real = number_in<double>(line())}); break;
      case 'G':
        push({.kind = Value::kFloat, .real = std::bit_cast<double>(__builtin_bswap64(number(8)))});
        break;
      case 'S': push_text(unquoted(line())); break;
      case 'V': push_text(from_raw_unicode(line())); break;
      case 'U':
      case 'C':
      case '\x8c': push_text(take(number(1))); break;
      case 'T':
      case 'B':
      case 'X': push_text(take(number(4))); break;
      case '\x8d':
      case '\x8e':
      case '\x96': push_text(take(number(8))); break;
      case 'c': {
        const std::string_view module = line();
        push_global(module, line());
        break;
      }
      case '\x93': {
        const std::vector<const Value*> names = pop_last(2);
        push_global(names[0]->text, names[1]->text);
        break;
      }
      default: return false;
    }
    return true;
  }

  bool build(char code) {
    switch (code) {
      case ')':
      case ']':
      case '\x8f': push({Value::kList}); break;
      case '}': push({Value::kDict}); break;
      case 't':
      case 'l':
      case '\x91': push({.kind = Value::kList, .items = pop_marked()}); break;
      case 'd': push({.kind = Value::kDict, .items = pop_marked()}); break;
      case '\x85': push({.kind = Value::kList, .items = pop_last(1)}); break;
      case '\x86': push({.kind = Value::kList, .items = pop_last(2)}); break;
      case '\x87': push({.kind = Value::kList, .items = pop_last(3)}); break;
      case 'a': add_to_top(pop_last(1)); break;
      case 's': add_to_top(pop_last(2)); break;
      case 'e':
      case 'u':
      case '\x90': add_to_top(pop_marked()); break;
      case '\x92': pop(); [[fallthrough]];  // the keyword arguments
      case 'R':
      case '\x81': {
        const std::vector<const Value*> call = pop_last(2);
        push({.kind = Value::kObject, .maker = call[0], .arguments = call[1]});
        break;
      }
      case 'b': {
        const Value* state = pop();
        top()->state = state;
        break;
      }
      default: return false;
    }
    return true;
  }

  bool manage(char code) {
    switch (code) {
      case '\x80': take(1); break;  // the protocol
      case '\x95': take(8); break;  // a frame's length
      case '(': marks_.push_back(stack_.size()); break;
      case '0': pop(); break;
      case '1': pop_marked(); break;
      case '2': stack_.push_back(top()); break;
      case 'p': remember(number_in<uint64_t>(line())); break;
      case 'q': remember(number(1)); break;
      case 'r': remember(number(4)); break;
      case '\x94': remember(memo_.size()); break;
      case 'g': recall(number_in<uint64_t>(line())); break;
      case 'h': recall(number(1)); break;
      case 'j': recall(number(4)); break;
      default: return false;
    }
    return true;
  }

  std::string_view take(uint64_t count) {
    require(count <= left_.size(), "it ends early");
    return std::exchange(left_, left_.substr(count)).substr(0, count);
  }

  std::string_view line() {
    const std::string_view text = take(left_.find('\n'));
    take(1);
    return text;
  }

  uint64_t number(uint64_t bytes) {
    const std::string_view digits = take(bytes);
    uint64_t value = 0;
    for (size_t at = digits.size(); at-- > 0;)
      value = value << 8 | static_cast<uint8_t>(digits[at]);
    return value;
  }

  int64_t signed_number(uint64_t bytes) {
    require(bytes <= 8, "it has an integer of more than 64 bits");
    const auto spare = static_cast<int>(64 - 8 * bytes);
    return bytes == 0 ? 0 : static_cast<int64_t>(number(bytes) << spare) >> spare;
  }

  void push(Value value) { stack_.push_back(&values_.emplace_back(std::move(value))); }
  void push_text(std::string_view text) { push({.kind = Value::kText, .text = std::string(text)}); }

  void push_global(std::string_view module, std::string_view name) {
    constexpr size_t kLongestName = 512;
    require(module.size() + name.size() <= kLongestName, "the name of a class is too long");
    push({.kind = Value::kGlobal, .text = fmt::format("{} {}", module, name)});
  }

  void push_decimal(std::string_view text) {
    if (text.ends_with('L')) text.remove_suffix(1);
    push({text == "00" || text == "01" ? Value::kBool : Value::kInteger, number_in<int64_t>(text)});
  }

  Value* top() const {
    require(!stack_.empty(), "an opcode lacks its operands");
    return stack_.back();
  }

  const Value* pop() { return pop_last(1).front(); }

  std::vector<const Value*> pop_last(size_t count) {
    require(count <= stack_.size(), "an opcode lacks its operands");
    std::vector<const Value*> last(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return last;
  }

  std::vector<const Value*> pop_marked() {
    require(!marks_.empty(), "an opcode lacks its mark");
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop_last(stack_.size() - mark);
  }

  void add_to_top(const std::vector<const Value*>& items) {
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }

  void remember(uint64_t key) { memo_[key] = top(); }

  void recall(uint64_t key) {
    require(memo_.contains(key), "it refers to value {}, which it has not given", key);
    stack_.push_back(memo_[key]);
  }

  std::string_view left_;
  std::deque<Value>& values_;
  std::vector<Value*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, Value*> memo_;
};

Pickle::Pickle(std::string_view bytes) : allowance_(64 * std::ssize(bytes)) {
  Machine machine(bytes, values_);
  try {
    root_ = machine.run();
  } catch (const Error&) {
    rethrow_at(fmt::format("the pickle, at byte {}", bytes.size() - machine.left()));
  }
}

void Pickle::spend(size_t amount) {
  allowance_ -= static_cast<int64_t>(amount) + 1;
  require(allowance_ >= 0, "the pickle repeats its values too often");
}

std::span<const Pickle::Value* const> Pickle::items(const Value& value) {
  spend(value.items.size());
  return value.items;
}

const std::string& Pickle::text(const Value& value) {
  require(value.kind == Value::kText || value.kind == Value::kGlobal,
          "the pickle has some other value where text should be");
  spend(value.text.size());
  return value.text;
}

}  // namespace smalti::dataset
