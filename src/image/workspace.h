// Buffers that a thread keeps from one image to the next, since fresh pages cost about as much to
// fault in as to fill with decoded pixels.
#pragma once

#include <array>
#include <cstdint>

#include "base/os/memory.h"

namespace smalti::image {

/// The loan of this thread's buffers, for one image. A thread may hold only one at a time.
class Workspace {
 public:
  enum Use {
    kCompressed,
    kDecoded,
    kConverted,
    kOpaque,
    kGrey,
    kStrip,
    kFirstPass,
    kSecondPass,
    kUses
  };

  Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  /// Frees the buffers if an unusually large image has grown them.
  ~Workspace();

  /// Uninitialised memory, valid until the next request for the same use.
  uint8_t* buffer(Use use, int64_t bytes);

 private:
  std::array<Memory, kUses>& buffers_;
};

}  // namespace smalti::image
