#include "dataset/sources/tar_samples.h"

#include <algorithm>
#include <set>
#include <thread>
#include <unordered_map>
#include <unordered_set>

#include "base/blocking.h"
#include "base/clock.h"
#include "base/fail.h"
#include "base/interruption.h"
#include "dataset/opening/formats.h"
#include "dataset/opening/listing.h"
#include "dataset/sources/tar_file.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/storage/cache.h"
#include "dataset/storage/checksum.h"
#include "dataset/text.h"
#include "threads/pool.h"

namespace smalti::dataset {
namespace {

using Layout = TarIndex::Layout;
using Archives = std::vector<TarIndex>;

constexpr std::string_view kMixedImages = "image";

bool has_image(const Layout& layout) {
  return std::ranges::any_of(layout.columns, is_image_column);
}

/// The same files, as samples whose keys end at `dot_in` each name, wherever their files lie.
TarIndex regrouped(const TarIndex& index, bool by_place,
                   FunctionRef<size_t(const std::string& name)> dot_in) {
  TarIndex::Files files;
  index.for_each([&](const Sample& sample) {
    for (size_t at = 0; at < sample.files.size(); ++at)
      files.emplace_back(sample.key + '.' + index.layouts[sample.layout].columns[at],
                         sample.files[at]);
  });
  if (by_place)
    std::ranges::stable_sort(files, {}, [](const auto& one) { return one.second.begin; });
  std::unordered_map<std::string, size_t> places;
  std::vector<std::pair<std::string, TarIndex::Files>> samples;
  for (const auto& [name, bytes] : files) {
    const size_t dot = dot_in(name);
    const auto [found, is_new] = places.try_emplace(name.substr(0, dot), samples.size());
    if (is_new) samples.emplace_back().first = found->first;
    samples[found->second].second.emplace_back(name.substr(dot + 1), bytes);
  }
  TarIndex result;
  result.skipped = index.skipped;
  for (const auto& [key, own] : samples) result.add(key, own);
  return result;
}

size_t first_dot_in(const std::string& name) { return name.find('.', name.rfind('/') + 1); }

bool is_of_no_sample(const std::string& name) {
  const size_t base = name.rfind('/') + 1;
  const std::string_view top = std::string_view(name).substr(0, name.find('/'));
  const std::filesystem::path folders = name.substr(0, base);
  return first_dot_in(name) == name.npos || first_dot_in(name) == base ||
         (top.starts_with("__") && top.ends_with("__")) ||
         std::any_of(folders.begin(), folders.end(), is_system_folder);
}

/// Columns keep their case for now.
TarIndex by_first_dot(const DataFile& file) {
  TarIndex index;
  std::string key;
  TarIndex::Files files;
  std::vector<uint64_t> keys;
  const auto end_sample = [&] {
    if (files.empty()) return;
    index.add(key, std::exchange(files, {}));
    keys.push_back(checksum_of(key));
  };
  TarFile(file).list([&](const std::string& name, std::optional<Range> bytes) {
    Interruption::check();
    if (!bytes || is_of_no_sample(name)) return void(++index.skipped[ending_of(name)]);
    const size_t dot = first_dot_in(name);
    if (name.compare(0, dot, key) != 0) end_sample();
    key.assign(name, 0, dot);
    files.emplace_back(name.substr(dot + 1), *bytes);
  });
  end_sample();
  std::ranges::sort(keys);
  if (std::ranges::adjacent_find(keys) != keys.end())
    index =
        regrouped(index, /*by_place=*/false, [](const auto& name) { return first_dot_in(name); });
  return index;
}

/// The shards of a job open the same archives at the same time, so each indexes those that no other
/// has claimed, and takes the rest from the cache.
Archives index_all(const std::vector<DataFile>& files, const std::shared_ptr<Spill>& spill) {
  constexpr int64_t kLeastCached = 1 << 20;
  constexpr double kPatienceSeconds = 300;
  Archives archives(files.size());
  const auto try_index = [&](size_t number, bool insists) {
    const DataFile& file = files[number];
    if (file.stamp.bytes < kLeastCached) {
      archives[number] = by_first_dot(file);
      return true;
    }
    CacheEntry entry("tar-index-2", file);
    const bool is_claimed = entry.try_claim();
    if (const auto saved = entry.read()) {
      archives[number] = TarIndex::parse(*saved);
      return true;
    }
    if (!is_claimed && !insists) return false;
    archives[number] = by_first_dot(file);
    if (is_claimed) entry.write(archives[number].serialized());
    return true;
  };
  std::vector<char> is_done(files.size());
  for (double deadline = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    for_each_blocking(
        std::ssize(files), std::max(kRemoteRequests, threads::pool_size()), [&](int64_t number) {
          Interruption::check();
          try {
            if (is_done[number] != 0 || !try_index(number, deadline > 0 && now() > deadline))
              return;
            archives[number].finish(spill);
            is_done[number] = 1;
          } catch (...) {
            rethrow_as_error(files[number].path.native());
          }
        });
    if (std::ranges::count(is_done, 0) == 0) return archives;
    if (deadline == 0) deadline = now() + kPatienceSeconds;
  }
}

template <class Indexes>
void for_each_layout(Indexes& archives, const auto& visit) {
  for (auto& archive : archives) std::ranges::for_each(archive.layouts, visit);
}

/// What comes before the format in a column of images, with its dot.
std::string view_of(const std::string& column) {
  return lower_case(column.substr(0, column.rfind('.') + 1));
}

/// As in cat.1.jpg and v1.2.png: then no view is in every sample, or numbered ones outnumber them.
bool dots_are_in_names(const Archives& archives) {
  std::map<std::string, int64_t> samples_with;
  int64_t samples = 0;
  for_each_layout(archives, [&](const Layout& layout) {
    std::set<std::string> views;
    for (const std::string& column : layout.columns) {
      if (is_image_column(column)) views.insert(view_of(column));
    }
    for (const std::string& view : views) samples_with[view] += layout.samples;
    if (!views.empty()) samples += layout.samples;
  });
  const auto is_in_all = [&](const auto& view) { return view.second == samples; };
  const auto is_numbered = [](const auto& view) {
    return view.first.find_first_of("0123456789") != std::string::npos;
  };
  return samples_with.size() > 1 &&
         (std::ranges::none_of(samples_with, is_in_all) ||
          std::ranges::count_if(samples_with, is_numbered) >= std::max<int64_t>(samples, 2));
}

/// Each image is a sample, with the files whose names begin as its own does.
TarIndex by_images(const TarIndex& index) {
  std::unordered_set<std::string> stems;
  index.for_each([&](const Sample& sample) {
    for (const std::string& column : index.layouts[sample.layout].columns) {
      const std::string name = sample.key + '.' + column;
      if (is_image_column(column)) stems.insert(name.substr(0, name.rfind('.')));
    }
  });
  return regrouped(index, /*by_place=*/true, [&](const std::string& name) {
    size_t dot = name.rfind('.');
    while (dot > first_dot_in(name) && !stems.contains(name.substr(0, dot)))
      dot = name.rfind('.', dot - 1);
    return dot;
  });
}

/// Gives the columns their final names.
void name_columns(Archives& archives, const std::vector<DataFile>& files) {
  std::map<std::string, std::set<std::string>> formats;
  std::set<std::string> crowded;
  for (size_t index = 0; index < archives.size(); ++index) {
    for (Layout& layout : archives[index].layouts) {
      std::set<std::string> columns = {"__key__"};
      std::set<std::string> views;
      for (std::string& column : layout.columns) {
        column = to_utf8(lower_case(column));
        if (!columns.insert(column).second) {
          archives[index].for_each([&](const Sample& sample) {
            require(&archives[index].layouts[sample.layout] != &layout,
                    "{}: sample \"{}\" has two files for \"{}\"", files[index].path.native(),
                    sample.key, column);
          });
        }
        if (!is_image_column(column)) continue;
        formats[view_of(column)].insert(column);
        if (!views.insert(view_of(column)).second) crowded.insert(view_of(column));
      }
    }
  }
  std::erase_if(formats, [&](const auto& view) { return view.second.size() == 1; });
  for_each_layout(archives, [&](Layout& layout) {
    for (std::string& column : layout.columns) {
      const std::string view = view_of(column);
      if (!is_image_column(column) || !formats.contains(view)) continue;
      if (!crowded.contains(view)) {
        column = view + std::string(kMixedImages);
      } else if (column == view + "jpeg" && formats[view].contains(view + "jpg") &&
                 std::ranges::count(layout.columns, view + "jpg") == 0) {
        column = view + "jpg";
      }
    }
  });
}

void check_no_sample_is_divided(const Archives& archives, const std::vector<DataFile>& files) {
  std::unordered_map<std::string, size_t> imageless;
  const auto for_each_key = [&](bool with_image, const auto& visit) {
    for (size_t index = 0; index < archives.size(); ++index) {
      std::vector<bool> is_wanted;
      for (const Layout& layout : archives[index].layouts)
        is_wanted.push_back(has_image(layout) == with_image);
      if (std::ranges::count(is_wanted, true) == 0) continue;
      archives[index].for_each([&](const Sample& sample) {
        if (is_wanted[sample.layout]) visit(sample.key, index);
      });
    }
  };
  for_each_key(false, [&](const std::string& key, size_t index) { imageless[key] = index; });
  if (imageless.empty()) return;
  for_each_key(true, [&](const std::string& key, size_t index) {
    const auto half = imageless.find(key);
    if (half == imageless.end()) return;
    fail(
        "sample \"{}\" has its image in {} and other files in {}; put each sample's files in one "
        "archive",
        key, files[index].path.native(), files[half->second].path.native());
  });
}

/// A sample with no image is a row with a null, unless it is a note such as README.txt, which has
/// none of the others' columns, or is half of a sample in another archive.
void drop_notes(Archives& archives, const std::vector<DataFile>& files,
                const std::shared_ptr<Spill>& spill, Omissions& left_out) {
  std::set<std::string> columns;
  for_each_layout(archives, [&](const Layout& layout) {
    if (has_image(layout)) columns.insert(layout.columns.begin(), layout.columns.end());
  });
  if (columns.empty()) return;
  check_no_sample_is_divided(archives, files);
  const auto is_note = [&](const Layout& layout) {
    return std::ranges::none_of(layout.columns,
                                [&](const std::string& name) { return columns.contains(name); });
  };
  for (size_t index = 0; index < archives.size(); ++index) {
    const TarIndex& all = archives[index];
    if (std::ranges::none_of(all.layouts, is_note)) continue;
    TarIndex kept;
    all.for_each([&](const Sample& sample) {
      const Layout& layout = all.layouts[sample.layout];
      TarIndex::Files own;
      for (const std::string& column : layout.columns)
        own.emplace_back(column, sample.files[own.size()]);
      if (!is_note(layout)) return kept.add(sample.key, own);
      for (const std::string& column : layout.columns)
        left_out.add("a." + column, "in an archive, with no image");
    });
    kept.finish(spill);
    archives[index] = std::move(kept);
  }
}

}  // namespace

bool is_image_column(const std::string& column) {
  return column.substr(column.rfind('.') + 1) == kMixedImages || has_image_extension("a." + column);
}

Archives read_samples(const std::vector<DataFile>& archives, Omissions& left_out) {
  const auto spill = std::make_shared<Spill>();
  Archives found = index_all(archives, spill);
  for (const TarIndex& index : found) {
    for (const auto& [ending, count] : index.skipped)
      left_out.add("a" + ending, "in an archive, but a link or no sample's", count);
  }
  if (dots_are_in_names(found)) {
    for (TarIndex& index : found) {
      index = by_images(index);
      index.finish(spill);
    }
  }
  name_columns(found, archives);
  drop_notes(found, archives, spill, left_out);
  return found;
}

}  // namespace smalti::dataset
