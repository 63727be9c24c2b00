#include "dataset/source.h"

#include <arrow/array/array_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/buffer.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/exec.h>
#include <arrow/io/interfaces.h>

#include <algorithm>

#include "base/fail.h"
#include "base/keyed_random.h"
#include "base/limits.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {
namespace {

namespace fs = std::filesystem;

Cell refused(const std::string& name) {
  return {.error = fmt::format("the image has no bytes, and \"{}\" is not inside the dataset's "
                               "folder; --image-root (image_root= in Python) names another",
                               name)};
}

Cell read_remote_name(const DataFile& table, const std::string& name, arrow::MemoryPool* pool) {
  const std::string root = table.path.native().substr(0, table.root_length);
  const size_t scheme = root.find("://") + 3;
  bool inside = false;
  for (const std::string& base : {table.path.parent_path().native() + '/', root}) {
    const std::string joined = is_uri(name) ? name : base + name;
    if (!joined.starts_with(root)) continue;
    const std::string path =
        root.substr(0, scheme) + fs::path(joined.substr(scheme)).lexically_normal().native();
    if (!path.starts_with(root)) continue;
    inside = true;
    if (const auto file = table.find(path)) return read_file(*file, pool);
  }
  return inside ? Cell{.error = fmt::format("there is no file \"{}\"", name)} : refused(name);
}

}  // namespace

std::pair<Cell, std::byte*> new_cell(int64_t bytes, arrow::MemoryPool* pool) {
  std::shared_ptr<arrow::Buffer> buffer = value_of(arrow::AllocateBuffer(bytes, pool));
  const std::span room = buffer->mutable_span_as<std::byte>();
  return {{.bytes = room, .owner = std::move(buffer), .is_alone = true}, room.data()};
}

Cell copy_to_cell(std::span<const std::byte> bytes, arrow::MemoryPool* pool) {
  auto [cell, out] = new_cell(std::ssize(bytes), pool);
  std::copy(bytes.begin(), bytes.end(), out);
  return std::move(cell);
}

Columns Columns::slice(int64_t first, int64_t count) const {
  Columns part{count};
  for (const auto& array : arrays) part.arrays.push_back(array->Slice(first, count));
  return part;
}

Columns Columns::take(const std::vector<int64_t>& indices) const {
  Columns taken{std::ssize(indices)};
  const arrow::Int64Array positions(taken.rows, arrow::Buffer::Wrap(indices));
  arrow::compute::ExecContext context(arrow::system_memory_pool());
  for (const auto& array : arrays) {
    auto result = arrow::compute::Take(*array, positions, arrow::compute::TakeOptions(), &context);
    if (result.status().IsNotImplemented()) {  // as for views of strings
      arrow::ArrayVector rows_taken;
      for (const int64_t index : indices) rows_taken.push_back(array->Slice(index, 1));
      result = arrow::Concatenate(rows_taken, context.memory_pool());
    }
    taken.arrays.push_back(value_of(std::move(result)));
  }
  return taken;
}

Columns Columns::join(std::span<const Columns> parts) {
  if (parts.size() == 1) return parts.front();
  Columns joined;
  for (const Columns& part : parts) joined.rows += part.rows;
  for (size_t column = 0; column < parts.front().arrays.size(); ++column) {
    arrow::ArrayVector pieces;
    for (const Columns& part : parts) pieces.push_back(part.arrays[column]);
    joined.arrays.push_back(value_of(arrow::Concatenate(pieces, arrow::system_memory_pool())));
  }
  return joined;
}

bool Contents::is_remote() const {
  return std::ranges::any_of(files, [](const DataFile& file) { return file.remote != nullptr; });
}

int64_t Contents::block_of(int64_t row) const {
  if (blocks.empty()) return row;
  return std::ranges::upper_bound(blocks, row, {}, &Range::end) - blocks.begin();
}

uint64_t Source::fingerprint() const {
  uint64_t hash = 0;
  const auto add = [&](int64_t value) { hash = scramble(hash ^ static_cast<uint64_t>(value)); };
  for (const DataFile& file : files()) {
    for (const fs::path name = file.path.filename(); const char letter : name.native()) {
      add(static_cast<uint8_t>(letter));
    }
    add(file.stamp.bytes);
  }
  for (const Range rows : selected()) {
    add(rows.begin);
    add(rows.end);
  }
  return hash;
}

Cell read_file(const DataFile& file, arrow::MemoryPool* pool) {
  const auto room_for = [&](int64_t size) {
    check_limit(Limit::kTensorBytes, size, "the file");
    return new_cell(size, pool);
  };
  if (file.remote) {
    // A failure of the network says nothing of the row, so it must not be skipped as one.
    const auto [cell, out] = room_for(file.stamp.bytes);
    const auto got = file.open()->ReadAt(0, file.stamp.bytes, out);
    if (got.ValueOr(-1) == file.stamp.bytes) return cell;
    fail<FileError>("cannot read {}: {}", file.path.native(),
                    got.ok() ? "it has become shorter" : got.status().message());
  }
  try {
    const File opened(file.path);
    const auto [cell, out] = room_for(opened.size());
    opened.read_at(0, {out, cell.bytes.size()});
    return cell;
  } catch (const Error& error) {
    return {.error = error.what()};
  }
}

Cell read_named_file(const DataFile& table, const std::string& name, const fs::path& image_root,
                     arrow::MemoryPool* pool) {
  if (name.find('\0') != std::string::npos) return refused(name);
  if (table.remote && image_root.empty()) return read_remote_name(table, name, pool);
  const std::string local = name.starts_with("file:///") ? without_file_scheme(name) : name;
  if (is_uri(local)) {
    return {.error = fmt::format("the image has no bytes, and \"{}\" is no local path", name)};
  }
  std::vector<fs::path> folders;
  if (!image_root.empty()) folders.push_back(image_root);
  if (!table.remote) folders.insert(folders.end(), {table.path.parent_path(), table.root()});
  std::error_code error;
  fs::path path;
  for (const fs::path& folder : folders) {
    if (path = folder / local; fs::exists(path, error)) break;
  }
  path = fs::weakly_canonical(path, error);
  if (error) return refused(name);
  for (const fs::path& folder : {image_root, table.remote ? fs::path() : table.root()}) {
    const fs::path root = fs::canonical(folder, error) / "";
    if (!error && path.native().starts_with(root.native())) return read_file({path}, pool);
  }
  return refused(name);
}

}  // namespace smalti::dataset
