#pragma once

namespace smalti::ops {

class Lowering;
struct ConvShape;
struct MatrixProduct;

/// What a schedule is made for. This class is the CPU, which calls each step's `run`. A device
/// derives from it, reads each step's `work`, and lowers products for its own library.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Whether it has the CPU's fused and quantised kernels, and can read a mapped file.
  virtual bool is_cpu() const { return true; }

  /// Emits the steps of a Conv node.
  virtual void convolve(Lowering& op, const ConvShape& shape) const;
  virtual void multiply(Lowering& op, MatrixProduct product) const;
};

const Backend& cpu_backend();

}  // namespace smalti::ops
