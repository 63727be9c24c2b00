#include "mosaic/library/detection.h"

#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>

#include "base/fail.h"
#include "dataset/storage/arrow_errors.h"
#include "results/results.h"
#include "smalti/predict.h"

namespace smalti::mosaic {

void check_detector(Crop crop, bool has_detector) {
  require((crop == Crop::kDetect) == has_detector,
          "the crop \"detect\" and the option detector go together");
}

std::vector<std::vector<Found>> detect(const Photos& photos, const LibraryOptions& options,
                                       Ticker& ticker) {
  const PredictOptions job = {
      .image = photos.column(),
      .keep = std::vector<std::string>(),
      .max_failed = 1,
      .threads = ticker.threads(),
      .on_progress = [&](const smalti::Progress& /*progress*/) { ticker.tick(); },
      .task = "detect"};
  ticker.begin("detections", photos.size());
  PredictStream stream(options.detector.value(), photos.dataset(), options.detector_recipe, job);
  std::vector<std::vector<Found>> found;
  while (const std::optional<ArrowBatch> next = stream.next(ticker.threads())) {
    const auto batch =
        dataset::value_of(arrow::ImportRecordBatch(next->array.get(), next->schema.get()));
    const results::Lists<float> scores(*batch->GetColumnByName("scores"));
    const results::Lists<float> corners(*batch->GetColumnByName("boxes"), /*depth=*/2);
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      std::vector<Found>& boxes = found.emplace_back();
      for (const float* box = corners[row].data(); const float score : scores[row]) {
        boxes.push_back({box[0], box[1], box[2], box[3], score});
        box += 4;
      }
    }
    ticker.count(batch->num_rows());
  }
  return found;
}

}  // namespace smalti::mosaic
