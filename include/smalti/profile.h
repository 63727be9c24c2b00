// Where a model's time goes, from Model::profile.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "smalti/model_info.h"

namespace smalti {

/// One step of a plan: a kernel that covers one or more of the model's nodes.
struct StepProfile {
  /// The names of the nodes that were fused into the step, and their operators.
  std::vector<std::string> nodes;
  std::vector<std::string> operators;
  std::string kernel;
  int threads = 1;
  /// Floating-point operations by the operator's definition, so Winograd can pass the CPU's peak.
  double flops = 0;
  /// The mean over the runs.
  double seconds = 0;
  /// What those nodes read and give, apart from weights, of which they read `weight_bytes`.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  int64_t weight_bytes = 0;
};

struct Profile {
  std::vector<StepProfile> steps;
  int runs = 0;
  /// The mean wall time of a whole run.
  double seconds = 0;
  /// The runs in Chrome's trace format, which Perfetto opens, with a track for each thread.
  std::string trace;
  /// Keys of `op_threads`, with the fused steps in which another key gave a different count.
  std::map<std::string, int64_t> overruled;
};

}  // namespace smalti
