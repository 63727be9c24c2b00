// What each fuzzer does with its bytes. Throwing smalti::Error is a right answer; any other
// exception, a crash or a sanitizer's report is a fault.
#pragma once

#include <string_view>

namespace smalti::fuzz {

// models.cc
void onnx(std::string_view bytes);
/// A rank and five sizes for the input, then a symbol, a zero byte and a file of weights.
void mxnet(std::string_view bytes);
void params(std::string_view bytes);
/// A config.json, a zero byte and a file of safetensors.
void checkpoint(std::string_view bytes);

// images.cc
void png(std::string_view bytes);
/// Any image file, or text that is a recipe.
void image(std::string_view bytes);
/// The same as `image`, with the seeds of BMP, PNM, GIF and TIFF.
void raster(std::string_view bytes);
void exif(std::string_view bytes);
void mcs(std::string_view bytes);

// datasets.cc
void pickle(std::string_view bytes);
/// Also takes .npz.
void npy(std::string_view bytes);
void tar(std::string_view bytes);
void tar_index(std::string_view bytes);
void zip(std::string_view bytes);
/// A table of paths.
void csv(std::string_view bytes);
void mil(std::string_view bytes);
void page(std::string_view bytes);
void parquet(std::string_view bytes);

}  // namespace smalti::fuzz
