#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <numeric>

#include "image/codecs/encoder.h"
#include "smalti/dataset.h"
#include "smalti/error.h"

namespace smalti {
namespace {

constexpr int kPhotos = 100;
constexpr int kDamaged = 7;

/// Each photo is filled with its own number.
class ReaderTest : public testing::Test {
 protected:
  ReaderTest() {
    std::filesystem::create_directories(folder_);
    for (int number = 0; number < kPhotos; ++number) {
      Tensor pixels(DType::kUint8, {4, 4, 3});
      std::ranges::fill(pixels.values<uint8_t>(), number);
      std::ofstream(folder_ / (std::to_string(1000 + number) + ".png"))
          << (number == kDamaged ? "damaged" : image::encode(pixels, {image::Encoding::kPng}));
    }
  }
  ~ReaderTest() override { std::filesystem::remove_all(folder_); }

  static std::vector<int> numbers_from(Reader& reader, int64_t most_batches = INT64_MAX) {
    std::vector<int> numbers;
    for (std::optional<Batch> batch; most_batches-- > 0 && (batch = reader.next());) {
      for (const Tensor& row : batch->decoded[0].rows) numbers.push_back(row.values<uint8_t>()[0]);
    }
    return numbers;
  }

  const std::filesystem::path folder_ = testing::TempDir() + "reader" + std::to_string(getpid());
};

TEST_F(ReaderTest, StacksBatchesAndSaysWhichRowIsBad) {
  const Preprocess recipe = Preprocess::parse(R"({"size": 2, "dtype": "uint8"})");
  Reader reader(Dataset::open(folder_), {.preprocess = {{"image", recipe}}, .batch_size = 5});
  const std::optional<Batch> batch = reader.next();
  EXPECT_EQ(batch->decoded[0].stacked->shape(), (Shape{5, 3, 2, 2}));
  EXPECT_TRUE(batch->plain);
  EXPECT_THAT([&] { reader.next(); },
              testing::ThrowsMessage<InvalidInputError>(testing::HasSubstr("1007.png")));
}

TEST_F(ReaderTest, StateGivesTheRestOfAllEpochsUnderAnyThreadsAndBudget) {
  const Dataset dataset = Dataset::open(folder_);
  ReadOptions options = {.batch_size = 9, .shuffle = true, .epochs = 3, .skip_bad_rows = true};
  EXPECT_EQ(Reader::count(dataset, options), 3U * 12);
  Reader unbroken(dataset, options);
  const std::vector<int> all = numbers_from(unbroken);
  EXPECT_EQ(std::accumulate(all.begin(), all.end(), 0),
            3 * (kPhotos * (kPhotos - 1) / 2 - kDamaged));

  for (int64_t taken = 0; taken < 34; ++taken) {
    options.state.clear();
    options.threads = static_cast<int>(1 + taken % 4);
    options.memory_budget = int64_t{1000} << taken % 12;
    Reader first(dataset, options);
    std::vector<int> numbers = numbers_from(first, taken);
    options.state = first.state();
    Reader second(dataset, options);
    std::ranges::copy(numbers_from(second), std::back_inserter(numbers));
    EXPECT_EQ(numbers, all) << taken;
    EXPECT_EQ(second.skipped(), 3);
  }
}

}  // namespace
}  // namespace smalti
