// What a symbol implies of its inputs' and outputs' shapes, as its file states none that binds.
#pragma once

#include <optional>
#include <vector>

#include "import/mxnet/params.h"
#include "import/mxnet/symbol.h"
#include "smalti/model_info.h"

namespace smalti::import::mxnet {

using KnownShape = std::optional<std::vector<Dimension>>;

/// The shape of the first output of each of the `used` nodes, as far as the common layers fix it.
std::vector<KnownShape> implied_shapes(const Symbol& symbol, const Weights& weights,
                                       const std::vector<bool>& used);

}  // namespace smalti::import::mxnet
