// Copies, outliers and neighbours.
#include <algorithm>

#include "results/copies.h"
#include "results/figures.h"
#include "results/least.h"

namespace smalti::results {

Json embedding_figures(const Vectors& vectors, std::optional<double> threshold) {
  // Comparing all pairs is quadratic. These keep the multiplications to about half a minute's
  // worth.
  const double most_pairs = 2e12 / static_cast<double>(vectors.length());
  const int64_t landmark_count =
      std::clamp<int64_t>((int64_t{400} << 30) / vectors.length() / vectors.rows(), 64, 20'000);
  constexpr int64_t kOutliers = 48, kCentres = 12, kNeighbours = 6, kPicturesOfCopies = 600;

  const Least chosen = Least::sample_of(vectors.rows(), landmark_count);
  const std::vector<int64_t> rows = chosen.rows();
  const Matrix landmarks = vectors.pick(rows);
  // Places among the landmarks of those whose neighbours are shown.
  std::vector<int64_t> centres;
  for (const Least::Entry& one : chosen.sorted()) {
    const int64_t place = std::ranges::lower_bound(rows, one.row) - rows.begin();
    if (landmarks.has[place] != 0 && centres.size() < kCentres) centres.push_back(place);
  }

  const Products products({landmarks.values.data(), landmarks.length}, landmarks.rows(),
                          landmarks.length);
  std::vector<Least> lonely(vectors.threads(), Least(kOutliers));
  std::vector<Least> near(vectors.threads() * centres.size(), Least(kNeighbours));
  vectors.scan({0, vectors.rows()}, [&](int64_t first, const Matrix& part, int slot) {
    products.for_each(
        {part.values.data(), part.length}, part.rows(),
        [&](int64_t index, std::span<const float> cosines) {
          if (part.has[index] == 0) return;
          const int64_t row = first + index;
          float nearest = -2;
          for (size_t place = 0; place < cosines.size(); ++place) {
            if (cosines[place] > nearest && rows[place] != row && landmarks.has[place] != 0)
              nearest = cosines[place];
          }
          if (nearest > -2) lonely[slot].offer({nearest, row});
          for (size_t at = 0; at < centres.size(); ++at) {
            if (rows[centres[at]] != row)
              near[slot * centres.size() + at].offer({-cosines[centres[at]], row});
          }
        });
  });
  for (size_t slot = 1; slot < lonely.size(); ++slot) lonely[0].merge(lonely[slot]);
  for (size_t at = centres.size(); at < near.size(); ++at)
    near[at % centres.size()].merge(near[at]);

  Json outliers = Json::array(), neighbours = Json::array();
  for (const Least::Entry& one : lonely[0].sorted())
    outliers.push_back({{"row", one.row}, {"score", std::min(one.rank, 1.0)}});
  for (size_t at = 0; at < centres.size(); ++at) {
    Json& centre =
        neighbours.emplace_back(Json{{"row", rows[centres[at]]}, {"nearest", Json::array()}});
    for (const Least::Entry& one : near[at].sorted())
      centre["nearest"].push_back({{"row", one.row}, {"score", std::min(-one.rank, 1.0)}});
  }
  return {{"length", vectors.length()},
          {"duplicates",
           largest_groups(find_copies(vectors, threshold, most_pairs), kPicturesOfCopies)},
          {"outliers_among", rows.size()},
          {"outliers", std::move(outliers)},
          {"neighbours", std::move(neighbours)}};
}

}  // namespace smalti::results
