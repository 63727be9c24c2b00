#include "dataset/opening/classes.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

/// A split's only folder is no class if it has such a name, as in Tiny-ImageNet's val/images.
constexpr auto kContainers = std::to_array<std::string_view>(
    {"images", "image", "imgs", "img", "jpegimages", "photos", "pictures", "data", "all", "unknown",
     "unlabeled", "unlabelled"});

/// The folder that begins at `offset`, or nothing if a file does.
std::string_view folder_at(std::string_view name, size_t offset) {
  const size_t slash = name.find('/', offset);
  return slash == name.npos ? "" : name.substr(offset, slash - offset);
}

/// The images of one split's folder.
struct Tree {
  std::vector<size_t> images;
  /// Where the classes' folders begin in their names.
  size_t offset = 0;
  std::set<std::string_view> folders;

  void find_folders(std::span<const std::string_view> names) {
    folders.clear();
    for (const size_t image : images) folders.insert(folder_at(names[image], offset));
    folders.erase("");
  }
};

/// Goes down through folders such as the second in seg_train/seg_train/forest.
void unwrap(Tree& tree, std::span<const std::string_view> names) {
  for (Tree inner = tree; inner.folders.size() == 1;) {
    std::erase_if(inner.images,
                  [&](size_t image) { return folder_at(names[image], inner.offset).empty(); });
    inner.offset += inner.folders.begin()->size() + 1;
    inner.find_folders(names);
    if (inner.folders.size() > 1) tree = inner;
  }
}

/// With train/cat and test/Cat, one class would get two numbers.
void check_spelled_alike(const std::map<std::string_view, Tree>& trees) {
  std::map<std::string, std::string_view> spellings;
  std::set<std::string_view> known;
  for (const auto& [prefix, tree] : trees) {
    for (const std::string_view folder : tree.folders) {
      const std::string_view first =
          spellings.emplace(lower_case(std::string(folder)), folder).first->second;
      require(tree.folders.contains(first) || known.contains(folder),
              "the class \"{}\" in {} is \"{}\" in another split; give their folders one name",
              folder, prefix, first);
      known.insert(folder);
    }
  }
}

}  // namespace

std::vector<std::string_view> classes_of(std::span<const std::string_view> names,
                                         const Splits& splits,
                                         const std::vector<std::string>& empty_folders,
                                         std::set<std::string>& classes) {
  const bool has_splits = !splits.sizes().empty();
  std::map<std::string_view, Tree> trees;
  for (size_t image = 0; image < names.size(); ++image) {
    if (has_splits && !splits.has_split(image)) continue;
    trees[names[image].substr(0, splits.below_split(image))].images.push_back(image);
  }
  std::set<std::string_view> sure;
  for (auto& [prefix, tree] : trees) {
    tree.offset = prefix.size();
    tree.find_folders(names);
    if (tree.folders.size() > 1) sure.insert(tree.folders.begin(), tree.folders.end());
  }

  std::vector<std::string_view> of_images(names.size());
  for (auto& [prefix, tree] : trees) {
    if (tree.folders.size() == 1 && !sure.contains(*tree.folders.begin())) {
      unwrap(tree, names);
      const std::string lone = lower_case(std::string(*tree.folders.begin()));
      if (tree.folders.size() == 1 && std::ranges::count(kContainers, lone) > 0) continue;
    }
    if (tree.folders.empty()) continue;
    for (const size_t image : tree.images) of_images[image] = folder_at(names[image], tree.offset);
    for (const std::string_view folder : tree.folders) classes.emplace(folder);
    const std::string_view top = names[tree.images[0]].substr(0, tree.offset);
    for (const std::string& folder : empty_folders) {
      const std::string_view name = folder.starts_with(top) ? folder_at(folder, top.size()) : "";
      if (!name.empty() && folder.size() == top.size() + name.size() + 1) classes.emplace(name);
    }
  }
  check_spelled_alike(trees);
  return of_images;
}

}  // namespace smalti::dataset
