// From MXNet's symbol and weights to a graph.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "import/imported_model.h"
#include "import/mxnet/params.h"
#include "import/mxnet/symbol.h"

namespace smalti::import::mxnet {

/// Converts what `heads` need. The inputs are the variables that `fed` names, and those with no
/// stored value, bar labels. Throws if one of the latter is evidently a weight.
ImportedModel convert(const Symbol& symbol, const Weights& weights, const std::vector<Entry>& heads,
                      const std::map<std::string, DType>& fed = {});

/// Which nodes `heads` depend on, through labels too if `in_training`.
std::vector<bool> needed_nodes(const Symbol& symbol, const std::vector<Entry>& heads,
                               bool in_training = false);

}  // namespace smalti::import::mxnet
