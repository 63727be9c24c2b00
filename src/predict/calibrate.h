// Checks a lower precision on a sample of a dataset, and keeps in float32 what it must.
#pragma once

#include "predict/agreement.h"
#include "predict/feeds.h"

namespace smalti::job {

/// The model is of int8, with the job's inputs and outputs. `poll` is called often, and may throw.
Calibration calibrate(const Model& model, const Feeds& feeds, int64_t batch, int threads,
                      Reading reading, const std::function<void()>& poll);

}  // namespace smalti::job
