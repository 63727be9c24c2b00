// Cross-layer equalisation, for int8. A convolution's input channels share their 256 levels, as do
// the weights of a filter, so a channel that is small in either loses most of its bits. Scaling it
// up where it is made, and its weights down, evens that out and costs nothing in a run.
#pragma once

#include <map>
#include <span>
#include <string>

#include "graph/graph.h"

namespace smalti::passes {

/// Makes a simplified graph give the sum of squares of each input channel of some convolutions,
/// in place of its outputs. Returns their names.
std::vector<std::string> probe_channels(graph::Graph& graph);

/// A letter for each channel's root mean square. "o" is that of them all, and two letters double.
std::string spell_magnitudes(std::span<const double> squares);

/// Takes those letters by the convolution's name. Only rounding errors depend on them.
void equalize_channels(graph::Graph& graph, const std::map<std::string, std::string>& magnitudes);

}  // namespace smalti::passes
