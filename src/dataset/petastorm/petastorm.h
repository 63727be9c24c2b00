// Petastorm's metadata: a pickled schema and pickled indexes, in the footer of _common_metadata.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dataset/schema/field.h"

namespace smalti::dataset {

constexpr const char* kCommonMetadata = "_common_metadata";
constexpr const char* kUnischemaKey = "dataset-toolkit.unischema.v1";
constexpr const char* kIndexesKey = "dataset-toolkit.rowgroups_index.v1";
constexpr const char* kRowGroupsKey = "dataset-toolkit.num_row_groups_per_file.v1";

/// {"name", "fields"}, where a field has the keys of a Field and the "codec_class" that it names.
std::string unischema_to_json(std::string_view pickle);
/// A field whose codec Smalti lacks, such as a user's own class, is one of bytes.
std::vector<Field> fields_of_unischema(std::string_view pickle);

/// By index name, {"column", "groups"}. The groups of a FieldNotNullIndexer are a list of row
/// groups, and those of a SingleFieldIndexer, whose "by_value" is true, are [value, list] pairs.
std::string indexes_to_json(std::string_view pickle);

/// Leaves out the fields that Petastorm has no form for.
std::string pickle_unischema(const std::vector<Field>& fields);

}  // namespace smalti::dataset
