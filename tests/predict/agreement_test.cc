#include "predict/agreement.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace smalti::job {
namespace {

/// Of a thousand samples of errors that are log-normal, as those of trained networks nearly are.
int samples_that_pass(size_t rows, double median, double spread) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> errors(std::log(median), spread);
  int count = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::vector<Agreement> sample(rows);
    for (Agreement& row : sample) row.error = errors(random);
    count += error_bound(sample) <= 0.01;
  }
  return count;
}

TEST(ErrorBound, SeldomPassesWhereOneRowInTwentyWouldFail) {
  for (const double spread : {0.3, 0.6, 1.3}) {
    const double median = 0.01 / std::exp(1.645 * spread);
    EXPECT_LT(samples_that_pass(4, median, spread), 200);
    EXPECT_LT(samples_that_pass(15, median, spread), 25);
    EXPECT_LT(samples_that_pass(32, median, spread), 5);
  }
}

TEST(ErrorBound, PassesErrorsThatAreSmallOrMuchAlike) {
  for (const size_t rows : {1, 4, 15, 64}) {
    EXPECT_GT(samples_that_pass(rows, 0.0003, 0.6), 950);
    EXPECT_GT(samples_that_pass(rows, 0.0012, 0.3), 930);
  }
  const std::vector<Agreement> some_blank = {{0}, {0}, {0}, {1e-4}, {2e-4}, {1e-4}};
  EXPECT_LT(error_bound(some_blank), 0.01);
}

}  // namespace
}  // namespace smalti::job
