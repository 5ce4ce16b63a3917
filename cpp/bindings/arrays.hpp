// Checked conversion between Python objects and the kernels' array views.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <initializer_list>
#include <memory>
#include <string>

#include "core/sequences.hpp"

namespace cohawkes {

namespace py = pybind11;
using namespace py::literals;

inline constexpr Index kAny = -1;

template <class Sizes>
std::string shape_text(const Sizes& sizes) {
  std::string text;
  for (const Index size : sizes) {
    text += (text.empty() ? "" : ", ") + (size == kAny ? "any" : std::to_string(size));
  }
  return "(" + text + (std::size(sizes) == 1 ? ",)" : ")");
}

[[noreturn, gnu::noinline]] inline void fail_range(const char* name, Index place, double value,
                                                   double low, double high) {
  fail(name, place < 0 ? "" : "[" + std::to_string(place) + "]", "=", value, " must lie between ",
       low, " and ", high);
}

// An argument as a contiguous, aligned array of T. It is copied only if it is not one already.
template <class T>
class Input {
 public:
  Input() = default;

  Input(const char* name, py::handle value) : name_(name) {
    const auto array = py::reinterpret_borrow<py::array>(owner_ = as_exact(value));
    shape_ = {array.shape(), static_cast<std::size_t>(array.ndim())};
    data_ = static_cast<const T*>(array.data());
    size_ = array.size();
  }

  Input(const char* name, py::handle value, std::initializer_list<Index> shape)
      : Input(name, value) {
    if (!std::equal(shape.begin(), shape.end(), shape_.begin(), shape_.end(),
                    [](Index wanted, Index given) { return wanted == kAny || wanted == given; })) {
      fail(name, " must have shape ", shape_text(shape), ", not ", shape_text(shape_));
    }
  }

  // Checks that every value lies in [low, high].
  Input within(T low, T high) && {
    Index outside = 0;
    for (const T x : span()) outside += !(low <= x) | !(x <= high);
    for (Index j = 0; outside > 0 && j < size_; ++j) {
      if (low <= data_[j] && data_[j] <= high) continue;
      fail_range(name_, shape_.empty() ? -1 : j, double(data_[j]), double(low), double(high));
    }
    return std::move(*this);
  }

  const T* data() const { return data_; }
  Index size() const { return size_; }
  Index ndim() const { return std::ssize(shape_); }
  Index shape(int axis) const { return shape_[axis]; }
  std::span<const T> span() const { return {data_, static_cast<std::size_t>(size_)}; }
  const T& operator[](Index j) const { return data_[j]; }
  const py::object& object() const { return owner_; }

 private:
  using Exact = py::array_t<T, py::array::c_style | py::array::forcecast>;

  py::object as_exact(py::handle value) const {
    const py::array given = py::array::ensure(value);
    const std::string kinds = std::is_integral_v<T> ? "iu" : "biuf";
    if (!given || (given.size() > 0 && kinds.find(given.dtype().kind()) == std::string::npos)) {
      throw py::type_error(std::string(name_) + " must be an array of " +
                           (std::is_integral_v<T> ? "integers" : "real numbers"));
    }
    const py::array exact = py::isinstance<Exact>(given) ? given : Exact(given);
    if (std::is_integral_v<T> && !exact.is(given) &&
        !exact.attr("__eq__")(given).attr("all")().cast<bool>()) {
      fail(name_, " holds an integer that does not fit in ", 8 * sizeof(T), " bits");
    }
    if (reinterpret_cast<std::uintptr_t>(exact.data()) % alignof(T)) return exact.attr("copy")();
    return exact;
  }

  const char* name_ = "";
  py::object owner_;
  std::span<const py::ssize_t> shape_;
  const T* data_ = nullptr;
  Index size_ = 0;
};

// An argument that is one number or a vector of them. A Python float makes no array.
class Numbers {
 public:
  Numbers(const char* name, py::handle value) : name_(name) {
    if (PyFloat_Check(value.ptr())) {
      single_ = PyFloat_AS_DOUBLE(value.ptr());
    } else if (!value.is_none()) {
      array_ = Input<double>(name, value);
      if (array_.ndim() > 1) fail(name, " must be a number or a vector, not ", array_.ndim(), "-D");
    } else {
      absent_ = true;
    }
  }

  bool is_scalar() const { return !absent_ && array_.ndim() == 0; }
  Index size() const { return absent_ ? 0 : is_scalar() ? 1 : array_.size(); }
  const double* data() const {
    return absent_ ? nullptr : array_.object() ? array_.data() : &single_;
  }

  // Checks that the argument is given, and that every value lies in [low, high].
  const Numbers& within(double low, double high) const {
    if (absent_) throw py::type_error(std::string(name_) + " must be a number, not None");
    for (Index j = 0; j < size(); ++j) {
      if (low <= data()[j] && data()[j] <= high) continue;
      fail_range(name_, is_scalar() ? -1 : j, data()[j], low, high);
    }
    return *this;
  }

  PerSequence per_sequence(Index n) const {
    if (absent_ || is_scalar()) return {data(), 0};
    if (size() != n) fail(name_, " has ", size(), " values for ", n, " sequences");
    return {data(), 1};
  }

 private:
  const char* name_;
  Input<double> array_;
  double single_ = 0;
  bool absent_ = false;
};

// A new array, with the pointer that a kernel fills once the GIL is released.
template <class T = double>
struct Output {
  py::array array;
  T* data;

  explicit Output(std::initializer_list<py::ssize_t> shape)
      : array(py::array_t<T>(std::vector<py::ssize_t>(shape))),
        data(static_cast<T*>(array.mutable_data())) {}
};

inline py::array new_array(std::initializer_list<py::ssize_t> shape, const double* values) {
  Output<> result(shape);
  std::copy_n(values, result.array.size(), result.data);
  return std::move(result.array);
}

struct Schedule;
struct Segments;

// The Python type Sequences: windows checked once, over times that it keeps alive.
struct HeldSequences {
  py::object owner;
  Sequences view;
  mutable std::shared_ptr<const Schedule> schedule = nullptr;
  mutable std::shared_ptr<const Segments> segments = nullptr;  // for the decays last used
};

HeldSequences hold_sequences(py::handle times, py::handle offsets, py::handle start, py::handle end,
                             py::handle after_start);

void bind_data(py::module_& module);
void bind_likelihood(py::module_& module);
void bind_adaptation(py::module_& module);
void bind_prediction(py::module_& module);
void bind_graph(py::module_& module);
void bind_cascade(py::module_& module);
void bind_cascade_prediction(py::module_& module);

}  // namespace cohawkes
