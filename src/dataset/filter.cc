#include "dataset/filter.h"

#include <arrow/array.h>
#include <arrow/compute/cast.h>
#include <arrow/type.h>
#include <arrow/util/decimal.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/fail.h"
#include "base/interruption.h"
#include "dataset/schema/columns.h"
#include "dataset/selection.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
namespace {

using arrow::Type;
using Array = std::shared_ptr<arrow::Array>;

struct Key {
  enum Kind { kNull, kNumber, kText } kind = kNull;
  /// A number is their sum, so that integers and decimals of any length compare exactly.
  arrow::Decimal256 whole = 0;
  double fraction = 0;
  std::string_view text;

  static Key of_integer(const arrow::Decimal256& value) { return {kNumber, value}; }

  static Key of_real(double value) {
    const double part = std::trunc(value);
    if (std::abs(part) < 0x1p63) return {kNumber, static_cast<int64_t>(part), value - part};
    const auto exact = arrow::Decimal256::FromReal(part, arrow::Decimal256::kMaxPrecision, 0);
    const arrow::BasicDecimal256 most = arrow::Decimal256::GetMaxSentinel();
    return exact.ok() ? of_integer(*exact) : Key{kNumber, value < 0 ? -most : most, value};
  }

  static Key of_numeral(std::string_view numeral) {
    const auto real = [](std::string_view digits) {
      double value = NAN;
      std::from_chars(digits.begin(), digits.end(), value);
      return value;
    };
    const size_t point = numeral.find('.');
    const auto part = arrow::Decimal256::FromString(numeral.substr(0, point));
    if (!part.ok() || numeral.find_first_of("eE") != numeral.npos) return of_real(real(numeral));
    const double rest = point == numeral.npos ? 0 : real(numeral.substr(point));
    return {kNumber, *part, numeral.starts_with('-') ? -rest : rest};
  }

  // NOLINTNEXTLINE(modernize-use-nullptr): it sees the 0 that the comparison is made with
  std::partial_ordering operator<=>(const Key&) const = default;
};

bool is_number(const arrow::DataType& type) {
  return arrow::is_numeric(type.id()) || arrow::is_decimal(type.id()) || type.id() == Type::BOOL;
}

/// An array's values in a form that compares across types.
class Keys {
 public:
  /// With `as_written`, the float 0.1 is a tenth, and not the double nearest to it.
  explicit Keys(const Array& array, bool as_written = false) : array_(array) {
    const arrow::DataType& type = plain_type(*array->type());
    if (type.id() == Type::NA) return;
    if (array_->type_id() == Type::DICTIONARY) cast(type.GetSharedPtr());
    if (arrow::is_temporal(type.id()) || type.id() == Type::DURATION) {
      array_ = value_of(array_->View(type.bit_width() == 32 ? arrow::int32() : arrow::int64()));
    }
    is_numeral_ = arrow::is_decimal(type.id()) || (as_written && arrow::is_floating(type.id()));
    if (is_numeral_) cast(arrow::large_utf8());
    cast(!is_number(*array_->type())     ? arrow::large_binary()
         : arrow::is_floating(type.id()) ? arrow::float64()
         : type.id() == Type::UINT64     ? arrow::uint64()
                                         : arrow::int64());
  }

  int64_t size() const { return array_->length(); }

  Key operator[](int64_t row) const {
    if (array_->IsNull(row)) return {};
    const arrow::ArrayData& data = *array_->data();
    switch (array_->type_id()) {
      case Type::DOUBLE: return Key::of_real(data.GetValues<double>(1)[row]);
      case Type::INT64: return Key::of_integer(data.GetValues<int64_t>(1)[row]);
      case Type::UINT64: return Key::of_integer(data.GetValues<uint64_t>(1)[row]);
      default: break;
    }
    const std::string_view text = static_cast<const arrow::LargeBinaryArray&>(*array_).GetView(row);
    return is_numeral_ ? Key::of_numeral(text) : Key{.kind = Key::kText, .text = text};
  }

 private:
  void cast(const std::shared_ptr<arrow::DataType>& type) {
    array_ = value_of(arrow::compute::Cast(*array_, type));
  }

  Array array_;
  bool is_numeral_ = false;
};

bool is_null_key(const Key& key) { return key.kind == Key::kNull; }
bool is_nan(const Key& key) { return std::isnan(key.fraction); }

class Test {
 public:
  Test(const Condition& condition, const arrow::Schema& schema)
      : column_(find_column(schema, condition.column)),
        type_(plain_type(*unique_field_at(schema, column_)->type()).GetSharedPtr()),
        literals_(conformed(condition.values), arrow::is_decimal(type_->id())) {
    const std::string& sign = condition.comparison;
    takes_list_ = sign == "in" || sign == "not in";
    negated_ = sign == "!=" || sign == "not in";
    less_ = sign.starts_with('<');
    greater_ = sign.starts_with('>');
    equal_ = sign != "<" && sign != ">";
    require(takes_list_ || negated_ || sign == "=" || sign == "==" || !equal_ || sign == "<=" ||
                sign == ">=",
            "expected =, !=, <, <=, >, >=, in or not in, but got \"{}\"", sign);
    for (int64_t index = 0; index < literals_.size(); ++index) {
      const Key key = literals_[index];
      has_nan_ |= is_nan(key);
      if (!is_nan(key)) values_.push_back(key);
    }
    std::ranges::sort(values_);
    require(takes_list_ || (values_.size() == 1 && !is_null_key(values_.front())),
            "{} takes one value, other than None or NaN, which only a list can match", sign);
  }

  const ColumnPath& column() const { return column_; }

  bool passes(const Key& key) const {
    if (is_null_key(key) && !takes_list_) return false;
    if (is_nan(key)) return has_nan_ != negated_;
    if (!less_ && !greater_) return std::ranges::binary_search(values_, key) != negated_;
    return key == values_.front() ? equal_ : (key < values_.front()) == less_;
  }

  bool may_pass(const Bounds& bounds) const {
    if (!bounds.extremes || (bounds.may_have_nulls && passes({}))) return true;
    // Statistics leave NaN out.
    if (arrow::is_floating(type_->id()) && has_nan_ != negated_) return true;
    const Keys extremes(bounds.extremes);
    const Key least = extremes[0];
    const Key greatest = extremes[1];
    if (is_nan(least) || is_nan(greatest) || passes(least) || passes(greatest)) return true;
    if (less_ || greater_ || least == greatest) return false;
    const auto inside = std::ranges::lower_bound(values_, least);
    return negated_ || (inside != values_.end() && *inside <= greatest);
  }

 private:
  Array conformed(const Array& values) const {
    require(type_->num_fields() == 0, "only single values can be compared, but it is {}",
            type_->ToString());
    const arrow::DataType& given = *values->type();
    if (given.id() == Type::NA || (is_number(given) && is_number(*type_))) return values;
    // Text may spell a date or a number, but a number is no date, and spells no particular text.
    auto cast = arrow::compute::Cast(*values, type_);
    require(cast.ok() && !is_number(given), "it is {}, which cannot be compared with this {}",
            type_->ToString(), given.ToString());
    return *std::move(cast);
  }

  ColumnPath column_;
  std::shared_ptr<arrow::DataType> type_;
  Keys literals_;
  /// Sorted, and without NaN.
  std::vector<Key> values_;
  bool has_nan_ = false;
  bool takes_list_;
  bool negated_;
  bool less_;
  bool greater_;
  bool equal_;
};

class Filter {
 public:
  Filter(const Source& whole, const std::vector<std::vector<Condition>>& any_of) {
    for (const std::vector<Condition>& all_of : any_of) {
      std::vector<Step>& steps = any_of_.emplace_back();
      for (const Condition& condition : all_of) {
        try {
          Test test(condition, whole.schema());
          const size_t column = std::ranges::find(columns_, test.column()) - columns_.begin();
          if (column == columns_.size()) columns_.push_back(test.column());
          steps.push_back({std::move(test), column});
        } catch (const Error&) {
          rethrow_at(fmt::format("the filter on \"{}\"", condition.column));
        }
      }
    }
    for (const ColumnPath& column : columns_) bounds_.push_back(whole.bounds(column));
  }

  const std::vector<ColumnPath>& columns() const { return columns_; }

  bool may_pass(int64_t block) const {
    return holds([&](const Step& step) { return step.test.may_pass(bounds_[step.column][block]); });
  }

  void add_passing(const Columns& values, int64_t first_row, std::vector<Range>& rows) const {
    const std::vector<Keys> keys(values.arrays.begin(), values.arrays.end());
    for (int64_t row = 0; row < values.rows; ++row) {
      if (holds([&](const Step& step) { return step.test.passes(keys[step.column][row]); })) {
        append_row(rows, first_row + row);
      }
    }
  }

 private:
  struct Step {
    Test test;
    size_t column;
  };

  template <class Predicate>
  bool holds(const Predicate& passes) const {
    return std::ranges::any_of(
        any_of_, [&](const auto& steps) { return std::ranges::all_of(steps, passes); });
  }

  std::vector<std::vector<Step>> any_of_;
  std::vector<ColumnPath> columns_;
  std::vector<std::vector<Bounds>> bounds_;
};

std::vector<Range> intersection(const std::vector<Range>& one, const std::vector<Range>& other) {
  std::vector<Range> both;
  for (size_t i = 0, j = 0; i < one.size() && j < other.size();) {
    const Range common{std::max(one[i].begin, other[j].begin), std::min(one[i].end, other[j].end)};
    if (common.size() > 0) both.push_back(common);
    ++(one[i].end < other[j].end ? i : j);
  }
  return both;
}

}  // namespace

std::shared_ptr<const Source> filter_rows(const std::shared_ptr<const Source>& source,
                                          const std::vector<std::vector<Condition>>& any_of) {
  const Source& whole = source->whole();
  const Filter filter(whole, any_of);
  const std::vector<Range>& blocks = whole.contents().blocks;
  std::vector<Range> candidates;
  if (blocks.empty()) candidates.push_back({0, whole.rows()});
  for (int64_t block = 0; block < std::ssize(blocks); ++block) {
    if (filter.may_pass(block)) candidates.push_back(blocks[block]);
  }
  const std::vector<Range> selected = source->selected();
  const auto cursor = whole.read_columns(filter.columns());
  std::vector<Range> passing;
  for (Range left : candidates) {
    const auto next = std::ranges::upper_bound(selected, left.begin, {}, &Range::end);
    if (next == selected.end() || next->begin >= left.end) continue;
    while (left.size() > 0) {
      Interruption::check();
      const Columns values = cursor->at(left.begin, left.size());
      filter.add_passing(values, left.begin, passing);
      left.begin += values.rows;
    }
  }
  return select_rows(source, intersection(passing, selected));
}

}  // namespace smalti::dataset
