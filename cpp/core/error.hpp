#pragma once

#include <sstream>
#include <stdexcept>

namespace cohawkes {

// Throws the parts, written one after another, as a message about bad input.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  std::ostringstream message;
  message.precision(15);
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

// Times and parameters stay below this, so that their products cannot overflow.
inline constexpr double kLargest = 1e100;
inline constexpr double kSlowestDecay = 1 / kLargest;
inline constexpr int kMaxScales = 16;

inline int check_scales(const char* name, long long n_scales) {
  if (n_scales < 1 || n_scales > kMaxScales) {
    fail(name, " implies ", n_scales, " time scales; there must be 1 to ", kMaxScales);
  }
  return static_cast<int>(n_scales);
}

}  // namespace cohawkes
