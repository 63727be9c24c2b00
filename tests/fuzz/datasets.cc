#include <arrow/buffer.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <numeric>

#include "dataset/blobs/blob_codec.h"
#include "dataset/blobs/npy.h"
#include "dataset/opening/survey.h"
#include "dataset/parquet/page_bytes.h"
#include "dataset/petastorm/petastorm.h"
#include "dataset/schema/inferred_fields.h"
#include "dataset/source.h"
#include "dataset/sources/mil_files.h"
#include "dataset/sources/tar_index.h"
#include "dataset/sources/text_tables.h"
#include "dataset/storage/buffer_pool.h"
#include "fuzz/targets.h"
#include "smalti/error.h"

namespace smalti::fuzz {
namespace {

/// Makes the checksum of each block right that is marked as a header.
std::string mended_tar(std::string_view file) {
  constexpr size_t kBlock = 512, kChecksum = 148, kMagic = 257;
  std::string mended(file);
  for (size_t at = 0; at + kBlock <= mended.size(); at += kBlock) {
    if (mended.compare(at + kMagic, 5, "ustar") != 0) continue;
    mended.replace(at + kChecksum, 8, 8, ' ');
    const auto* block = reinterpret_cast<const uint8_t*>(&mended[at]);
    mended.replace(at + kChecksum, 7,
                   fmt::format("{:06o}{}", std::accumulate(block, block + kBlock, 0), '\0'));
  }
  return mended;
}

dataset::DataFile file_of(std::string_view file) {
  static const int descriptor = memfd_create("dataset", 0);
  if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, file.data(), file.size(), 0) < 0)
    std::abort();
  const std::string path = fmt::format("/proc/self/fd/{}", descriptor);
  return {.path = path, .name = path, .stamp = stamp_of(path)};
}

void read_all(decltype(&dataset::open_tars) open, std::string_view file) {
  constexpr int64_t kMostRows = 100;
  const auto contents = std::make_shared<dataset::Contents>();
  contents->files = {file_of(file)};
  const auto source = open(contents);
  for (const dataset::Field& field : dataset::fields_of(*source)) {
    dataset::BufferPool pool;
    const auto plain = source->read_columns({{field.name}});
    const auto blobs = field.kind() == dataset::Field::Kind::kPlain
                           ? nullptr
                           : source->read_blobs({field.name}, &pool);
    for (int64_t row = 0; row < std::min(source->rows(), kMostRows); ++row) {
      blobs ? void(blobs->at(row)) : void(plain->at(row, 1));
    }
  }
}

}  // namespace

void pickle(std::string_view bytes) {
  try {
    dataset::indexes_to_json(bytes);
  } catch (const Error&) {
    dataset::unischema_to_json(bytes);
    dataset::fields_of_unischema(bytes);
  }
}

void npy(std::string_view bytes) {
  const std::string unpacked = dataset::is_npz(bytes) ? dataset::from_npz(bytes) : "";
  const dataset::NpyArray array(dataset::is_npz(bytes) ? unpacked : bytes);
  const dataset::Field field = {"", array.dtype, std::nullopt, "ndarray"};
  const dataset::Blob blob = {std::as_bytes(std::span(bytes))};
  dataset::decoding_bytes(field, blob);
  dataset::decode_blob(field, blob);
}

void tar(std::string_view bytes) { read_all(dataset::open_tars, mended_tar(bytes)); }

void tar_index(std::string_view bytes) {
  const dataset::TarIndex index = dataset::TarIndex::parse(bytes);
  for (int64_t sample = 0; sample < index.size(); ++sample) index.at(sample);
}

void zip(std::string_view bytes) {
  dataset::Listing listing = {.files = {file_of(bytes)}};
  dataset::Omissions left_out;
  for (const dataset::DataFile& file :
       dataset::survey(listing, dataset::Format::kZip, left_out).files)
    dataset::loaded(dataset::file_blob(file, arrow::system_memory_pool()));
}

void csv(std::string_view bytes) {
  dataset::expand_braces(bytes.substr(0, 12), "/nowhere");
  dataset::with_types(dataset::read_text_table(file_of(bytes)));
}

void mil(std::string_view bytes) { dataset::read_mil(bytes); }

void page(std::string_view bytes) {
  constexpr int64_t kZstdSize = 300;
  auto stored = dataset::page_in_memory(arrow::Buffer::FromString(std::string(bytes)));
  arrow::MemoryPool* pool = arrow::system_memory_pool();
  const auto body = bytes.starts_with("\x28\xB5")
                        ? dataset::zstd_page(std::move(stored), 0, kZstdSize, pool)
                        : dataset::snappy_page(std::move(stored), 0, pool);
  for (int64_t end = 1; body && end <= body->size(); end += 1 + end / 3)
    dataset::loaded(body->locate(end / 2, end - end / 2));
  if (body) body->view(0, 1);
}

void parquet(std::string_view bytes) { read_all(dataset::open_parquet, bytes); }

}  // namespace smalti::fuzz
