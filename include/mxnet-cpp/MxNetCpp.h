// The inference calls of MXNet 1.x's C++ package, served by Smalti. It needs C++11, and
// -lmxnet_predict.
//
// Every call has finished when it returns, so the waits do nothing. A call that fails, and any
// call for training, throws dmlc::Error.
#pragma once

#include "mxnet-cpp/base.h"
#include "mxnet-cpp/executor.h"
#include "mxnet-cpp/logging.h"
#include "mxnet-cpp/ndarray.h"
#include "mxnet-cpp/optimizer.h"
#include "mxnet-cpp/symbol.h"
