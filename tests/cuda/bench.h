// Timings on a GPU. Each checks its answer against the CPU's, and prints one line of JSON.
#pragma once

#include <string>

namespace smalti {

/// At batch 1, from an input in the host's memory to outputs there.
void bench_model(const std::string& path);

/// A target of 5000x4000, 215 tiles, and cells of 128 pixels.
void bench_mosaic();

}  // namespace smalti
