// Instructions that some processors have, beyond the targets that Highway tells apart.
#pragma once

namespace smalti {

enum class Feature { kAvxVnni, kAvx512Vnni, kNeonDot };

/// For a processor that is known to run the target which the feature extends.
bool has_feature(Feature feature);

}  // namespace smalti
