// Fields cross as JSON, plain columns as Arrow's record batches, and decoded blobs as arrays.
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
#include "dataset/blobs/blob_codec.h"
#include "dataset/blobs/blob_encoder.h"
#include "dataset/exchange.h"
#include "dataset/filter.h"
#include "dataset/identity.h"
#include "dataset/opening/open.h"
#include "dataset/petastorm/petastorm.h"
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
  interruptibly([&] { rows = filter_rows(shared_source_of(dataset), any_of); });
  return dataset_of(rows);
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
  Dataset dataset = dataset_of(open_batches(contents, std::move(imported)));
  declare_fields(contents->stated = fields_from_json(fields), *contents);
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
            return to_json(
                {field_of(source_of(self), find_column(source_of(self).schema(), name))});
          },
          Unlocked())
      .def("_filter", &filtered)
      .def("_shard", &Dataset::shard)
      .def(
          "_split",
          [](const Dataset& self, double fraction, uint64_t seed) {
            const auto [rest, part] = split_rows(shared_source_of(self), fraction, seed);
            return std::pair(dataset_of(rest), dataset_of(part));
          },
          Unlocked())
      .def("_no_rows",
           [](const Dataset& self) {
             return to_capsules(export_schema(source_of(self).contents().schema));
           })
      .def("_has_files", [](const Dataset& self) { return !source_of(self).files().empty(); })
      .def("_left_out",
           [](const Dataset& self) {
             nb::list all;
             for (const auto& [ending, reason, count] : self.left_out())
               all.append(nb::make_tuple(ending, reason, count));
             return all;
           })
      .def("_name_digest", [](const Dataset& self) { return name_digest(source_of(self)); })
      .def("_stamp_digest", [](const Dataset& self) { return stamp_digest(source_of(self)); })
      .def(
          "_check_unchanged", [](const Dataset& self) { check_unchanged(source_of(self)); },
          Unlocked())
      .def("_check_apart",
           [](const Dataset& self, const std::filesystem::path& output) {
             check_apart(source_of(self), output);
           })
      .def("_selected", [](const Dataset& self) { return pairs_of(source_of(self).selected()); })
      .def("_row_groups",
           [](const Dataset& self) { return pairs_of(source_of(self).contents().blocks); })
      .def("_unischema",
           [](const Dataset& self) {
             const std::string& pickle = source_of(self).contents().unischema;
             return pickle.empty() ? "null" : unischema_to_json(pickle);
           })
      .def("_indexes", [](const Dataset& self) {
        const std::string& pickle = source_of(self).contents().row_group_indexes;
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
               return dataset_of(source);
             });
  module.def("open_table", &open_table);
  module.def("pool_size", &threads::pool_size);
}

/// Borrows None, the bytes of a file, or an array.
Blob blob_of(nb::handle value) {
  if (value.is_none()) return Blob::null();
  if (nb::isinstance<nb::bytes>(value)) {
    const auto file = nb::borrow<nb::bytes>(value);
    return {{static_cast<const std::byte*>(file.data()), file.size()}};
  }
  const auto array = std::make_shared<Tensor>(to_tensor(value));
  return {.bytes = {static_cast<const std::byte*>(array->data()), array->size_bytes()},
          .owner = array,
          .array = Blob::Array{array->dtype(), array->shape()}};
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
             std::vector<Blob> blobs;
             for (const nb::handle value : values) blobs.push_back(blob_of(value));
             const WithoutGil unlocked;
             self.open->write(*batch, blobs);
           })
      .def(
          "commit", [](Writer& self) { self.open->commit(); }, Unlocked())
      .def(
          "close", [](Writer& self) { self.open.reset(); }, Unlocked());

  module.def("decode_blob", [](const std::string& field, const nb::bytes& file) {
    const Blob blob = blob_of(file);
    return to_numpy([&] {
      const WithoutGil unlocked;
      return decode_blob(fields_from_json(field).at(0), blob);
    }());
  });
  module.def("encode_blob", [](const std::string& json, nb::handle value) {
    const Field field = fields_from_json(json).at(0);
    const Blob blob = blob_of(value);
    check_writable(field);
    if (blob.array) field.check_value(name_of(blob.array->dtype), blob.array->shape);
    const Tensor file = encode_blob(field, blob);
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
        return pack(source_of(dataset), path, {.write = options, .on_progress = on_progress}).rows;
      },
      Unlocked());
}

}  // namespace

void bind_dataset(nb::module_& module) {
  bind_opening(module);
  bind_writing(module);
}

}  // namespace smalti::bindings
