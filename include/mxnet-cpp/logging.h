// The macros that MXNet's header brought along, unless dmlc's or glog's own came first.
#pragma once

#include <iostream>
#include <sstream>

#include "mxnet-cpp/base.h"

namespace mxnet {
namespace cpp {

/// Prints its text when the statement ends or, if it is fatal, throws it.
class LogLine {
 public:
  enum Level { kINFO, kWARNING, kERROR, kFATAL };

  LogLine(Level level, const char* file, int line) : level_(level) {
    text_ << file << ':' << line << ": ";
  }
  ~LogLine() noexcept(false) {
    if (level_ == kFATAL) throw dmlc::Error(text_.str());
    std::cerr << text_.str() + '\n';
  }
  std::ostream& stream() { return text_; }

 private:
  Level level_;
  std::ostringstream text_;
};

}  // namespace cpp
}  // namespace mxnet

#ifndef LOG
#define LOG(level) \
  ::mxnet::cpp::LogLine(::mxnet::cpp::LogLine::k##level, __FILE__, __LINE__).stream()
#endif
#ifndef LG
#define LG LOG(INFO)
#endif
#ifndef CHECK
#define CHECK(condition) \
  while (!(condition)) LOG(FATAL) << "Check failed: " #condition " "
#define CHECK_EQ(a, b) CHECK((a) == (b))
#define CHECK_NE(a, b) CHECK((a) != (b))
#define CHECK_LT(a, b) CHECK((a) < (b))
#define CHECK_LE(a, b) CHECK((a) <= (b))
#define CHECK_GT(a, b) CHECK((a) > (b))
#define CHECK_GE(a, b) CHECK((a) >= (b))
#endif
