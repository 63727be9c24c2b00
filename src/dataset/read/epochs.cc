#include "dataset/read/epochs.h"

#include <arrow/type.h>

#include <algorithm>

#include "base/fail.h"
#include "dataset/identity.h"
#include "dataset/json.h"
#include "dataset/schema/columns.h"
#include "dataset/schema/inferred_fields.h"

namespace smalti::dataset {
namespace {

constexpr int kStateVersion = 2;
/// The places that a window's rows come from: few where each costs a whole page or a request.
constexpr int64_t kFewRuns = 16;
constexpr int64_t kManyRuns = 4096;

/// All that the order depends on, besides the dataset, the runs and the epoch.
Json settings_of(const ReadOptions& options) {
  const bool is_shared = options.workers > 1 && options.batch_size > 0;
  const Remainder remainder = options.remainder;
  return {
      {"shuffle", options.shuffle},
      {"seed", options.seed},
      {"shuffle_window", *options.shuffle_window},
      {"shard", {options.shard, options.shards}},
      {"equal_shards", remainder == Remainder::kKeep   ? Json()
                       : remainder == Remainder::kDrop ? Json("drop")
                                                       : Json("repeat")},
      {"worker", {options.worker, options.workers, is_shared ? Json(options.batch_size) : Json()}}};
}

std::string hexadecimal(uint64_t digest) { return fmt::format("{:016x}", digest); }

}  // namespace

Epochs::Epochs(std::shared_ptr<const Source> source, ReadOptions options)
    : source_(std::move(source)),
      options_(std::move(options)),
      runs_(!options_.shuffle_window && is_seekable(*source_) ? kManyRuns : kFewRuns),
      start_{options_.epoch} {
  require(options_.batch_size >= 0, "batch_size cannot be {}", options_.batch_size);
  if (!options_.shuffle_window) options_.shuffle_window = default_shuffle_window(*source_);
  if (options_.columns.empty()) options_.columns = source_->schema().field_names();
  for (const auto& [name, recipe] : options_.preprocess) {
    require(std::ranges::count(options_.columns, name) > 0,
            "there is a recipe for the column \"{}\", which is not being read", name);
  }
  if (!options_.state.empty()) restore(options_.state);
  require(start_.position <= rows_in_each(), "cannot start at row {} of {}", start_.position,
          rows_in_each());
}

bool Epochs::has(uint64_t epoch) const {
  return epoch >= options_.epoch && (!options_.epochs || epoch - options_.epoch < *options_.epochs);
}

Order Epochs::order(uint64_t epoch, bool drop_last) const {
  const ReadOptions& given = options_;
  return Order(source_->rows(),
               {given.shuffle, given.seed, epoch, *given.shuffle_window, given.shard, given.shards,
                given.remainder, std::max<int64_t>(given.batch_size, 1), drop_last, given.worker,
                given.workers, runs_});
}

std::optional<uint64_t> Epochs::count() const {
  if (!options_.epochs) return std::nullopt;
  const auto items_from = [&](int64_t position) {
    const int64_t size = std::max<int64_t>(options_.batch_size, 1);
    const int64_t rows = rows_in_each() - position;
    return options_.drop_last ? rows / size : ceil_div(rows, size);
  };
  const uint64_t left = *options_.epochs - (start_.epoch - options_.epoch);
  return left == 0 ? 0 : items_from(start_.position) + (left - 1) * items_from(0);
}

std::unique_ptr<EpochReader, EpochReader::Stop> Epochs::read_from(const Bookmark& place) {
  for (size_t column = outputs_.size(); column < options_.columns.size(); ++column) {
    const std::string& name = options_.columns[column];
    Output output = {field_of(*source_, find_column(source_->schema(), name))};
    if (options_.preprocess.contains(name)) output.recipe = options_.preprocess.at(name);
    outputs_.push_back(std::move(output));
  }
  // Rows that are sure to be dropped need not be decoded.
  const bool drops = options_.drop_last && !options_.skip_bad_rows && options_.batch_size > 0 &&
                     place.position % options_.batch_size == 0 && place.position < rows_in_each();
  return {new EpochReader(source_, {outputs_, order(place.epoch, drops), options_.seed, place.epoch,
                                    place.position, options_.batch_size, options_.skip_bad_rows,
                                    options_.threads, options_.memory_budget, options_.on_wait}),
          {}};
}

uint64_t Epochs::digest() const {
  if (!digest_) digest_ = content_digest(*source_);
  return *digest_;
}

std::string Epochs::state_at(const Bookmark& place) const {
  Json state = {{"version", kStateVersion}, {"dataset", hexadecimal(digest())}, {"runs", runs_}};
  state.update(settings_of(options_));
  state.update({{"epoch", place.epoch}, {"position", place.position}, {"skipped", place.skipped}});
  return state.dump();
}

void Epochs::restore(const std::string& state) try {
  Json saved = parse_json(state);
  const bool is_first_version = saved["version"] == 1;
  require(is_first_version || saved["version"] == kStateVersion,
          "the state has version {}, which is unknown here", saved["version"].dump());
  require(saved["dataset"] == hexadecimal(is_first_version ? name_digest(*source_) : digest()),
          "the state has another dataset, or its files have changed");
  for (const Json settings = settings_of(options_); const auto& setting : settings.items()) {
    require(saved[setting.key()] == setting.value(), "the state has {} {}, but here it is {}",
            setting.key(), saved[setting.key()].dump(), setting.value().dump());
  }
  const auto number = [&](const char* name, uint64_t most) {
    require(saved[name].is_number_unsigned() && saved[name].get<uint64_t>() <= most,
            "the state has {} {}", name, saved[name].dump());
    return saved[name].get<uint64_t>();
  };
  runs_ = is_first_version ? kFewRuns : static_cast<int64_t>(number("runs", INT32_MAX));
  start_ = {number("epoch", UINT64_MAX), static_cast<int64_t>(number("position", INT64_MAX)),
            static_cast<int64_t>(number("skipped", INT64_MAX / 2))};
  require(has(start_.epoch), "the state is of epoch {}; pass that epoch too", start_.epoch);
} catch (const Json::exception& error) {
  fail_as_invalid_json(error);
}

}  // namespace smalti::dataset
