// What int8 or bfloat16 was found to do on a user's own data. smalti::calibrate makes it, and a
// model that is loaded with it gives the very rows of the job that did.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace smalti {

struct Calibration {
  /// The fingerprint of the model that it is for, in hexadecimal.
  std::string model;
  /// "int8" or "bfloat16", or "float32" if too little could stay in them to gain anything.
  std::string precision = "int8";
  /// The nodes that stay in float32.
  std::vector<std::string> float_layers;
  /// Those that go no lower than bfloat16.
  std::vector<std::string> bfloat16_layers;
  /// By a convolution's name, a letter from a to z for how large each channel of its input was.
  std::map<std::string, std::string> input_magnitudes;

  /// The rows that it was checked on, and how near to float32 the worst of them came.
  int64_t rows = 0;
  double least_cosine = 1;
  /// For a classifier, on how many of them the best class was the same.
  std::optional<int64_t> same_best_class;
  /// Those that it was checked with. They decide which layers are rounded, and how.
  std::string instructions;

  static std::string instructions_here();
  bool suits_this_processor() const;

  /// Takes what to_json gives, or the path of a file that holds it.
  static Calibration parse(std::string_view json_or_path);
  std::string to_json() const;
};

}  // namespace smalti
