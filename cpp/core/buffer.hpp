// A vector for per-event data. First touching a page costs more than most kernels spend on it, so
// resize() leaves new elements unset, and large blocks ask for huge pages, as NumPy's do.
#pragma once

#if __has_include(<sys/mman.h>)
#include <sys/mman.h>
#endif

#include <cstdint>
#include <memory>
#include <vector>

namespace cohawkes {

template <class T>
struct BufferAllocator : std::allocator<T> {
  template <class U>
  struct rebind {
    using other = BufferAllocator<U>;
  };

  T* allocate(std::size_t n) {
    T* block = std::allocator<T>::allocate(n);
#ifdef MADV_HUGEPAGE
    constexpr std::uintptr_t kPage = 4096;
    const auto first = (reinterpret_cast<std::uintptr_t>(block) + kPage - 1) & ~(kPage - 1);
    if (n * sizeof(T) >= 3 << 20)
      madvise(reinterpret_cast<void*>(first), n * sizeof(T) - kPage, MADV_HUGEPAGE);
#endif
    return block;
  }

  template <class U>
  void construct(U* place) {
    ::new (place) U;
  }
};

template <class T>
using Buffer = std::vector<T, BufferAllocator<T>>;

}  // namespace cohawkes
