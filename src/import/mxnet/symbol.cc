#include "import/mxnet/symbol.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"

#include "base/fail.h"

namespace smalti::import::mxnet {
namespace {

using Json = nlohmann::json;

const Json& member(const Json& object, const char* key, Json::value_t type) {
  const auto found = object.find(key);
  if (found == object.end() || found->type() != type) {
    fail("expected the {} \"{}\", as in an MXNet symbol", Json(type).type_name(), key);
  }
  return *found;
}

bool is_batch_norm(std::string_view op) { return op.find("BatchNorm") != std::string_view::npos; }

size_t count_outputs(const SymbolNode& node) {
  if (node.op == "SliceChannel" || node.op == "split") {
    constexpr int64_t kMost = 1 << 14;
    const int64_t count = node.settings.integer("num_outputs");
    require(count >= 1 && count <= kMost, "num_outputs must be from 1 to {}, but is {}", kMost,
            count);
    return count;
  }
  if (node.op == "RNN" && node.settings.flag("state_outputs"))
    return node.settings.text("mode", "") == "lstm" ? 3 : 2;
  const bool has_two = (node.op == "topk" && node.settings.text("ret_typ", "") == "both") ||
                       (node.op.ends_with("Proposal") && node.settings.flag("output_score"));
  return has_two ? 2 : 1;
}

class SymbolReader {
 public:
  Symbol read(const Json& root) {
    const Json& nodes = member(root, "nodes", Json::value_t::array);
    const Json::json_pointer version("/attrs/mxnet_version/1");
    if (root.contains(version) && root.at(version).is_number_integer()) {
      symbol_.version = root.at(version).get<int64_t>();
    }
    for (const Json& node : nodes) {
      try {
        add(read_node(node));
      } catch (const Error&) {
        rethrow_at(fmt::format("node {}", positions_.size()));
      }
    }
    symbol_.heads = entries(root, "heads");
    require(!symbol_.heads.empty(), "the model has no outputs");
    return std::move(symbol_);
  }

 private:
  std::vector<Entry> entries(const Json& object, const char* key) const {
    std::vector<Entry> result;
    for (const Json& entry : member(object, key, Json::value_t::array)) {
      require(entry.is_array() && entry.size() >= 2 && entry[0].is_number_unsigned() &&
                  entry[1].is_number_unsigned(),
              "\"{}\" must hold pairs of a node's number and an output's", key);
      const auto node = entry[0].get<size_t>();
      require(node < positions_.size(), "\"{}\" names node {}, but only {} come before it", key,
              node, positions_.size());
      result.push_back({positions_[node], entry[1].get<size_t>()});
    }
    return result;
  }

  SymbolNode read_node(const Json& json) const {
    SymbolNode node = {.op = member(json, "op", Json::value_t::string).get<std::string>(),
                       .name = member(json, "name", Json::value_t::string).get<std::string>(),
                       .inputs = entries(json, "inputs")};
    for (const char* key : {"param", "attr", "attrs"}) {
      if (!json.contains(key)) continue;
      const Json& attributes = member(json, key, Json::value_t::object);
      for (auto one = attributes.begin(); one != attributes.end(); ++one) {
        require(one->is_string(), "the attribute \"{}\" must be a string", one.key());
        node.settings.entries[one.key()] = one->get<std::string>();
      }
    }
    node.has_remarks = json.contains("param") && json.contains("attr");
    node.output_count = count_outputs(node);
    return node;
  }

  void add(SymbolNode node) {
    std::vector<SymbolNode>& nodes = symbol_.nodes;
    // Gluon starts from zeros of a size that is left to be inferred, which is as good as none.
    const auto is_zeros = [&](Entry state) { return nodes[state.node].op == "_zeros"; };
    if (node.op == "RNN" && node.inputs.size() > 2 &&
        std::all_of(node.inputs.begin() + 2, node.inputs.end(), is_zeros))
      node.inputs.resize(2);
    if (is_batch_norm(node.op)) {
      // Before 0.9, the statistics were not inputs.
      for (const char* suffix : {"_moving_mean", "_moving_var"}) {
        if (node.inputs.size() < 3 || node.inputs.size() >= 5) break;
        node.inputs.push_back({nodes.size()});
        nodes.push_back({.op = "null", .name = node.name + suffix});
      }
      for (size_t i = 3; i < node.inputs.size(); ++i) {
        nodes[node.inputs[i].node].is_auxiliary = true;
      }
    }
    if (symbol_.version < 905 && (node.op == "argmax" || node.op == "argmin") &&
        node.settings.text("axis", "") == "-1") {
      node.settings.entries.erase("axis");  // which then meant all axes
    }
    positions_.push_back(nodes.size());
    nodes.push_back(std::move(node));
  }

  Symbol symbol_;
  /// Where each of the file's nodes is in the symbol.
  std::vector<size_t> positions_;
};

}  // namespace

bool SymbolNode::looks_like_data() const {
  return name.starts_with("data") && name.find_first_not_of("0123456789", 4) == std::string::npos;
}

bool SymbolNode::looks_like_weight() const {
  constexpr std::string_view kEndings[] = {"weight", "bias", "gamma", "beta"};
  const auto ends_name = [&](std::string_view ending) { return name.ends_with(ending); };
  return !looks_like_data() &&
         (is_auxiliary || std::any_of(std::begin(kEndings), std::end(kEndings), ends_name) ||
          settings.has("__init__") || settings.has("__lr_mult__"));
}

std::string Symbol::name_of(Entry entry) const {
  const SymbolNode& node = nodes[entry.node];
  if (node.is_variable()) return node.name;
  if (node.op.ends_with("Proposal")) return node.name + (entry.output == 0 ? "_output" : "_score");
  if (node.op == "RNN" && entry.output < 3)
    return node.name + std::array{"_output", "_state", "_state_cell"}[entry.output];
  const bool is_numbered = node.output_count > 1 || node.op == "SliceChannel" || node.op == "split";
  return node.name + "_output" + (is_numbered ? std::to_string(entry.output) : "");
}

Entry Symbol::find(std::string_view key) const {
  for (const std::string& name : {std::string(key) + "_output", std::string(key)}) {
    // Of nodes that share a name, MXNet's predict API takes the first.
    for (size_t node = 0; node < nodes.size(); ++node) {
      if (!name.starts_with(nodes[node].name)) continue;
      for (size_t output = 0; output < nodes[node].output_count; ++output) {
        if (name_of({node, output}) == name) return {node, output};
      }
    }
  }
  fail("the model has no node or output \"{}\"", key);
}

bool is_symbol(std::string_view bytes) {
  return is_utf16(bytes) || trimmed(bytes).starts_with('{');
}

Symbol read_symbol(std::string_view json) {
  try {
    return SymbolReader().read(parse_json_as<Json>(json));
  } catch (const Json::exception& error) {
    fail_as_invalid_json(error);
  }
}

}  // namespace smalti::import::mxnet
