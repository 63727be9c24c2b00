#include "bindings/data/reader.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/common/arrays.h"
#include "bindings/common/gil.h"
#include "bindings/data/capsules.h"
#include "dataset/read/epoch_reader.h"

namespace smalti::bindings {
namespace {

nb::object row_of(Tensor value, bool is_raw) {
  if (dataset::is_null(value)) return nb::none();
  if (const std::vector<Tensor>* items = value.items()) {
    nb::list arrays;
    for (const Tensor& item : *items) arrays.append(to_numpy(item));
    return arrays;
  }
  return is_raw ? nb::bytes(value.data(), value.size_bytes()) : to_numpy(std::move(value));
}

/// The number of rows, a (stacked, rows) pair for each decoded column, and the plain columns.
/// Beside a stacked array, each row is only whether it is null. It is None at the end.
template <class Next>
nb::object next_of(Next next) {
  std::optional<Batch> batch = [&] {
    const WithoutGil unlocked;
    return next();
  }();
  if (!batch || batch->rows == 0) return nb::none();
  nb::list columns;
  for (auto& [name, is_raw, stacked, values] : batch->decoded) {
    nb::list rows;
    for (Tensor& value : values) {
      rows.append(stacked ? nb::bool_(dataset::is_null(value)) : row_of(std::move(value), is_raw));
    }
    columns.append(nb::make_tuple(stacked ? to_numpy(*stacked) : nb::none(), rows));
  }
  return nb::make_tuple(batch->rows, columns,
                        batch->plain ? to_capsules(*batch->plain) : nb::none());
}

/// Rows in any order, and as any fields, for the stand-in for Petastorm.
struct ListedRows {
  ListedRows(const Dataset& source, const std::string& fields, std::vector<int64_t> rows,
             int64_t window, int threads) {
    dataset::EpochOptions options = {
        .order = {std::move(rows), window}, .threads = threads, .on_wait = check_signals};
    for (dataset::Field& field : dataset::fields_from_json(fields)) {
      options.outputs.push_back({std::move(field)});
    }
    reader.reset(new dataset::EpochReader(shared_source_of(source), std::move(options)));
  }

  std::unique_ptr<dataset::EpochReader, dataset::EpochReader::Stop> reader;
};

}  // namespace

void bind_reader(nb::module_& module) {
  nb::enum_<Remainder>(module, "Remainder")
      .value("keep", Remainder::kKeep)
      .value("drop", Remainder::kDrop)
      .value("repeat", Remainder::kRepeat);

  nb::class_<ReadOptions>(module, "ReadOptions")
      .def(nb::init())
      .def_rw("columns", &ReadOptions::columns)
      .def_rw("preprocess", &ReadOptions::preprocess)
      .def_rw("batch_size", &ReadOptions::batch_size)
      .def_rw("drop_last", &ReadOptions::drop_last)
      .def_rw("shuffle", &ReadOptions::shuffle)
      .def_rw("shuffle_window", &ReadOptions::shuffle_window, nb::arg().none())
      .def_rw("seed", &ReadOptions::seed)
      .def_rw("epoch", &ReadOptions::epoch)
      .def_rw("epochs", &ReadOptions::epochs, nb::arg().none())
      .def_rw("shard", &ReadOptions::shard)
      .def_rw("shards", &ReadOptions::shards)
      .def_rw("remainder", &ReadOptions::remainder)
      .def_rw("worker", &ReadOptions::worker)
      .def_rw("workers", &ReadOptions::workers)
      .def_rw("skip_bad_rows", &ReadOptions::skip_bad_rows)
      .def_rw("state", &ReadOptions::state)
      .def_rw("threads", &ReadOptions::threads)
      .def_rw("memory_budget", &ReadOptions::memory_budget);

  nb::class_<Reader>(module, "Reader")
      .def(
          "__init__",
          [](Reader* self, const Dataset& source, ReadOptions options) {
            options.on_wait = check_signals;
            new (self) Reader(source, std::move(options));
          },
          Unlocked())
      .def_static("count", &Reader::count, Unlocked())
      .def("next", [](Reader& self) { return next_of([&] { return self.next(); }); })
      .def("close", &Reader::close, Unlocked())
      .def("state", &Reader::state, Unlocked())
      .def("skipped", &Reader::skipped)
      .def("errors", &Reader::errors);

  nb::class_<ListedRows>(module, "ListedRows")
      .def(nb::init<const Dataset&, const std::string&, std::vector<int64_t>, int64_t, int>())
      .def("next", [](ListedRows& self) { return next_of([&] { return self.reader->next(); }); })
      .def(
          "close", [](ListedRows& self) { self.reader.reset(); }, Unlocked());
}

}  // namespace smalti::bindings
