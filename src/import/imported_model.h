#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/os/mapped_file.h"
#include "graph/graph.h"
#include "smalti/model_info.h"

namespace smalti::import {

/// What any model format is read into.
struct ImportedModel {
  graph::Graph graph;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  ModelInfo info;
  /// The model's file, then its external data.
  std::vector<std::shared_ptr<const MappedFile>> files;
  /// What the file holds and a graph cannot. If there is any, the graph must not be run.
  std::set<std::string> lacks;
};

}  // namespace smalti::import
