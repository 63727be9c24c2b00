#include "dataset/write/pack.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>

#include "base/fail.h"
#include "dataset/blobs/blob_codec.h"
#include "dataset/blobs/blob_encoder.h"
#include "dataset/identity.h"
#include "dataset/opening/open.h"
#include "dataset/opening/survey.h"
#include "dataset/read/epoch_reader.h"
#include "dataset/schema/columns.h"
#include "dataset/schema/inferred_fields.h"
#include "threads/pool.h"

namespace smalti::dataset {
namespace {

using Kind = Field::Kind;

class RowEncoder final : public RowProcessor {
 public:
  RowEncoder(std::vector<Field> fields, bool converts)
      : fields_(std::move(fields)), converts_(converts) {}

  int64_t batch() const override { return fields_.empty() ? 1024 : 1; }

  int64_t working_bytes(std::span<const Blob> blobs) const override {
    int64_t bytes = 0;
    for (size_t column = 0; column < blobs.size(); ++column) {
      bytes += 2 * decoding_bytes(fields_[column], blobs[column]);
    }
    return bytes;
  }

  std::vector<Row> process(std::span<const Blob> blobs, Range positions,
                           StageClock& /*clock*/) const override {
    std::vector<Row> rows(positions.size());
    for (size_t column = 0; column < blobs.size(); ++column) {
      const Field& field = fields_[column];
      const std::string fault = fault_in_data([&] {
        rows.front().values.push_back(field.kind() == Kind::kImage
                                          ? copy_image(field, blobs[column], converts_)
                                          : encode_blob(field, blobs[column]));
      });
      if (!fault.empty()) return {{.error = fmt::format("column \"{}\": {}", field.name, fault)}};
    }
    return rows;
  }

 private:
  std::vector<Field> fields_;
  bool converts_;
};

/// A column of paths is text if it leads to no image, and packing that would store none.
void check_not_images_out_of_reach(const Source& source, const ColumnPath& column) {
  const std::vector<Field>& declared = source.contents().declared;
  const auto& marks = source.schema().metadata();
  if ((marks && marks->Contains(kPredictionsKey)) ||
      std::ranges::count(declared, dotted(column), &Field::name) > 0 ||
      !image_columns(source).empty()) {
    return;
  }
  require(!has_names_of_images(source, column),
          "column \"{}\" names images, but none of the first is inside the dataset's folder; give "
          "theirs with the option image_root, or declare it as text in a schema",
          dotted(column));
}

/// The fields to write, and the columns that they come from.
struct PackedColumns {
  PackedColumns(const Source& source, const PackOptions& options) {
    const arrow::Schema& schema = source.schema();
    for (const std::string& name :
         options.columns.empty() ? schema.field_names() : options.columns) {
      const ColumnPath column = find_column(schema, name);
      Field field = field_of(source, column);
      if (field.is_list_of_images()) field = {field.name, "object"};
      if (field.kind() == Kind::kPlain) {
        check_not_images_out_of_reach(source, column);
        add_plain(std::move(field), column, schema);
        continue;
      }
      if (field.kind() == Kind::kList) field.codec = "ndarray";
      if (field.kind() == Kind::kImage && !options.codec.empty()) {
        field.codec = options.codec;
        field.quality = options.quality;
      }
      fields.push_back(field);
      blob_fields.push_back(field);
      blobs.push_back(column);
      if (field.kind() == Kind::kImage) keep_path(column, schema);
    }
  }

  void add_plain(Field field, const ColumnPath& column, const arrow::Schema& schema) {
    plain_types.push_back(arrow::field(field.name, field_at(schema, column)->type()));
    fields.push_back(std::move(field));
    plain.push_back(column);
  }

  /// An image's path becomes a column of its own.
  void keep_path(ColumnPath column, const arrow::Schema& schema) {
    const std::string name = dotted(column) + "_path";
    const auto type = field_at(schema, column)->type();
    if (!is_text(*type)) column.emplace_back(is_spark_image(*type) ? "origin" : "path");
    const auto path = field_at(schema, column);
    if (path && is_text(*path->type()) && !schema.GetFieldByName(name)) {
      add_plain({name, "str"}, column, schema);
    }
  }

  std::vector<Field> fields;
  std::vector<Field> blob_fields;
  std::vector<ColumnPath> blobs;
  std::vector<ColumnPath> plain;
  arrow::FieldVector plain_types;
};

PackSummary pack_in_one_pass(const Source& source, const std::filesystem::path& path,
                             const PackOptions& options) {
  constexpr int64_t kRowsAtOnce = 4096;
  const PackedColumns packed(source, options);
  const auto plain_schema = arrow::schema(packed.plain_types);
  // Through JSON, so that the codec and quality are checked as a user's own fields are.
  DatasetWriter writer(path, fields_from_json(to_json(packed.fields)), *plain_schema,
                       options.write);
  const Order order(source.rows(), {.shuffle = options.shuffle,
                                    .seed = options.seed,
                                    .window = std::max<int64_t>(source.rows(), 1)});
  const RowEncoder processor(packed.blob_fields, !options.codec.empty());
  StageClock clock;
  Pipeline pipeline(
      source, processor, clock,
      {.blobs = packed.blobs,
       .plain = packed.plain,
       .order = order,
       .workers = threads::resolve_threads(options.write.threads),
       .memory_budget = memory_budget_for({}, threads::resolve_threads(options.write.threads))});
  PackSummary summary;
  for (int64_t done = 0; done < order.size();) {
    if (options.on_progress) options.on_progress(done);
    std::vector<Row> rows = pipeline.take(kRowsAtOnce);
    std::vector<int64_t> good;
    std::vector<Tensor> blobs;
    for (int64_t index = 0; index < std::ssize(rows); ++index, ++done) {
      Row& row = rows[index];
      if (row.error.empty()) {
        good.push_back(index);
        for (size_t column = 0; !options.codec.empty() && column < row.values.size(); ++column) {
          const Tensor& file = row.values[column];
          const Field& field = packed.blob_fields[column];
          summary.unconverted +=
              field.kind() == Kind::kImage && !is_null(file) &&
              !has_format(field, {static_cast<const char*>(file.data()), file.size_bytes()});
        }
        std::ranges::move(row.values, std::back_inserter(blobs));
      } else if (summary.skipped++ == 0) {
        summary.first_error = fmt::format("{}, {}", source.place_of(order.row_at(done)), row.error);
        if (!options.skip_bad_rows) throw InvalidInputError(summary.first_error);
      }
    }
    if (rows.empty()) continue;
    const Columns plain =
        packed.plain.empty() ? Columns{} : pipeline.take_plain(std::ssize(rows)).take(good);
    writer.write_encoded(*arrow::RecordBatch::Make(plain_schema, std::ssize(good), plain.arrays),
                         blobs);
  }
  summary.rows = writer.rows();
  require(summary.rows > 0 || summary.skipped == 0,
          "every row failed ({} in all), so nothing was written; the first is {}", summary.skipped,
          summary.first_error);
  check_unchanged(source);
  writer.commit();
  return summary;
}

/// A full shuffle would unpack each compressed page for every few rows, so the rows are first
/// copied in order, to where each can be read alone.
PackSummary pack_in_two_passes(const Source& source, const std::filesystem::path& path,
                               PackOptions options) {
  const StagedOutput scratch(dataset_output(path, options.write.overwrite));
  const auto on_progress = options.on_progress;
  int64_t before = 0;
  if (on_progress) options.on_progress = [&](int64_t rows) { on_progress((before + rows) / 2); };
  PackOptions first = options;
  first.shuffle = false;
  const PackSummary summary = pack_in_one_pass(source, scratch.path() / "rows", first);
  before = source.rows();
  options.columns.clear();
  options.codec.clear();
  pack_in_one_pass(*open_files({scratch.path() / "rows"}, {}, {}), path, options);
  return summary;
}

}  // namespace

PackSummary pack(const Source& source, const std::filesystem::path& path, PackOptions options) {
  const std::string local = without_file_scheme(path);
  check_apart(source, local);
  options.write.levels_below_source = levels_below_dataset(source, local);
  const bool is_in_one_window = source.whole().rows() <= default_shuffle_window(source);
  const PackSummary summary = !options.shuffle || is_seekable(source) || is_in_one_window
                                  ? pack_in_one_pass(source, path, options)
                                  : pack_in_two_passes(source, path, options);
  check_failed_share(summary.skipped, summary.rows + summary.skipped, options.max_failed,
                     summary.first_error);
  return summary;
}

}  // namespace smalti::dataset
