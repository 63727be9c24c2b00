// MXNet's graph as its JSON states it, with the three generations of that format made one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "import/mxnet/settings.h"

namespace smalti::import::mxnet {

/// One output of one node.
struct Entry {
  size_t node = 0;
  size_t output = 0;
};

struct SymbolNode {
  std::string op;
  std::string name;
  Settings settings;
  std::vector<Entry> inputs;
  size_t output_count = 1;
  /// For a variable that holds batch norm's running statistics.
  bool is_auxiliary = false;
  /// Whether the settings may hold any remark of the user's, as in the first generation.
  bool has_remarks = false;

  bool is_variable() const { return op == "null"; }
  /// Nothing marks a variable as data or as a weight, so these go by name and by Gluon's notes.
  bool looks_like_data() const;
  bool looks_like_weight() const;
};

struct Symbol {
  /// Each comes after the nodes that it reads from.
  std::vector<SymbolNode> nodes;
  std::vector<Entry> heads;
  /// Such as 10500 for MXNet 1.5.0.
  int64_t version = 800;

  /// Such as "fc1_output" or "split_output0"; a variable has its own name.
  std::string name_of(Entry entry) const;
  /// The output of the node called `key`, or else the output called `key`. Throws if neither is.
  Entry find(std::string_view key) const;
};

/// Whether a file starts as a JSON object does, which no ONNX file can.
bool is_symbol(std::string_view bytes);

Symbol read_symbol(std::string_view json);

}  // namespace smalti::import::mxnet
