// What the handles of mxnet-cpp/ point to.
#pragma once

#include <atomic>

#include "base/fail.h"
#include "capi/mxnet/network.h"
#include "mxnet-cpp/symbol.h"

namespace mxnet::cpp {

struct NDArray::State {
  smalti::Tensor tensor;
  Context context;
  /// Counts the writes to the elements, through any view, so that an executor sees new weights.
  std::shared_ptr<std::atomic<uint64_t>> writes = std::make_shared<std::atomic<uint64_t>>(0);

  static NDArray wrap(State state) {
    NDArray array;
    array.state_ = std::make_shared<State>(std::move(state));
    return array;
  }
  static State* find(const NDArray& array) { return array.state_.get(); }
  static State& of(const NDArray& array) {
    if (!array.state_) throw dmlc::Error("the NDArray is a handle to nothing");
    return *array.state_;
  }

  smalti::Tensor& to_write() {
    ++*writes;
    return tensor;
  }
};

struct Symbol::State {
  std::shared_ptr<const smalti::import::mxnet::Symbol> graph;
  std::vector<smalti::import::mxnet::Entry> heads;

  static Symbol wrap(State state) {
    Symbol symbol;
    symbol.state_ = std::make_shared<const State>(std::move(state));
    return symbol;
  }
  static const State& of(const Symbol& symbol) {
    if (!symbol.state_) throw dmlc::Error("the Symbol is empty");
    return *symbol.state_;
  }
};

}  // namespace mxnet::cpp

namespace smalti::capi {

/// Throws what MXNet's callers catch.
template <class Work>
auto as_mxnet(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw dmlc::Error(error.what());
  }
}

}  // namespace smalti::capi
