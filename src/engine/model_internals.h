#pragma once

#include "import/imported_model.h"
#include "smalti/model.h"

namespace smalti {

/// For a graph that comes from no file.
Model model_of(import::ImportedModel imported, const LoadOptions& options);

/// The same model without the inputs that its outputs do not need, but for those named. With
/// `fills_mask`, it also makes the "pixel_mask" of an image that has no padding by itself.
Model with_fewer_inputs(const Model& model, const std::set<std::string>& kept, bool fills_mask);

/// The same model, which packs the weights of its files for itself.
Model with_own_weights(const Model& model);

/// A model that gives what passes::probe_channels says, by the convolutions' names.
Model with_channel_probes(const Model& model);

/// Its checkpoint's folder or its file, as an absolute path. It is empty if it came from memory.
std::filesystem::path path_of(const Model& model);

/// Makes the plan for inputs of these shapes now, and runs nothing.
void plan_for(const Model& model, std::span<const Tensor> inputs);

/// The operator that computes an output's values, whatever rearranges or converts them afterwards.
std::string last_operator(const Model& model, size_t output);

}  // namespace smalti
