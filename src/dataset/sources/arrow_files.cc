// Arrow's own files and streams, as Hugging Face's save_to_disk writes them. They are mapped, so
// they take memory only where they are read.
#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>

#include "base/fail.h"
#include "base/interruption.h"
#include "base/limits.h"
#include "base/os/mapped_file.h"
#include "dataset/source.h"
#include "dataset/storage/arrow_errors.h"

namespace smalti::dataset {

std::shared_ptr<arrow::Buffer> mapped_buffer(const std::filesystem::path& path) {
  const auto file = std::make_shared<MappedFile>(path);
  return {new arrow::Buffer(file->bytes()), [file](arrow::Buffer* buffer) { delete buffer; }};
}

std::shared_ptr<Source> open_arrow_files(const std::shared_ptr<Contents>& contents) {
  // A compressed file has to be unpacked whole.
  static auto* const kPool =
      new arrow::CappedMemoryPool(arrow::system_memory_pool(), limit_of(Limit::kTensorBytes));
  const arrow::ipc::IpcReadOptions options = {.memory_pool = kPool, .use_threads = false};
  arrow::RecordBatchVector batches;
  std::vector<size_t> files;
  for (const DataFile& file : contents->files) {
    try {
      if (!file.is_local())
        fail<UnsupportedError>("an Arrow file is read in place; copy it to this machine first");
      const auto input = std::make_shared<arrow::io::BufferReader>(mapped_buffer(file.path));
      std::shared_ptr<arrow::Schema> schema;
      const auto read_all = [&](const auto& reader) {
        schema = reader->schema();
        return value_of(reader->ToRecordBatches());
      };
      for (auto& batch :
           file.start(6) == "ARROW1"
               ? read_all(value_of(arrow::ipc::RecordBatchFileReader::Open(input, options)))
               : read_all(value_of(arrow::ipc::RecordBatchStreamReader::Open(input, options)))) {
        Interruption::check();
        check(batch->ValidateFull());
        batches.push_back(std::move(batch));
        files.push_back(&file - contents->files.data());
      }
      if (!contents->schema) contents->schema = schema;
      // Hugging Face's metadata has the names of classes.
      const auto features = [](const arrow::Schema& of) {
        return of.metadata() ? of.metadata()->Get("huggingface").ValueOr("") : "";
      };
      require(schema->Equals(*contents->schema) && features(*schema) == features(*contents->schema),
              "its columns differ from those of {}", contents->files[0].path.native());
    } catch (...) {
      rethrow_as_error(file.path.native());
    }
  }
  return open_batches(contents, std::move(batches), std::move(files));
}

}  // namespace smalti::dataset
