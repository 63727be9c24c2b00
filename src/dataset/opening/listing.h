// Finding the files that a location stands for, whatever they hold.
#pragma once

#include "dataset/opening/description.h"
#include "dataset/storage/storage.h"

namespace smalti::dataset {

struct Listing {
  enum class Kind { kFile, kFolder, kPattern };

  Kind kind = Kind::kFile;
  /// For messages.
  std::string name;
  Scope scope;
  /// In name order. Only remote ones have their stamps.
  std::vector<DataFile> files;
  /// Below a folder, each with a slash at its end.
  std::vector<std::string> empty_folders;
};

/// Takes a file, a folder or a pattern, as a path or a URI. A relative path starts at `base`.
/// Hidden files and systems' own folders are left out, unless they are named. Throws for a table
/// whose log decides which of its files count.
Listing list_files(const std::filesystem::path& location, const std::filesystem::path& base,
                   Omissions& left_out);

/// Puts the members of these zip files in place of the listing's files, as if each were a folder.
void list_members(Listing& listing, std::vector<DataFile>& zips, Omissions& left_out);

/// The locations that braces stand for, as in a shell: {0..9}, {000..127} or {a,b}. A path that
/// exists stays as it is.
std::vector<std::filesystem::path> expand_braces(const std::filesystem::path& location,
                                                 const std::filesystem::path& base);

/// Whether a system keeps thumbnails, deleted files or unfinished work under this name.
bool is_system_folder(const std::string& name);

}  // namespace smalti::dataset
