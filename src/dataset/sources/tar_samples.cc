#include "dataset/sources/tar_samples.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/blocking.h"
#include "base/fail.h"
#include "base/interruption.h"
#include "dataset/opening/formats.h"
#include "dataset/opening/listing.h"
#include "dataset/sources/tar_file.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

using Archives = std::vector<std::vector<Sample>>;
using Member = std::pair<std::string, Range>;

constexpr std::string_view kMixedImages = "image";

bool has_image(const Sample& sample) {
  return std::ranges::any_of(sample.members, is_image_column, &Member::first);
}

/// Gathers one archive's files into samples. Columns keep their case for now.
class Grouping {
 public:
  void add(const std::string& name, size_t dot, Range bytes) {
    const auto [found, is_new] = places_.try_emplace(name.substr(0, dot), samples.size());
    if (is_new) samples.push_back({found->first});
    samples[found->second].members.emplace_back(name.substr(dot + 1), bytes);
  }

  std::vector<Sample> samples;

 private:
  std::unordered_map<std::string, size_t> places_;
};

std::vector<Sample> by_first_dot(const DataFile& file, std::vector<std::string>& skipped) {
  Grouping grouping;
  TarFile(file).list([&](const std::string& name, std::optional<Range> bytes) {
    Interruption::check();
    const std::string top = name.substr(0, name.find('/'));
    const size_t base = name.rfind('/') + 1;
    const size_t dot = name.find('.', base);
    const bool is_other =
        dot == name.npos || dot == base || (top.starts_with("__") && top.ends_with("__"));
    const std::filesystem::path folders = name.substr(0, base);
    if (!bytes || is_other || std::any_of(folders.begin(), folders.end(), is_system_folder)) {
      return skipped.push_back(name);
    }
    grouping.add(name, dot, *bytes);
  });
  return std::move(grouping.samples);
}

/// What comes before the format in a column of images, with its dot.
std::string view_of(const std::string& column) {
  return lower_case(column.substr(0, column.rfind('.') + 1));
}

/// As in cat.1.jpg and v1.2.png: then no view is in every sample, or numbered ones outnumber them.
bool dots_are_in_names(const Archives& archives) {
  std::map<std::string, int64_t> samples_with;
  int64_t samples = 0;
  for (const std::vector<Sample>& archive : archives) {
    for (const Sample& sample : archive) {
      std::set<std::string> views;
      for (const auto& [column, bytes] : sample.members) {
        if (is_image_column(column)) views.insert(view_of(column));
      }
      for (const std::string& view : views) ++samples_with[view];
      samples += !views.empty();
    }
  }
  const auto is_in_all = [&](const auto& view) { return view.second == samples; };
  const auto is_numbered = [](const auto& view) {
    return view.first.find_first_of("0123456789") != std::string::npos;
  };
  return samples_with.size() > 1 &&
         (std::ranges::none_of(samples_with, is_in_all) ||
          std::ranges::count_if(samples_with, is_numbered) >= std::max<int64_t>(samples, 2));
}

/// Each image is a sample, with the files whose names begin as its own does.
std::vector<Sample> by_images(const std::vector<Sample>& samples) {
  std::vector<Member> files;
  std::unordered_set<std::string> stems;
  for (const Sample& sample : samples) {
    for (const auto& [column, bytes] : sample.members) {
      const std::string& name = files.emplace_back(sample.key + '.' + column, bytes).first;
      if (is_image_column(column)) stems.insert(name.substr(0, name.rfind('.')));
    }
  }
  std::ranges::sort(files, {}, [](const Member& file) { return file.second.begin; });
  Grouping grouping;
  for (const auto& [name, bytes] : files) {
    const size_t first = name.find('.', name.rfind('/') + 1);
    size_t dot = name.rfind('.');
    while (dot > first && !stems.contains(name.substr(0, dot))) dot = name.rfind('.', dot - 1);
    grouping.add(name, dot, bytes);
  }
  return std::move(grouping.samples);
}

/// Gives the columns their final names.
void name_columns(Archives& archives, const std::vector<DataFile>& files) {
  std::map<std::string, std::set<std::string>> formats;
  std::set<std::string> crowded;
  for (size_t index = 0; index < archives.size(); ++index) {
    for (Sample& sample : archives[index]) {
      std::set<std::string> columns = {"__key__"};
      std::set<std::string> views;
      for (auto& [column, bytes] : sample.members) {
        column = to_utf8(lower_case(column));
        if (!columns.insert(column).second) {
          fail("{}: sample \"{}\" has two files for \"{}\"", files[index].path.native(), sample.key,
               column);
        }
        if (!is_image_column(column)) continue;
        formats[view_of(column)].insert(column);
        if (!views.insert(view_of(column)).second) crowded.insert(view_of(column));
      }
    }
  }
  std::erase_if(formats, [&](const auto& view) { return view.second.size() == 1; });
  for (std::vector<Sample>& archive : archives) {
    for (size_t index = 0; !formats.empty() && index < archive.size(); ++index) {
      Sample& sample = archive[index];
      for (auto& [column, bytes] : sample.members) {
        const std::string view = view_of(column);
        if (!is_image_column(column) || !formats.contains(view)) continue;
        if (!crowded.contains(view)) {
          column = view + std::string(kMixedImages);
        } else if (column == view + "jpeg" && formats[view].contains(view + "jpg") &&
                   !sample.find(view + "jpg")) {
          column = view + "jpg";
        }
      }
    }
  }
}

/// A sample with no image is a row with a null, unless it is a note such as README.txt, which has
/// none of the others' columns, or is half of a sample in another archive.
void drop_notes(Archives& archives, const std::vector<DataFile>& files, Omissions& left_out) {
  std::unordered_map<std::string, size_t> imageless;
  std::set<std::string> columns;
  for (size_t index = 0; index < archives.size(); ++index) {
    for (const Sample& sample : archives[index]) {
      if (!has_image(sample)) {
        imageless[sample.key] = index;
        continue;
      }
      for (const auto& [column, bytes] : sample.members) columns.insert(column);
    }
  }
  if (imageless.empty() || columns.empty()) return;
  for (size_t index = 0; index < archives.size(); ++index) {
    for (const Sample& sample : archives[index]) {
      if (const auto half = imageless.find(sample.key);
          half != imageless.end() && has_image(sample)) {
        fail(
            "sample \"{}\" has its image in {} and other files in {}; put each sample's files in "
            "one archive",
            sample.key, files[index].path.native(), files[half->second].path.native());
      }
    }
    std::erase_if(archives[index], [&](const Sample& sample) {
      const auto is_known = [&](const Member& member) { return columns.contains(member.first); };
      if (std::ranges::any_of(sample.members, is_known)) return false;
      for (const auto& [column, bytes] : sample.members)
        left_out.add("a." + column, "in an archive, with no image");
      return true;
    });
  }
}

}  // namespace

const Range* Sample::find(const std::string& column) const {
  const auto found = std::ranges::find(members, column, &Member::first);
  return found == members.end() ? nullptr : &found->second;
}

bool is_image_column(const std::string& column) {
  return column.substr(column.rfind('.') + 1) == kMixedImages || has_image_extension("a." + column);
}

Archives read_samples(const std::vector<DataFile>& archives, Omissions& left_out) {
  Archives found(archives.size());
  std::vector<std::vector<std::string>> skipped(archives.size());
  const bool is_remote =
      std::ranges::any_of(archives, [](const DataFile& file) { return file.remote != nullptr; });
  for_each_blocking(std::ssize(found), is_remote ? kRemoteRequests : 1, [&](int64_t index) {
    try {
      found[index] = by_first_dot(archives[index], skipped[index]);
    } catch (...) {
      rethrow_as_error(archives[index].path.native());
    }
  });
  for (const std::vector<std::string>& names : skipped) {
    for (const std::string& name : names)
      left_out.add(name, "in an archive, but a link or no sample's");
  }
  if (dots_are_in_names(found)) {
    for (std::vector<Sample>& samples : found) samples = by_images(samples);
  }
  name_columns(found, archives);
  drop_notes(found, archives, left_out);
  return found;
}

}  // namespace smalti::dataset
