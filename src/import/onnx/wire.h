// Helpers for protocol buffers' wire format. Field numbers come from onnx.proto.
#pragma once

#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"

namespace smalti::import::onnx {

using Message = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

// A switch on Message::tag_and_type() with these labels skips a field of the wrong wire type.
constexpr uint32_t varint(uint32_t tag) { return protozero::tag_and_type(tag, Wire::varint); }
constexpr uint32_t fixed32(uint32_t tag) { return protozero::tag_and_type(tag, Wire::fixed32); }
constexpr uint32_t fixed64(uint32_t tag) { return protozero::tag_and_type(tag, Wire::fixed64); }
constexpr uint32_t bytes(uint32_t tag) {
  return protozero::tag_and_type(tag, Wire::length_delimited);
}

inline std::string_view read_bytes(Message& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

/// Valid UTF-8: any other byte becomes an escape such as \xff.
std::string read_text(Message& message);

/// A StringStringEntryProto.
std::pair<std::string, std::string> read_entry(Message entry);

/// Appends one occurrence of a repeated field, packed or not.
void read_repeated(Message& message, std::vector<int64_t>& values);

template <class Real>
void read_repeated(Message& message, std::vector<Real>& values) {
  if (message.wire_type() != Wire::length_delimited) {
    values.push_back(
        static_cast<Real>(sizeof(Real) == 4 ? message.get_float() : message.get_double()));
    return;
  }
  const std::string_view packed = read_bytes(message);
  require(packed.size() % sizeof(Real) == 0, "a list of numbers is cut short");
  if (packed.empty()) return;
  values.resize(values.size() + packed.size() / sizeof(Real));
  std::memcpy(values.data() + values.size() - packed.size() / sizeof(Real), packed.data(),
              packed.size());
}

}  // namespace smalti::import::onnx
