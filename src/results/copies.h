// Groups of near-copies: rows that are linked by cosines of at least a threshold.
//
// Every pair is compared, but mostly by the start of its vectors alone. The product of the starts,
// plus that of the lengths of the rests, is a bound on the cosine. Only pairs that pass it are
// compared whole, so the result is exact.
#pragma once

#include <cmath>

#include "results/vectors.h"

namespace smalti::results {

/// At the `chosen` threshold. Its "groups" come largest first. Each lists its members in order,
/// with their "row" and, as "score", their cosine with the first.
///
/// If there are more than `most_pairs`, it finds all equal vectors, and all copies of as many rows
/// at random as that allows. Those are then its "sample".
Json find_copies(const Vectors& vectors, std::optional<double> chosen,
                 double most_pairs = INFINITY);

/// The same figures, with no more groups and members than a page of so many pictures can show.
Json largest_groups(const Json& copies, size_t pictures);

}  // namespace smalti::results
