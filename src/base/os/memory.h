#pragma once

#include <cstddef>
#include <memory>

namespace smalti {

constexpr size_t kCacheLine = 64;

/// An uninitialised block, aligned to a cache line.
class Memory {
 public:
  Memory() = default;
  /// From the heap, which recycles: for short-lived blocks.
  explicit Memory(size_t bytes);
  /// From the system, in huge pages where it allows: for large blocks that are swept again and
  /// again, such as weights and arenas.
  static Memory resident(size_t bytes);

  /// While one lives, its thread's large blocks all come from the system. The heap would keep
  /// one or two for each thread that ever had one.
  class Unrecycled {
   public:
    Unrecycled();
    Unrecycled(const Unrecycled&) = delete;
    Unrecycled& operator=(const Unrecycled&) = delete;
    ~Unrecycled();
  };

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(block_.get());
  }
  size_t size() const { return block_ ? size_ : 0; }

 private:
  struct Release {
    size_t mapped_bytes;
    void operator()(void* block) const;
  };
  std::unique_ptr<void, Release> block_{nullptr, Release{0}};
  size_t size_ = 0;
};

/// Hands out long-lived blocks side by side, so that middling ones get huge pages too. A slab goes
/// back to the system with the last of its blocks.
class Slabs {
 public:
  std::shared_ptr<void> allocate(size_t bytes);

 private:
  std::shared_ptr<Memory> slab_;
  size_t used_ = 0;
};

}  // namespace smalti
