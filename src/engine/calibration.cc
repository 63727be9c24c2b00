#include "smalti/calibration.h"

#include <fmt/format.h>

#include <array>

#include "base/fail.h"
#include "base/json_value.h"
#include "base/os/mapped_file.h"
#include "base/text.h"
#include "kernels/low_precision/tiles.h"

namespace smalti {
namespace {

constexpr int kCalibrationVersion = 1;

std::vector<std::string> names_in(const JsonValue& list) {
  std::vector<std::string> names;
  for (const JsonValue& name : list.items()) names.push_back(name.text());
  return names;
}

std::string letters_in(const JsonValue& value) {
  std::string text = value.text();
  if (text.find_first_not_of("abcdefghijklmnopqrstuvwxyz") != std::string::npos)
    value.reject("letters from a to z");
  return text;
}

std::string json_list(std::vector<std::string> names) {
  for (std::string& name : names) name = json_string(name);
  return fmt::format("[{}]", fmt::join(names, ", "));
}

}  // namespace

Calibration Calibration::parse(std::string_view json_or_path) {
  try {
    const JsonValue json = trimmed(json_or_path).starts_with('{')
                               ? JsonValue::parse_object(json_or_path)
                               : JsonValue::read_object(utf8_path(json_or_path));
    if (json.at("format_version").number() != kCalibrationVersion)
      fail<UnsupportedError>("it is of a newer format; upgrade Smalti, or calibrate again");
    constexpr std::array<std::string_view, 3> kPrecisions = {"int8", "bfloat16", "float32"};
    Calibration result = {
        .model = json.at("model").text(),
        .precision = std::string(kPrecisions[json.at("precision").choice(kPrecisions)]),
        .rows = json.at("rows").integer(0, INT32_MAX),
        .least_cosine = json.at("least_cosine").number()};
    result.float_layers = names_in(json.at("float_layers"));
    if (const auto names = json.find("bfloat16_layers")) result.bfloat16_layers = names_in(*names);
    if (const auto count = json.find("same_best_class"))
      result.same_best_class = count->integer(0, result.rows);
    if (const auto names = json.find("instructions")) result.instructions = names->text();
    if (const auto layers = json.find("input_magnitudes")) {
      if (!layers->is_object()) layers->reject("an object");
      for (const std::string& name : layers->keys())
        result.input_magnitudes[name] = letters_in(layers->at(name));
    }
    return result;
  } catch (const Error&) {
    rethrow_at("calibration");
  }
}

std::string Calibration::to_json() const {
  std::vector<std::string> magnitudes;
  magnitudes.reserve(input_magnitudes.size());
  for (const auto& [name, letters] : input_magnitudes)
    magnitudes.push_back(fmt::format("{}: {}", json_string(name), json_string(letters)));
  return fmt::format(
      R"({{"format_version": {}, "model": {}, "precision": "{}", "float_layers": {}, "bfloat16_layers": {}, )"
      R"("rows": {}, "least_cosine": {}, "same_best_class": {}, "instructions": {}, )"
      R"("input_magnitudes": {{{}}}}})",
      kCalibrationVersion, json_string(model), precision, json_list(float_layers),
      json_list(bfloat16_layers), rows, least_cosine,
      same_best_class ? fmt::to_string(*same_best_class) : "null", json_string(instructions),
      fmt::join(magnitudes, ", "));
}

std::string Calibration::instructions_here() {
  const kernels::Tile* whole = kernels::fastest_tile(kernels::WeightKind::kQuads);
  const bool has_bfloat16 = kernels::fastest_tile(kernels::WeightKind::kBfloat16) != nullptr;
  const bool has_dot = whole != nullptr && whole->weights == kernels::WeightKind::kBytes;
  return fmt::format("{}{}", has_dot ? whole->name : "baseline", has_bfloat16 ? "+bf16" : "");
}

bool Calibration::suits_this_processor() const {
  return precision == "float32" || instructions.empty() || instructions == instructions_here();
}

}  // namespace smalti
