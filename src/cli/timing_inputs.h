// What `bench MODEL` and `profile MODEL` run a model on.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "smalti/model.h"

namespace smalti::cli {

struct TimingInputs {
  TimingInputs(const Model& model, const std::map<std::string, Shape>& given);

  std::map<std::string, Shape> shapes;
  std::vector<Tensor> tensors;
  std::string text;
};

/// Warms the model up, and returns how many runs to time.
int warm_up(const Model& model, const TimingInputs& inputs, int wanted_runs);

}  // namespace smalti::cli
