#include "dataset/opening/open.h"

#include <algorithm>
#include <unordered_set>

#include "base/blocking.h"
#include "base/fail.h"
#include "base/interruption.h"
#include "dataset/opening/image_rows.h"
#include "dataset/opening/metadata.h"
#include "dataset/schema/columns.h"

namespace smalti::dataset {
namespace {

struct Location {
  Listing listing;
  Survey found;
  std::vector<bool> chosen;

  bool is_folder() const { return listing.kind == Listing::Kind::kFolder; }
};

std::vector<bool> choose_and_count(const Splits& splits, std::span<const std::string_view> names,
                                   Description& description) {
  std::vector<bool> chosen = splits.choose();
  for (const auto& [name, size] : splits.sizes()) description.splits[name] += size;
  for (size_t file = 0; file < names.size(); ++file) {
    if (!chosen[file] && !splits.has_split(file))
      description.left_out.add(names[file], "in no split");
  }
  return chosen;
}

/// Files and patterns are taken as they are, unless a split is wanted of them all.
void choose_among_loose_files(std::vector<Location>& locations, const std::string& wanted,
                              Description& description) {
  std::vector<std::string_view> names;
  for (const Location& location : locations) {
    if (location.is_folder()) continue;
    for (const DataFile& file : location.found.files) names.emplace_back(file.path.native());
  }
  std::vector<bool> chosen(names.size(), true);
  if (!wanted.empty() && !names.empty()) {
    const auto [least, most] = std::ranges::minmax(names);
    std::string_view common(least.begin(), std::ranges::mismatch(least, most).in1);
    common = common.substr(0, common.rfind('/') + 1);
    for (std::string_view& name : names) name.remove_prefix(common.size());
    const bool are_images = locations[0].found.format == Format::kImages;
    const bool all_lie_in_it = common.find('/' + wanted + '/') != common.npos;
    const Splits splits(names, are_images, wanted);
    // In train/*/*.png, a class "train" is no split.
    if (!all_lie_in_it || (are_images ? Splits(names, true, "") : splits).sizes().size() > 1) {
      chosen = choose_and_count(splits, names, description);
    }
  }
  for (auto next = chosen.begin(); Location & location : locations) {
    if (location.is_folder()) continue;
    const auto first = std::exchange(next, next + std::ssize(location.found.files));
    location.chosen.assign(first, next);
  }
}

void count_unnamed_images(const Source& source, const std::vector<Location>& locations,
                          Omissions& left_out) {
  const auto has_images = [](const Location& location) { return !location.found.others.empty(); };
  if (std::ranges::none_of(locations, has_images)) return;
  std::unordered_set<std::string> named;
  for_each_named_file(source,
                      [&](const std::filesystem::path& path) { named.insert(normal_path(path)); });
  for (const Location& location : locations) {
    for (const DataFile& image : location.found.others) {
      if (!named.contains(normal_path(image.path))) left_out.add(image.name, "named by no row");
    }
  }
}

}  // namespace

void declare_fields(const std::vector<Field>& fields, Contents& contents) {
  for (Field field : fields) {
    find_column(*contents.schema, field.name);
    const auto known = std::ranges::find(contents.declared, field.name, &Field::name);
    if (known == contents.declared.end()) {
      contents.declared.push_back(std::move(field));
      continue;
    }
    if (field.codec.empty() && field.shape != Shape{}) field.codec = known->codec;
    *known = std::move(field);
  }
}

std::shared_ptr<Source> open_files(const std::vector<std::filesystem::path>& given,
                                   const DatasetOptions& options,
                                   const std::filesystem::path& base) {
  require(!given.empty(), "expected the paths of a dataset, but the list is empty");
  const auto contents = std::make_shared<Contents>();
  Description& description = contents->description;
  if (!options.image_root.empty())
    contents->named_files = std::make_shared<NamedFiles>(base / options.image_root);
  if (!options.schema.empty()) contents->stated = fields_from_json(options.schema);

  std::vector<Location> locations;
  for (const std::filesystem::path& path : given) {
    Interruption::check();
    Location& location =
        locations.emplace_back(Location{list_files(path, base, description.left_out)});
    location.found = survey(location.listing, format_named(options.format), description.left_out);
    const DataFile& first = location.found.files[0];
    require(location.found.format == locations[0].found.format,
            "a dataset is either Parquet, tar or image files, but got both {} and {}",
            locations[0].found.files[0].path.native(), first.path.native());
    if (location.listing.kind != Listing::Kind::kFile && !first.remote)
      description.scopes.push_back(location.listing.scope);
  }
  const Format format = locations[0].found.format;
  choose_among_loose_files(locations, options.split, description);

  ImageRows images(*contents);
  for (Location& location : locations) {
    std::vector<DataFile>& files = location.found.files;
    std::vector<std::string_view> names;
    std::optional<Splits> splits;
    try {
      for (const DataFile& file : files) names.push_back(file.below_root());
      if (location.is_folder()) {
        location.chosen = choose_and_count(
            splits.emplace(names, format == Format::kImages, options.split), names, description);
      }
    } catch (const Error&) {
      rethrow_at(location.listing.name);
    }
    for (size_t file = 0; given.size() > 1 && location.is_folder() && file < files.size(); ++file) {
      // Names in two folders may be the same.
      files[file].name = std::filesystem::path(location.listing.name) / files[file].name;
    }
    if (format == Format::kImages)
      images.add(location.listing, location.found, splits ? &*splits : nullptr, location.chosen);
    for (size_t file = 0; format != Format::kImages && file < files.size(); ++file) {
      if (location.chosen[file]) contents->files.push_back(std::move(files[file]));
    }
  }

  if (format != Format::kImages && contents->is_remote()) {
    for_each_blocking(std::ssize(contents->files), kRemoteRequests, [&](int64_t index) {
      DataFile& file = contents->files[index];
      if (file.remote && file.tag == 0) file.tag = file.remote->tag_of(file.path);
    });
  }
  const auto source = format == Format::kParquet ? open_parquet(contents)
                      : format == Format::kTar   ? open_tars(contents)
                                                 : open_image_files(contents, images.notes());
  declare_fields(contents->stated, *contents);
  if (format == Format::kParquet) count_unnamed_images(*source, locations, description.left_out);
  return source;
}

}  // namespace smalti::dataset
