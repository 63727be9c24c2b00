#pragma once

namespace smalti::ops {

/// What a plan is for. The CPU calls a step's `run`, and a device reads its `work`.
enum class Processor { kCpu, kDevice };

}  // namespace smalti::ops
