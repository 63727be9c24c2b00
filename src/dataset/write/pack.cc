#include "dataset/write/pack.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <algorithm>

#include "base/fail.h"
#include "dataset/cells/cell_codec.h"
#include "dataset/cells/cell_encoder.h"
#include "dataset/read/reader.h"
#include "dataset/schema/columns.h"
#include "dataset/schema/inferred_fields.h"
#include "threads/pool.h"

namespace smalti::dataset {
namespace {

using Kind = Field::Kind;

class Encoding final : public Work {
 public:
  explicit Encoding(std::vector<Field> fields) : fields_(std::move(fields)) {}

  int64_t batch() const override { return fields_.empty() ? 1024 : 1; }

  int64_t working_bytes(std::span<const Cell> cells) const override {
    int64_t bytes = 0;
    for (size_t column = 0; column < cells.size(); ++column) {
      bytes += 2 * decoding_bytes(fields_[column], cells[column]);
    }
    return bytes;
  }

  std::vector<Row> process(std::span<const Cell> cells, Range positions,
                           StageClock& /*clock*/) const override {
    std::vector<Row> rows(positions.size());
    for (size_t column = 0; column < cells.size(); ++column) {
      try {
        rows.front().values.push_back(encode_cell(fields_[column], cells[column]));
      } catch (const Error& error) {
        return {{.error = fmt::format("column \"{}\": {}", fields_[column].name, error.what())}};
      }
    }
    return rows;
  }

 private:
  std::vector<Field> fields_;
};

/// The fields to write, and the columns that they come from.
struct Plan {
  Plan(const Source& source, const PackOptions& options) {
    const arrow::Schema& schema = source.schema();
    for (const std::string& name :
         options.columns.empty() ? schema.field_names() : options.columns) {
      const ColumnPath column = find_column(schema, name);
      Field field = field_of(source, column);
      if (field.kind() == Kind::kPlain) {
        add_plain(std::move(field), column, schema);
        continue;
      }
      if (field.kind() == Kind::kList) field.codec = "ndarray";
      if (field.kind() == Kind::kImage && !options.codec.empty()) {
        field.codec = options.codec;
        field.quality = options.quality;
      }
      fields.push_back(field);
      cell_fields.push_back(field);
      cells.push_back(column);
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
  std::vector<Field> cell_fields;
  std::vector<ColumnPath> cells;
  std::vector<ColumnPath> plain;
  arrow::FieldVector plain_types;
};

}  // namespace

PackSummary pack(const Source& source, const std::filesystem::path& path,
                 const PackOptions& options) {
  constexpr int64_t kRowsAtOnce = 4096;
  const Plan plan(source, options);
  const auto plain_schema = arrow::schema(plan.plain_types);
  // Through JSON, so that the codec and quality are checked as a user's own fields are.
  DatasetWriter writer(path, fields_from_json(to_json(plan.fields)), *plain_schema, options.write);
  const Order order(
      source.rows(),
      {.shuffle = options.shuffle, .seed = options.seed, .window = default_shuffle_window(source)});
  const Encoding work(plan.cell_fields);
  StageClock clock;
  Pipeline pipeline(source, work, clock,
                    {.cells = plan.cells,
                     .plain = plan.plain,
                     .order = order,
                     .lanes = threads::resolve_threads(options.write.threads),
                     .memory_budget = kDefaultMemoryBudget});
  PackSummary summary;
  for (int64_t done = 0; done < order.size();) {
    if (options.on_progress) options.on_progress(done);
    std::vector<Row> rows = pipeline.take(kRowsAtOnce);
    std::vector<int64_t> good;
    std::vector<Tensor> cells;
    for (int64_t index = 0; index < std::ssize(rows); ++index, ++done) {
      Row& row = rows[index];
      if (row.error.empty()) {
        good.push_back(index);
        std::ranges::move(row.values, std::back_inserter(cells));
      } else if (summary.skipped++ == 0) {
        summary.first_error = fmt::format("{}, {}", source.place_of(order.row_at(done)), row.error);
        if (!options.skip_bad_rows) throw InvalidInputError(summary.first_error);
      }
    }
    if (rows.empty()) continue;
    const Columns plain =
        plan.plain.empty() ? Columns{} : pipeline.take_plain(std::ssize(rows)).take(good);
    writer.write_encoded(*arrow::RecordBatch::Make(plain_schema, std::ssize(good), plain.arrays),
                         cells);
  }
  writer.commit();
  summary.rows = writer.rows();
  return summary;
}

}  // namespace smalti::dataset
