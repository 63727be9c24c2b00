// Fields cross as JSON, plain columns as Arrow's record batches, and decoded cells as arrays.
#include "bindings/data/dataset.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/fail.h"
#include "bindings/common/arrays.h"
#include "bindings/common/gil.h"
#include "bindings/data/capsules.h"
#include "dataset/cells/cell_codec.h"
#include "dataset/cells/cell_encoder.h"
#include "dataset/exchange.h"
#include "dataset/filter.h"
#include "dataset/identity.h"
#include "dataset/opening/open.h"
#include "dataset/petastorm/petastorm.h"
#include "dataset/read/reader.h"
#include "dataset/schema/columns.h"
#include "dataset/schema/inferred_fields.h"
#include "dataset/selection.h"
#include "dataset/text.h"
#include "dataset/write/pack.h"
#include "threads/pool.h"

namespace smalti::bindings {
namespace {

using namespace smalti::dataset;

nb::dict columns_of(const Dataset& dataset) {
  nb::dict columns;
  for (const ColumnInfo& column : dataset.columns()) {
    columns[nb::cast(to_utf8(column.name))] = to_utf8(column.type);
  }
  return columns;
}

Dataset filtered(
    const Dataset& dataset,
    const std::vector<std::vector<std::tuple<std::string, std::string, nb::object>>>& lists) {
  std::vector<std::vector<Condition>> any_of;
  for (const auto& list : lists) {
    std::vector<Condition>& all_of = any_of.emplace_back();
    for (const auto& [column, comparison, values] : list) {
      const ArrowExport exported(values);
      all_of.push_back({column, comparison, import_array(exported.schema, exported.array)});
    }
  }
  std::shared_ptr<const Source> rows;
  interruptibly([&] { rows = filter_rows(dataset.shared_source(), any_of); });
  return Dataset(rows);
}

/// The first batch gives the schema.
Dataset open_table(const nb::list& batches, const std::filesystem::path& image_root,
                   const std::string& fields) {
  const auto contents = std::make_shared<Contents>();
  contents->named_files = std::make_shared<NamedFiles>(image_root);
  contents->schema = import_schema(ArrowExport(batches[0]).schema);
  arrow::RecordBatchVector imported;
  for (const nb::handle batch : batches) {
    const ArrowExport exported(batch);
    imported.push_back(import_batch(exported.schema, exported.array));
  }
  Dataset dataset(open_batches(contents, std::move(imported)));
  declare_fields(fields_from_json(fields), *contents);
  return dataset;
}

std::vector<std::pair<int64_t, int64_t>> pairs_of(const std::vector<Range>& ranges) {
  std::vector<std::pair<int64_t, int64_t>> pairs;
  pairs.reserve(ranges.size());
  for (const Range range : ranges) pairs.emplace_back(range.begin, range.end);
  return pairs;
}

void bind_opening(nb::module_& module) {
  nb::class_<Dataset>(module, "Dataset")
      .def(nb::init<const Dataset&>())
      .def("__len__", &Dataset::size)
      .def_prop_ro("columns", &columns_of, "Each column's name, and its type as Arrow writes it.")
      .def(
          "_field",
          [](const Dataset& self, const std::string& name) {
            return to_json({field_of(self.source(), find_column(self.source().schema(), name))});
          },
          Unlocked())
      .def("_filter", &filtered)
      .def("_shard", &Dataset::shard)
      .def(
          "_split",
          [](const Dataset& self, double fraction, uint64_t seed) {
            const auto [rest, part] = split_rows(self.shared_source(), fraction, seed);
            return std::pair(Dataset(rest), Dataset(part));
          },
          Unlocked())
      .def("_no_rows",
           [](const Dataset& self) {
             return to_capsules(export_schema(self.source().contents().schema));
           })
      .def("_has_files", [](const Dataset& self) { return !self.source().files().empty(); })
      .def("_left_out",
           [](const Dataset& self) {
             nb::list all;
             for (const auto& [ending, reason, count] : self.left_out())
               all.append(nb::make_tuple(ending, reason, count));
             return all;
           })
      .def("_name_digest", [](const Dataset& self) { return name_digest(self.source()); })
      .def("_stamp_digest", [](const Dataset& self) { return stamp_digest(self.source()); })
      .def(
          "_content_digest", [](const Dataset& self) { return content_digest(self.source()); },
          Unlocked())
      .def(
          "_check_unchanged", [](const Dataset& self) { check_unchanged(self.source()); },
          Unlocked())
      .def("_check_apart",
           [](const Dataset& self, const std::filesystem::path& output) {
             check_apart(self.source(), output);
           })
      .def("_is_seekable", [](const Dataset& self) { return is_seekable(self.source()); })
      .def("_window", [](const Dataset& self) { return default_shuffle_window(self.source()); })
      .def("_selected", [](const Dataset& self) { return pairs_of(self.source().selected()); })
      .def("_row_groups",
           [](const Dataset& self) { return pairs_of(self.source().contents().blocks); })
      .def("_unischema",
           [](const Dataset& self) {
             const std::string& pickle = self.source().contents().unischema;
             return pickle.empty() ? "null" : unischema_to_json(pickle);
           })
      .def("_indexes", [](const Dataset& self) {
        const std::string& pickle = self.source().contents().row_group_indexes;
        return pickle.empty() ? "{}" : indexes_to_json(pickle);
      });

  module.def("open_dataset",
             [](const std::vector<std::filesystem::path>& locations, const std::string& split,
                const std::filesystem::path& image_root, const std::string& schema,
                const std::string& format, const std::filesystem::path& base) {
               std::shared_ptr<const Source> source;
               interruptibly([&] {
                 source = open_files(locations, {split, image_root, schema, format}, base);
               });
               return Dataset(source);
             });
  module.def("open_table", &open_table);
  module.def("pool_size", &threads::pool_size);
}

/// A Reader, as Python holds it.
class Stream {
 public:
  Stream(const Dataset& dataset,
         const std::vector<std::pair<std::string, std::optional<Preprocess>>>& outputs,
         ReadOptions options) {
    for (const auto& [json, recipe] : outputs) {
      const Field& field =
          options.outputs.emplace_back(Output{fields_from_json(json).at(0), recipe}).field;
      if (recipe || field.kind() != Field::Kind::kPlain) {
        gives_bytes_.push_back(!recipe && field.kind() == Field::Kind::kBytes);
      }
    }
    options.on_wait = check_signals;
    reader_.reset(new Reader(dataset.shared_source(), std::move(options)));
  }

  /// The positions, a (stacked, rows) pair for each column of cells, the plain columns and the
  /// errors of skipped rows. Beside a stacked array, each row is only whether it is null.
  nb::tuple next() {
    require(reader_ != nullptr && !reader_->is_inherited(),
            "an iterator cannot be carried across fork; make it in the process that uses it");
    Batch batch = [&] {
      const WithoutGil unlocked;
      return reader_->next();
    }();
    nb::list columns;
    for (size_t column = 0; column < batch.values.size(); ++column) {
      auto& [stacked, values] = batch.values[column];
      nb::list rows;
      for (Tensor& value : values) {
        rows.append(stacked ? nb::bool_(is_null(value)) : row_of(std::move(value), column));
      }
      columns.append(nb::make_tuple(stacked ? to_numpy(*stacked) : nb::none(), rows));
    }
    for (std::string& error : batch.skipped) error = to_utf8(error);
    return nb::make_tuple(batch.positions, columns,
                          batch.plain ? to_capsules(export_batch(*batch.plain)) : nb::none(),
                          batch.skipped);
  }

  void close() { reader_.reset(); }

 private:
  struct Stop {
    void operator()(Reader* reader) const {
      // In a child process, the threads that it would wait for do not exist.
      if (!reader->is_inherited()) delete reader;
    }
  };

  nb::object row_of(Tensor value, size_t column) const {
    if (is_null(value)) return nb::none();
    if (gives_bytes_[column]) return nb::bytes(value.data(), value.size_bytes());
    return to_numpy(std::move(value));
  }

  std::vector<bool> gives_bytes_;
  std::unique_ptr<Reader, Stop> reader_;
};

void bind_reading(nb::module_& module) {
  nb::enum_<Remainder>(module, "Remainder")
      .value("keep", Remainder::kKeep)
      .value("drop", Remainder::kDrop)
      .value("repeat", Remainder::kRepeat);

  nb::class_<Order>(module, "Order")
      .def("__init__",
           [](Order* self, int64_t rows, bool shuffle, uint64_t seed, uint64_t epoch,
              int64_t window, std::pair<int64_t, int64_t> shard, Remainder remainder, int64_t batch,
              bool drop_last, std::pair<int64_t, int64_t> worker, int64_t runs) {
             new (self)
                 Order(rows, {shuffle, seed, epoch, window, shard.first, shard.second, remainder,
                              batch, drop_last, worker.first, worker.second, runs});
           })
      .def_static("of", [](std::vector<int64_t> rows,
                           int64_t window) { return Order(std::move(rows), window); })
      .def("__len__", &Order::size);

  nb::class_<ReadOptions>(module, "ReadOptions")
      .def(nb::init())
      .def_rw("order", &ReadOptions::order)
      .def_rw("seed", &ReadOptions::seed)
      .def_rw("epoch", &ReadOptions::epoch)
      .def_rw("position", &ReadOptions::position)
      .def_rw("batch_size", &ReadOptions::batch_size)
      .def_rw("skip_bad_rows", &ReadOptions::skip_bad_rows)
      .def_rw("threads", &ReadOptions::threads)
      .def_rw("memory_budget", &ReadOptions::memory_budget);

  nb::class_<Stream>(module, "Stream")
      .def(nb::init<const Dataset&,
                    const std::vector<std::pair<std::string, std::optional<Preprocess>>>&,
                    ReadOptions>())
      .def("next", &Stream::next)
      .def("close", &Stream::close, Unlocked());
}

/// Borrows None, the bytes of a file, or an array.
Cell cell_of(nb::handle value) {
  if (value.is_none()) return Cell::null();
  if (nb::isinstance<nb::bytes>(value)) {
    const auto file = nb::borrow<nb::bytes>(value);
    return {{static_cast<const std::byte*>(file.data()), file.size()}};
  }
  const auto array = std::make_shared<Tensor>(to_tensor(value));
  return {.bytes = {static_cast<const std::byte*>(array->data()), array->size_bytes()},
          .owner = array,
          .array = Cell::Array{array->dtype(), array->shape()}};
}

/// A DatasetWriter that Python can give up at a known time.
struct Writer {
  std::unique_ptr<DatasetWriter> open;
};

void bind_writing(nb::module_& module) {
  nb::class_<WriteOptions>(module, "WriteOptions")
      .def(nb::init())
      .def_rw("overwrite", &WriteOptions::overwrite)
      .def_rw("row_group_bytes", &WriteOptions::row_group_bytes)
      .def_rw("threads", &WriteOptions::threads);

  nb::class_<Writer>(module, "Writer")
      .def("__init__",
           [](Writer* self, const std::filesystem::path& path, const std::string& fields,
              nb::handle no_rows, const WriteOptions& options) {
             const ArrowExport plain(no_rows);
             new (self) Writer{std::make_unique<DatasetWriter>(
                 path, fields_from_json(fields), *import_schema(plain.schema), options)};
           })
      .def("write",
           [](Writer& self, nb::handle plain, const nb::list& values) {
             const ArrowExport exported(plain);
             const auto batch = import_batch(exported.schema, exported.array);
             std::vector<Cell> cells;
             for (const nb::handle value : values) cells.push_back(cell_of(value));
             const WithoutGil unlocked;
             self.open->write(*batch, cells);
           })
      .def(
          "commit", [](Writer& self) { self.open->commit(); }, Unlocked())
      .def(
          "close", [](Writer& self) { self.open.reset(); }, Unlocked());

  module.def("decode_cell", [](const std::string& field, const nb::bytes& file) {
    const Cell cell = cell_of(file);
    return to_numpy([&] {
      const WithoutGil unlocked;
      return decode_cell(fields_from_json(field).at(0), cell);
    }());
  });
  module.def("encode_cell", [](const std::string& json, nb::handle value) {
    const Field field = fields_from_json(json).at(0);
    const Cell cell = cell_of(value);
    check_writable(field);
    if (cell.array) field.check_value(name_of(cell.array->dtype), cell.array->shape);
    const Tensor file = encode_cell(field, cell);
    return nb::bytes(file.data(), file.size_bytes());
  });
  module.def("petastorm_metadata", [](const std::string& fields, const std::string& row_groups) {
    const std::string pickle = pickle_unischema(fields_from_json(fields));
    nb::dict pairs;
    pairs[kUnischemaKey] = nb::bytes(pickle.data(), pickle.size());
    pairs[kRowGroupsKey] = row_groups;
    return pairs;
  });
  module.def(
      "pack",
      [](const Dataset& dataset, const std::filesystem::path& path, const WriteOptions& options) {
        const auto on_progress = [](int64_t /*rows*/) { check_signals(); };
        return pack(dataset.source(), path, {.write = options, .on_progress = on_progress}).rows;
      },
      Unlocked());
}

}  // namespace

void bind_dataset(nb::module_& module) {
  bind_opening(module);
  bind_reading(module);
  bind_writing(module);
}

}  // namespace smalti::bindings
