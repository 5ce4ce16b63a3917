#if __has_include(<pthread.h>) && !defined(_WIN32)
#include <pthread.h>
#define COHAWKES_CAN_FORK
#endif

#include "bindings/arrays.hpp"
#include "core/parallel.hpp"

PYBIND11_MODULE(COHAWKES_MODULE, module) {
  using namespace cohawkes;
  check_interrupt = [] {
    py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  };
#if defined(_OPENMP) && defined(COHAWKES_CAN_FORK)
  // A forked child would wait for ever on the parent's pool of threads.
#ifdef KMP_VERSION_MAJOR
  // LLVM's runtime keeps its pool through a pause, and scikit-learn turns off its own remedy.
  pthread_atfork(nullptr, nullptr, [] { threads_are_lost = true; });
#else
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
#endif
  module.def("get_num_threads", &max_threads, R"(The number of threads that kernels use.

Returns
-------
int
    For kernels called from this thread.
)");
  module.def(
      "set_num_threads",
      [](int n) {
        if (n < 1 || n > 1024) fail("n=", n, " must lie between 1 and 1024");
#ifdef _OPENMP
        omp_set_num_threads(n);
#endif
      },
      "n"_a, R"(Set the number of threads for kernels called from this thread.

Parameters
----------
n : int
    Results do not depend on it.
)");

  bind_data(module);
  bind_likelihood(module);
  bind_adaptation(module);
  bind_prediction(module);
  bind_graph(module);
  bind_cascade(module);
  bind_cascade_prediction(module);
}
