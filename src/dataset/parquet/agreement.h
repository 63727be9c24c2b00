// What the Parquet files of one dataset must agree on: their columns' types, and all that their
// metadata says of what the values mean.
#pragma once

#include <map>

#include "dataset/json.h"
#include "dataset/source.h"

namespace smalti::dataset {

class Agreement {
 public:
  /// The files need not agree on the meaning of the columns that the user has `stated`.
  explicit Agreement(const std::vector<Field>& stated) : stated_(stated) {}

  /// Takes a file's schema, and the fields that it or its folder declares. Throws if it contradicts
  /// an earlier file.
  void add(const std::string& file, const arrow::Schema& schema,
           const std::vector<Field>& declared);

  /// With the metadata of the first file, but with Hugging Face's features of all. Null at first.
  std::shared_ptr<arrow::Schema> schema() const;
  const std::vector<Field>& declared() const { return declared_; }

 private:
  struct Claim {
    std::string file;
    std::string value;
  };

  void unify(const arrow::Schema& schema);
  void declare(const std::string& file, const Field& field);
  void agree(const std::string& column, const char* what, const Claim& claim);

  const std::vector<Field>& stated_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<Field> declared_;
  Json features_ = Json::object();
  /// By column and subject.
  std::map<std::pair<std::string, std::string>, Claim> claims_;
};

}  // namespace smalti::dataset
