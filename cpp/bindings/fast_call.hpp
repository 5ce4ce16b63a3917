// Functions that take Python objects as they come. pybind11's dispatcher needs 100 to 500 ns for
// eight arguments with keywords, several times the likelihood of a short sequence.
#pragma once

#include <array>

#include "bindings/arrays.hpp"

namespace cohawkes {

// Signature has `names`, an array of argument names, and `required`, how many lack the default
// None.
template <class Signature, auto function>
class FastCall {
 public:
  static void define(py::module_& module, const char* name, const char* doc) {
    for (std::size_t j = 0; j < kCount; ++j)
      keys_[j] = PyUnicode_InternFromString(Signature::names[j]);
    static std::string text = std::string(name) + "(";
    for (std::size_t j = 0; j < kCount; ++j) {
      text += std::string(j ? ", " : "") + Signature::names[j] +
              (j < Signature::required ? "" : "=None");
    }
    text += std::string(")\n--\n\n") + doc;
    static PyMethodDef definition{
        name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(&call)),
        METH_FASTCALL | METH_KEYWORDS, text.c_str()};
    module.attr(name) = py::reinterpret_steal<py::object>(
        PyCFunction_NewEx(&definition, module.ptr(), module.attr("__name__").ptr()));
  }

 private:
  static constexpr std::size_t kCount = Signature::names.size();
  static inline std::array<PyObject*, kCount> keys_;

  static PyObject* call(PyObject*, PyObject* const* given, Py_ssize_t n_positional,
                        PyObject* keywords) {
    try {
      if (std::size_t(n_positional) > kCount) throw py::type_error("too many arguments");
      std::array<py::handle, kCount> arguments;
      for (Py_ssize_t j = 0; j < n_positional; ++j) arguments[j] = given[j];
      for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); ++k) {
        PyObject* key = PyTuple_GET_ITEM(keywords, k);
        auto place = std::ranges::find(keys_, key);
        if (place == keys_.end()) {
          place = std::ranges::find_if(
              keys_, [&](PyObject* name) { return PyUnicode_Compare(name, key) == 0; });
        }
        if (place == keys_.end() || arguments[place - keys_.begin()]) {
          throw py::type_error("unknown or repeated argument " + std::string(py::repr(key)));
        }
        arguments[place - keys_.begin()] = given[n_positional + k];
      }
      for (std::size_t j = 0; j < kCount; ++j) {
        if (arguments[j]) continue;
        if (j < Signature::required)
          throw py::type_error(std::string("missing argument ") + Signature::names[j]);
        arguments[j] = Py_None;
      }
      return std::apply(function, arguments).release().ptr();
    } catch (...) {
      py::detail::try_translate_exceptions();
      return nullptr;
    }
  }
};

}  // namespace cohawkes
