#include "mosaic/search/auction.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace smalti::mosaic {
namespace {

constexpr int64_t kToleranceStep = 6;
/// Above any price, with room to add to it.
constexpr int64_t kPriceless = int64_t{1} << 61;

template <class T>
void push(std::vector<T>& heap, T entry) {
  heap.push_back(entry);
  std::ranges::push_heap(heap, std::greater());
}

template <class T>
T pop(std::vector<T>& heap) {
  std::ranges::pop_heap(heap, std::greater());
  const T lowest = heap.back();
  heap.pop_back();
  return lowest;
}

}  // namespace

void Auction::solve(std::span<const Edge> edges, std::span<const Uses> uses, std::span<Edge> chosen,
                    FunctionRef<void()> tick) {
  const int64_t cells = std::ssize(chosen);
  const size_t row = edges.size() / chosen.size();
  uses_ = uses;
  // No cycle has this many arcs, so a tolerance of one on each cannot add up to a unit of cost.
  scale_ = 2 * cells + 3;
  prices_.assign(uses.size(), 0);
  quotas_.resize(uses.size());
  holders_.resize(uses.size());
  tolerance_ = std::ranges::max(edges, {}, &Edge::cost).cost * scale_ / kToleranceStep;
  do {
    tolerance_ = std::max<int64_t>(tolerance_ / kToleranceStep, 1);
    deal_quotas(cells);
    for (std::vector<Priced>& holders : holders_) holders.clear();
    bidders_.resize(cells);
    std::iota(bidders_.rbegin(), bidders_.rend(), 0);
    for (int64_t bids = 0; !bidders_.empty(); ++bids) {
      if (bids % 64 == 0) tick();
      const int32_t cell = bidders_.back();
      bidders_.pop_back();
      chosen[cell] = bid(cell, edges.subspan(cell * row, row));
      settle(chosen[cell].tile);
    }
  } while (tolerance_ > 1);
}

/// What is left when every tile has its least goes to the dearest.
void Auction::deal_quotas(int64_t cells) {
  spare_.clear();
  for (int32_t tile = 0; tile < std::ssize(uses_); ++tile) {
    cells -= quotas_[tile] = uses_[tile].least;
    if (uses_[tile].most > uses_[tile].least) spare_.emplace_back(prices_[tile], tile);
  }
  std::ranges::sort(spare_, std::greater());
  sink_price_ = spare_.empty() ? 0 : spare_.front().first;
  size_t dealt = 0;
  for (; cells > 0; ++dealt) {
    const auto [price, tile] = spare_[dealt];
    const int64_t more = std::min<int64_t>(cells, uses_[tile].most - uses_[tile].least);
    quotas_[tile] += more;
    cells -= more;
    sink_price_ = price;
  }
  spare_.resize(dealt);
  std::ranges::make_heap(spare_, std::greater());
}

Edge Auction::bid(int32_t cell, std::span<const Edge> row) {
  const int64_t* prices = prices_.data();
  const int64_t scale = scale_;
  Edge choice = row.front();
  int64_t best = kPriceless;
  int64_t second = kPriceless;
  for (const Edge edge : row) {
    const int64_t value = edge.cost * scale + prices[edge.tile];
    if (value >= second) [[likely]]
      continue;
    second = std::max(best, value);
    if (value < best) best = value, choice = edge;
  }
  // With no other choice, the cell stays at any price that can come about.
  if (row.size() == 1) second = best + INT32_MAX * scale;
  push(holders_[choice.tile], {prices[choice.tile] + second - best + 2 * tolerance_, cell});
  return choice;
}

/// Passes a tile's cell too many along, until it finds room or some cell has to bid again.
void Auction::settle(int32_t tile) {
  while (std::ssize(holders_[tile]) > quotas_[tile]) {
    raise_price(tile);
    if (quotas_[tile] == uses_[tile].most || prices_[tile] <= sink_price_) {
      bidders_.push_back(pop(holders_[tile]).second);
      break;
    }
    if (quotas_[tile]++ == uses_[tile].least) list_as_spare(tile);
    tile = take_back_quota();
  }
  if (!holders_[tile].empty() && std::ssize(holders_[tile]) == quotas_[tile]) raise_price(tile);
}

/// As far as its cells, and the sink if it could give more, allow.
void Auction::raise_price(int32_t tile) {
  prices_[tile] = holders_[tile].front().first;
  if (quotas_[tile] < uses_[tile].most) {
    prices_[tile] = std::min(prices_[tile], sink_price_ + tolerance_);
  }
}

void Auction::list_as_spare(int32_t tile) { push(spare_, {prices_[tile], tile}); }

/// From the cheapest tile that can spare some, which it returns.
int32_t Auction::take_back_quota() {
  while (spare_.front().first != prices_[spare_.front().second]) list_as_spare(pop(spare_).second);
  const auto [price, tile] = spare_.front();
  if (price >= sink_price_) sink_price_ = price + tolerance_;
  if (--quotas_[tile] == uses_[tile].least) pop(spare_);
  return tile;
}

}  // namespace smalti::mosaic
