// A file's bytes arrive here as a one-dimensional array, and pixels as a larger one.
#include "bindings/data/image.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/fail.h"
#include "bindings/common/arrays.h"
#include "bindings/common/gil.h"
#include "image/device.h"
#include "smalti/image.h"
#include "smalti/preprocess.h"
#include "threads/pool.h"

namespace smalti::bindings {
namespace {

std::span<const std::byte> bytes_of(const Tensor& file) {
  return std::as_bytes(file.values<uint8_t>());
}

template <class Work>
nb::object array_made_without_gil(const Work& work) {
  return to_numpy([&] {
    const WithoutGil unlocked;
    return work();
  }());
}

nb::object decode(nb::handle data, bool exif) {
  const Tensor file = to_tensor(data);
  return array_made_without_gil([&] { return image::decode(bytes_of(file), {.exif = exif}); });
}

nb::object resize(nb::handle array, int64_t width, int64_t height, std::string_view filter) {
  const Tensor pixels = to_tensor(array);
  return array_made_without_gil([&] {
    return image::resize(pixels, {width, height}, image::filter_named(filter));
  });
}

Tensor make_batch(const Preprocess& recipe, const std::vector<Tensor>& images, const Draw& first,
                  std::vector<Geometry>& geometries) {
  const int64_t count = std::ssize(images);
  if (Tensor sized; count == 1 && !recipe.has_one_size()) {
    const auto apply = [&](const auto& image) {
      return image::PreprocessInternals::apply(recipe, image, {.sized = &sized}, nullptr, first);
    };
    geometries[0] = images[0].shape().size() == 1 ? apply(bytes_of(images[0])) : apply(images[0]);
    return sized;
  }
  Shape shape = recipe.shape();
  shape.insert(shape.begin(), count);
  Tensor batch(recipe.dtype(), std::move(shape));
  const auto make_sample = [&](int64_t index) {
    const Tensor& image = images[index];
    void* out = static_cast<std::byte*>(batch.data()) + batch.size_bytes() / count * index;
    const Draw draw{first.seed, first.epoch, first.row + static_cast<uint64_t>(index)};
    geometries[index] = image.shape().size() == 1
                            ? recipe.apply(bytes_of(image), out, nullptr, draw)
                            : recipe.apply(image, out, nullptr, draw);
  };
  if (count == 1) {
    const threads::BusyScope busy;
    make_sample(0);
    return batch;
  }
  threads::parallel_for(count, threads::pool_size(), [&](int64_t index, int /*slot*/) {
    try {
      make_sample(index);
    } catch (const Error&) {
      rethrow_at(fmt::format("image {}", index));
    }
  });
  return batch;
}

nb::tuple run(const Preprocess& recipe, const nb::list& arrays, uint64_t seed, uint64_t epoch,
              uint64_t row) {
  std::vector<Tensor> images;
  for (const nb::handle array : arrays) images.push_back(to_tensor(array));
  std::vector<Geometry> geometries(images.size());
  nb::object batch = array_made_without_gil([&] {
    return make_batch(recipe, images, {seed, epoch, row}, geometries);
  });
  nb::list places;
  for (const auto& [width, height, scale_x, scale_y, offset_x, offset_y] : geometries) {
    places.append(nb::make_tuple(width, height, scale_x, scale_y, offset_x, offset_y));
  }
  return nb::make_tuple(batch, places);
}

}  // namespace

void bind_image(nb::module_& module) {
  module.def("decode_image", &decode);
  module.def("resize_image", &resize);

  nb::class_<Preprocess>(module, "Preprocess")
      .def("__init__",
           [](Preprocess* self, const nb::bytes& recipe, std::string_view changes) {
             new (self) Preprocess(Preprocess::parse({recipe.c_str(), recipe.size()}, changes));
           })
      .def("to_json", &Preprocess::to_json, "Every option, as JSON that gives this recipe again.")
      .def("_shape", &Preprocess::shape)
      .def("_run", &run);
}

}  // namespace smalti::bindings
