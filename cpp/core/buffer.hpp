// A vector for per-event data. First touching a page costs more than most kernels spend on it, so
// resize() leaves new elements unset, and large blocks ask for huge pages, as NumPy's do.
#pragma once

#if __has_include(<sys/mman.h>)
#include <sys/mman.h>
#endif

#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>
#include <vector>

namespace cohawkes {

template <class T>
struct BufferAllocator : std::allocator<T> {
  template <class U>
  struct rebind {
    using other = BufferAllocator<U>;
  };

  static constexpr std::size_t kHugePage = 2 << 20;

  // A page that would be less than three quarters full is left to small ones.
  static std::size_t huge_bytes(std::size_t n) {
    return (n * sizeof(T) + kHugePage / 4) / kHugePage * kHugePage;
  }

  T* allocate(std::size_t n) {
    if (!huge_bytes(n)) return std::allocator<T>::allocate(n);
    // Arrays that all began on a page's edge would compete for the same sets of the cache.
    static thread_local std::size_t turn = 0;
    const std::size_t shift = ++turn % 64 * 832, bytes = n * sizeof(T) + shift;
    void* block = ::operator new(std::max(bytes, huge_bytes(n)), std::align_val_t(kHugePage));
#ifdef MADV_HUGEPAGE
    madvise(block, huge_bytes(n), MADV_HUGEPAGE);
#endif
    return reinterpret_cast<T*>(static_cast<char*>(block) + shift);
  }

  void deallocate(T* block, std::size_t n) {
    if (!huge_bytes(n)) return std::allocator<T>::deallocate(block, n);
    const std::size_t shift = reinterpret_cast<std::uintptr_t>(block) % kHugePage;
    ::operator delete(reinterpret_cast<char*>(block) - shift, std::align_val_t(kHugePage));
  }

  template <class U>
  void construct(U* place) {
    ::new (place) U;
  }
};

template <class T>
using Buffer = std::vector<T, BufferAllocator<T>>;

}  // namespace cohawkes
