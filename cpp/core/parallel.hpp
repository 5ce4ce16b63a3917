// The one parallel loop. Tasks are cut by the data alone and partial sums are added in task
// order, so no result depends on the number of threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <vector>

#include "core/buffer.hpp"
#include "core/simd.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace cohawkes {

// Set by the host; throws when the user has asked to stop.
inline void (*check_interrupt)() = [] {};

// Set by the host in a forked child that cannot start threads anew.
inline bool threads_are_lost = false;

inline int thread_index() {
#ifdef _OPENMP
  return omp_get_thread_num();
#else
  return 0;
#endif
}

inline int max_threads() {
#ifdef _OPENMP
  return omp_get_max_threads();
#else
  return 1;
#endif
}

// Cheap enough to call every few microseconds, from any thread.
inline void poll_interrupt() {
  using Clock = std::chrono::steady_clock;
  static thread_local Clock::time_point next;
  if (thread_index() != 0) return;
  const auto now = Clock::now();
  if (now < next) return;
  next = now + std::chrono::milliseconds(50);
  check_interrupt();
}

// Calls run(task) for each task in [0, n_tasks). A task should take microseconds or more.
template <class F>
void parallel_for(Index n_tasks, F&& run) {
  if (n_tasks == 1) return run(Index{0});
  std::atomic<Index> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
#ifdef _OPENMP
#pragma omp parallel if (n_tasks > 1 && !threads_are_lost)
#endif
  try {
    for (Index task; !failed && (task = next++) < n_tasks;) {
      run(task);
      poll_interrupt();
    }
  } catch (...) {
    if (!failed.exchange(true)) failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
}

inline Index n_chunks(Index n, Index chunk) { return (n + chunk - 1) / chunk; }

// Calls run(begin, stop) on consecutive ranges of [0, n).
template <class F>
void parallel_ranges(Index n, Index chunk, F&& run) {
  parallel_for(n_chunks(n, chunk),
               [&](Index task) { run(task * chunk, std::min(n, (task + 1) * chunk)); });
}

// total[0, width) = the sum over tasks of what run(task, partial) adds to a zeroed partial.
template <class F>
void parallel_sum(Index n_tasks, Index width, double* total, F&& run) {
  std::fill_n(total, width, 0.0);
  if (n_tasks == 1) return run(Index{0}, total);
  const Index stride = n_chunks(width, 8) * 8 + 8;  // no two tasks write to one cache line
  const Index wave = std::min(n_tasks, std::max<Index>(max_threads(), (1 << 19) / stride));
  Buffer<double> partial(wave * stride);
  for (Index done = 0; done < n_tasks; done += wave) {
    const Index count = std::min(wave, n_tasks - done);
    parallel_for(count, [&](Index slot) {
      std::fill_n(&partial[slot * stride], width, 0.0);
      run(done + slot, &partial[slot * stride]);
    });
    for (Index slot = 0; slot < count; ++slot) {
      for (Index j = 0; j < width; ++j) total[j] += partial[slot * stride + j];
    }
  }
}

}  // namespace cohawkes
