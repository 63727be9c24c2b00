#include "base/fail.h"
#include "results/copies.h"
#include "results/page.h"

namespace smalti::results {

Json duplicates(const Query& query) {
  const Results results(query.results);
  Page page(results, query);
  const Vectors vectors(results, query.column, query.threads);
  Json figures = find_copies(vectors, query.threshold);
  results.add_paths(figures);
  if (page.is_wanted())
    figures["pictures"] =
        page.write("duplicates", {{"duplicates", largest_groups(figures, Page::kMostPictures)}});
  return figures;
}

}  // namespace smalti::results
