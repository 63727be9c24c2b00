// From a schedule's steps to kernels and products.
#pragma once

#include "cuda/blas.h"
#include "cuda/kernels/indexing.h"
#include "ops/framework/schedule.h"

namespace smalti::cuda {

bool supports(const ops::Step& step);

/// The memory that a step needs beside its operands.
size_t scratch_bytes_for(const ops::Step& step);

/// Queues a step. The call's buffers and scratch are on the GPU, and so is `bad_index`.
void enqueue(const ops::Step& step, const ops::Call& call, const Stream& stream, const Blas& blas,
             BadIndex* bad_index);

}  // namespace smalti::cuda
