#include "dataset/opening/open.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/blocking.h"
#include "base/fail.h"
#include "base/interruption.h"
#include "dataset/json.h"
#include "dataset/opening/image_rows.h"
#include "dataset/opening/metadata.h"
#include "dataset/schema/columns.h"
#include "dataset/text.h"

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

/// Hugging Face says there that each folder is a split, whatever its name.
void check_one_saved_split(const Location& location) {
  std::error_code ignored;
  if (!exists(location.listing.scope.folder / "dataset_dict.json", ignored)) return;
  std::set<std::string> splits;
  for (size_t file = 0; file < location.chosen.size(); ++file) {
    if (location.chosen[file])
      splits.insert(location.found.files[file].path.parent_path().filename());
  }
  require(splits.size() < 2, "it holds several splits ({}); choose one with the option split",
          fmt::join(splits, ", "));
}

/// A remote location's name has no credentials.
std::string origin_of(const std::vector<Location>& locations, const DatasetOptions& options,
                      const std::filesystem::path& base) {
  // A shell may have made a location of each image.
  constexpr size_t kMostLocations = 1000;
  Json names = Json::array();
  for (const Location& location : locations) {
    const std::string& name = location.listing.name;
    if (locations.size() <= kMostLocations) names.push_back(to_utf8(name));
  }
  return Json{{"folder", to_utf8(base.native())},
              {"locations", names},
              {"split", to_utf8(options.split)},
              {"format", options.format},
              {"image_root", to_utf8(options.image_root.native())},
              {"schema", options.schema}}
      .dump();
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

std::shared_ptr<Source> open_files(const std::vector<std::filesystem::path>& named,
                                   const DatasetOptions& options,
                                   const std::filesystem::path& base) {
  std::vector<std::filesystem::path> given;
  for (const std::filesystem::path& path : named)
    std::ranges::move(expand_braces(path, base), std::back_inserter(given));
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
            "a dataset has one kind of file, but got both {} and {}",
            locations[0].found.files[0].path.native(), first.path.native());
    std::ranges::copy(location.found.zips, std::back_inserter(contents->companions));
    if (location.listing.kind != Listing::Kind::kFile && first.is_local())
      description.scopes.push_back(location.listing.scope);
  }
  const Format format = locations[0].found.format;
  contents->origin = origin_of(locations, options, base);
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
        if (format == Format::kArrow) check_one_saved_split(location);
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
  const auto source = format == Format::kImages ? open_image_files(contents, images.notes())
                                                : kind_of(format).open(contents);
  declare_fields(contents->stated, *contents);
  if (format != Format::kImages) count_unnamed_images(*source, locations, description.left_out);
  return source;
}

}  // namespace smalti::dataset
