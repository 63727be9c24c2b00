#include "import/mxnet/mxnet.h"

#include <algorithm>

#include "import/mxnet/convert.h"

namespace smalti::import {
namespace {

namespace fs = std::filesystem;

/// "net" for net-symbol.json.
std::string prefix_of(const fs::path& symbol) {
  constexpr std::string_view kEnding = "-symbol";
  const std::string stem = symbol.stem().string();
  return stem.ends_with(kEnding) ? stem.substr(0, stem.size() - kEnding.size()) : stem;
}

/// For net-0007.params and net.params.
bool is_checkpoint(const fs::path& file, const std::string& prefix) {
  const std::string stem = file.stem().string();
  return file.extension() == ".params" &&
         (stem == prefix ||
          (stem.starts_with(prefix + "-") &&
           stem.find_first_not_of("0123456789", prefix.size() + 1) == std::string::npos));
}

/// Empty if there are none.
fs::path weights_beside(const fs::path& symbol) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(symbol.parent_path() / ".", error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    if (is_checkpoint(entry->path(), prefix_of(symbol)))
      names.push_back(entry->path().filename().string());
  }
  if (names.empty()) return {};
  std::sort(names.begin(), names.end());
  require(names.size() == 1,
          "{} files of weights lie beside it, from {} to {}; name one with the option weights",
          names.size(), names.front(), names.back());
  return symbol.parent_path() / utf8_path(names.front());
}

}  // namespace

bool is_mxnet(std::string_view bytes) { return mxnet::is_symbol(bytes) || mxnet::is_params(bytes); }

ImportedModel read_mxnet(const std::shared_ptr<const MappedFile>& file,
                         const std::optional<fs::path>& path, fs::path weights,
                         const std::vector<std::string>& outputs) {
  require(!mxnet::is_params(file->bytes()),
          "these are an MXNet model's weights; load its graph, the file that ends in -symbol.json");
  const mxnet::Symbol symbol = mxnet::read_symbol(file->bytes());
  std::vector<mxnet::Entry> heads = outputs.empty() ? symbol.heads : std::vector<mxnet::Entry>();
  for (const std::string& name : outputs) heads.push_back(symbol.find(name));

  std::vector files = {file};
  mxnet::Weights stored = {
      .likely_cause = fmt::format(
          "{}name the file with the option weights",
          path ? "no " + prefix_of(*path) + "-NNNN.params lies beside the graph; " : "")};
  if (weights.empty() && path) weights = weights_beside(*path);
  if (!weights.empty()) {
    files.push_back(std::make_shared<const MappedFile>(weights));
    try {
      stored = mxnet::read_weights(files.back());
    } catch (const Error&) {
      rethrow_at(weights.string());
    }
  }
  ImportedModel model = mxnet::convert(symbol, stored, heads);
  for (size_t i = 0; i < outputs.size(); ++i) model.outputs[i].name = outputs[i];
  model.files = std::move(files);
  return model;
}

}  // namespace smalti::import
