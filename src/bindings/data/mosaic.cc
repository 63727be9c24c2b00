// Every call that takes the library's lock lets go of the GIL, which progress reports need.
#include "bindings/data/mosaic.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/common/arrays.h"
#include "bindings/common/gil.h"
#include "bindings/common/messages.h"
#include "cli/mosaic_progress.h"
#include "dataset/text.h"
#include "mosaic/messages.h"
#include "mosaic/page.h"
#include "results/page_files.h"

namespace smalti::bindings {
namespace {

using namespace mosaic;
using Path = std::filesystem::path;
using Pair = std::pair<int64_t, int64_t>;
using Flags = std::pair<bool, bool>;
/// The most threads, and whether to show progress, or else a function to tell it to.
using Manner = std::pair<int, nb::handle>;

/// Calls work(control) without the GIL, so that Ctrl-C raises KeyboardInterrupt through it.
template <class Work>
auto controlled(Manner manner, const Work& work) {
  const nb::handle tell =
      manner.second && PyCallable_Check(manner.second.ptr()) != 0 ? manner.second : nb::handle();
  cli::MosaicProgress bar(manner.second.is(Py_True));
  const WithoutGil unlocked;
  return work(Control{manner.first, [&](const mosaic::Progress& progress) {
                        bar.update(progress);
                        check_signals();
                        if (tell)
                          with_gil([&] { tell(progress.unit, progress.done, progress.total); });
                      }});
}

void make_shape(CellShape* self, nb::handle mask, std::optional<Pair> spacing,
                std::optional<Pair> alternate, Pair offset, Flags columns, Flags rows) {
  CellShape shape = {.mask = to_tensor(mask),
                     .offset = {offset.first, offset.second},
                     .odd_columns = {columns.first, columns.second},
                     .odd_rows = {rows.first, rows.second}};
  if (spacing) shape.spacing = {spacing->first, spacing->second};
  if (alternate) shape.alternate_spacing = {alternate->first, alternate->second};
  new (self) CellShape(std::move(shape));
}

void bind_options(nb::module_& module) {
  nb::class_<CellShape>(module, "CellShape").def("__init__", &make_shape);
  module.def("parse_shape", [](const Path& shape) { return CellShape::parse(shape); });

  nb::class_<Options>(module, "MosaicOptions")
      .def("__init__",
           [](Options* self, std::string_view metric, std::string_view scheme,
              std::optional<nb::object> omit) {
             Options options;
             options.metric = metric_named(metric);
             options.scheme = scheme_named(scheme);
             if (omit) options.omit = to_tensor(*omit);
             new (self) Options(std::move(options));
           })
      .def_rw("cell", &Options::cell)
      .def_rw("across", &Options::across)
      .def_rw("shape", &Options::shape)
      .def_rw("steps", &Options::steps)
      .def_rw("entropy", &Options::entropy)
      .def_rw("detail", &Options::detail)
      .def_rw("repeat_range", &Options::repeat_range)
      .def_rw("repeat_penalty", &Options::repeat_penalty)
      .def_rw("min_distance", &Options::min_distance)
      .def_rw("ban", &Options::ban)
      .def_rw("max_uses", &Options::max_uses)
      .def_rw("use_all", &Options::use_all)
      .def_rw("exhaustive", &Options::exhaustive);

  nb::class_<RenderOptions>(module, "RenderOptions")
      .def(nb::init<>())
      .def_rw("width", &RenderOptions::width)
      .def_rw("scale", &RenderOptions::scale)
      .def_rw("adjust", &RenderOptions::adjust)
      .def_rw("blend", &RenderOptions::blend)
      .def_rw("dpi", &RenderOptions::dpi)
      .def("set_background", &RenderOptions::set_background)
      .def("set_print_size", &RenderOptions::set_print_size);
}

nb::list cells_of(const Mosaic& mosaic) {
  nb::list cells;
  for (const auto& [x, y, width, height, tile, cost, samples] : mosaic.cells()) {
    cells.append(nb::make_tuple(x, y, width, height, tile, cost, samples));
  }
  return cells;
}

nb::tuple save(const Mosaic& mosaic, const Path& path, const RenderOptions& options, int quality,
               bool overwrite, Manner manner) {
  const SaveSummary summary = controlled(manner, [&](const Control& control) {
    return mosaic.save(path, options, {quality, overwrite}, control);
  });
  return nb::make_tuple(
      summary.size.width, summary.size.height,
      summary.enlarged > 0 ? in_python_terms(describe_enlarged(summary.enlarged)) : "");
}

void bind_result(nb::module_& module) {
  nb::class_<Mosaic>(module, "Mosaic")
      .def("cells", &cells_of)
      .def("error", &Mosaic::error)
      .def("approximate", &Mosaic::approximate)
      .def("placement", &Mosaic::placement)
      .def("layout", &layout_of)
      .def("photo",
           [](const Mosaic& self, int32_t tile) {
             const std::string file = controlled(
                 {}, [&](const Control& control) { return photo_of(self, tile, control); });
             return nb::bytes(file.data(), file.size());
           })
      .def("times",
           [](const Mosaic& self) {
             const auto [index, cut, match, assign] = self.times();
             return std::array{index, cut, match, assign};
           })
      .def("render",
           [](const Mosaic& self, const RenderOptions& options, Manner manner) {
             return to_numpy(controlled(
                 manner, [&](const Control& control) { return self.render(options, control); }));
           })
      .def("save", &save);
}

void make_library(TileLibrary* self, const Dataset& source, std::optional<Pair> size,
                  std::optional<CellShape> shape, std::string_view crop, const std::string& image,
                  const std::optional<Dataset>& originals, const std::string& device, Manner manner,
                  std::optional<Model> detector, std::optional<Preprocess> recipe) {
  LibraryOptions options = {.crop = crop_named(crop),
                            .shape = std::move(shape),
                            .detector = std::move(detector),
                            .detector_recipe = std::move(recipe)};
  if (size) options.size = {size->first, size->second};
  controlled(manner, [&](const Control& control) {
    new (self) TileLibrary(source, options, {image, originals}, control, device);
  });
}

std::vector<std::pair<std::string, std::string>> skipped_of(const TileLibrary& library) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const auto& [name, reason] : library.skipped()) {
    pairs.emplace_back(name, dataset::to_utf8(reason));
  }
  return pairs;
}

std::vector<std::string> warnings_of(const TileLibrary& library, size_t first) {
  const std::vector<Skipped> skipped = library.skipped();
  std::vector<std::string> lines = describe_skipped(std::span(skipped).subspan(first), 3);
  for (std::string& line : lines) line = dataset::to_utf8(line);
  return lines;
}

void bind_library(nb::module_& module) {
  nb::class_<TileLibrary>(module, "TileLibrary")
      .def("__init__", &make_library)
      .def("add",
           [](TileLibrary& self, const Dataset& source, const std::string& image,
              const std::optional<Dataset>& originals, Manner manner) {
             return controlled(manner, [&](const Control& control) {
               return self.add(source, {image, originals}, control);
             });
           })
      .def("remove", &TileLibrary::remove, Unlocked())
      .def("size", &TileLibrary::size, Unlocked())
      .def("tile_size",
           [](const TileLibrary& self) {
             return Pair(self.tile_size().width, self.tile_size().height);
           })
      .def("names", &TileLibrary::names, Unlocked())
      .def("skipped", &skipped_of, Unlocked())
      .def("warnings", &warnings_of, Unlocked())
      .def("save",
           [](const TileLibrary& self, const Path& path, bool overwrite, Manner manner) {
             controlled(manner,
                        [&](const Control& control) { self.save(path, overwrite, control); });
           })
      .def("generate",
           [](const TileLibrary& self, nb::handle target, const Options& options, Manner manner) {
             const Tensor pixels = to_tensor(target);
             return controlled(manner, [&](const Control& control) {
               return self.generate(pixels, options, control);
             });
           });
}

template <Tensor (*kRead)(const Path&)>
nb::object read_array(const Path& path) {
  return to_numpy(controlled({}, [&](const Control& /*control*/) { return kRead(path); }));
}

}  // namespace

void bind_mosaic(nb::module_& module) {
  module.def("read_photo", &read_array<read_photo>);
  module.def("read_mask", &read_array<read_mask>);
  module.attr("PAGE_STYLE") = results::kPageStyle;
  module.attr("VIEWER_SCRIPT") = results::kViewerScript;
  bind_options(module);
  bind_result(module);
  bind_library(module);
}

}  // namespace smalti::bindings
