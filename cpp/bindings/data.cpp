#include <array>

#include "bindings/arrays.hpp"
#include "core/grouping.hpp"

namespace cohawkes {

HeldSequences hold_sequences(py::handle times_in, py::handle offsets_in, py::handle start_in,
                             py::handle end_in, py::handle after_start_in) {
  const Input<double> times("times", times_in, {kAny});
  const Index whole[] = {0, times.size()};
  const auto given =
      offsets_in.is_none() ? Input<Index>() : Input<Index>("offsets", offsets_in, {kAny});
  const std::span<const Index> offsets = offsets_in.is_none() ? whole : given.span();
  const Index n = std::ssize(offsets) - 1;
  const Numbers start("start", start_in), end("end", end_in), after("after_start", after_start_in);
  return {times.object(), make_sequences(times.span(), offsets, start.per_sequence(n),
                                         end.per_sequence(n), after.per_sequence(n))};
}

namespace {

template <auto field>
py::array column(const HeldSequences& held) {
  Output<std::remove_cvref_t<decltype(Window{}.*field)>> values({held.view.size()});
  for (Index i = 0; i < held.view.size(); ++i) values.data[i] = held.view.windows[i].*field;
  return values.array;
}

py::tuple to_state(const HeldSequences& held) {
  return py::make_tuple(held.owner, column<&Window::begin>(held), column<&Window::first>(held),
                        column<&Window::stop>(held), column<&Window::start>(held),
                        column<&Window::end>(held));
}

HeldSequences from_state(const py::tuple& state) {
  const Input<double> times("times", state[0], {kAny});
  const auto begin = Input<Index>("begin", state[1], {kAny}).within(0, times.size());
  const Index n = begin.size();
  const Input<Index> first("first", state[2], {n});
  const auto stop = Input<Index>("stop", state[3], {n}).within(0, times.size());
  const auto start = Input<double>("start", state[4], {n}).within(-kLargest, kLargest);
  const auto end = Input<double>("end", state[5], {n}).within(-kLargest, kLargest);
  HeldSequences held{times.object(), {times.span(), {}}};
  for (Index i = 0; i < n; ++i) {
    if (begin[i] > first[i] || first[i] > stop[i] || start[i] > end[i]) {
      fail("the window of sequence ", i, " is not in order");
    }
    const Index length = stop[i] - begin[i];
    check_sorted("times", times.span().subspan(begin[i], length), std::array{Index{0}, length});
    held.view.windows.push_back({begin[i], first[i], stop[i], start[i], end[i]});
  }
  return held;
}

HeldSequences take(const HeldSequences& held, py::handle index_in) {
  const auto index = Input<Index>("index", index_in, {kAny}).within(0, held.view.size() - 1);
  HeldSequences result{held.owner, {held.view.times, {}}};
  result.view.windows.reserve(index.size());
  for (const Index i : index.span()) result.view.windows.push_back(held.view.windows[i]);
  return result;
}

py::tuple split_all(const HeldSequences& held, py::handle at_in, bool inclusive) {
  const Numbers given("at", at_in);
  const PerSequence at = given.within(-kInfinity, kInfinity).per_sequence(held.view.size());
  HeldSequences past{held.owner, held.view}, future{held.owner, held.view};
  for (Index i = 0; i < held.view.size(); ++i) {
    std::tie(past.view.windows[i], future.view.windows[i]) =
        split(held.view.times.data(), held.view.windows[i], at[i], inclusive);
  }
  return py::make_tuple(std::move(past), std::move(future));
}

py::tuple sort_events(py::handle sequence_in, Index n_sequences, py::handle time_in,
                      py::handle source_in) {
  const auto time = Input<double>("time", time_in, {kAny}).within(-kLargest, kLargest);
  const Index n = time.size();
  const Input<std::int32_t> sequence("sequence", sequence_in, {n});
  if (n_sequences < 0 || n_sequences > INT32_MAX) fail("n_sequences=", n_sequences, " is no count");
  const auto group = [&](Index row) { return sequence[row]; };
  Output<Index> offsets({n_sequences + 1});
  Output<> times({n});
  if (source_in.is_none()) {
    {
      py::gil_scoped_release released;
      sort_into_groups(
          n, n_sequences, group, [&](Index row) { return time[row]; }, offsets.data, times.data);
    }
    return py::make_tuple(times.array, offsets.array, py::none());
  }
  const Input<std::int32_t> source("source", source_in, {n});
  Output<std::int32_t> sources({n});
  {
    py::gil_scoped_release released;
    Buffer<std::pair<double, std::int32_t>> rows(n);
    sort_into_groups(
        n, n_sequences, group, [&](Index row) { return std::pair(time[row], source[row]); },
        offsets.data, rows.data());
    for (Index j = 0; j < n; ++j) std::tie(times.data[j], sources.data[j]) = rows[j];
  }
  return py::make_tuple(times.array, offsets.array, sources.array);
}

}  // namespace

void bind_data(py::module_& module) {
  py::class_<HeldSequences>(module, "Sequences", py::module_local(),
                            "Sorted times and their windows, checked once for many calls.")
      .def(py::init(&hold_sequences), "times"_a, "offsets"_a = py::none(), "start"_a = py::none(),
           "end"_a = py::none(), "after_start"_a = py::none())
      .def(py::pickle(&to_state, &from_state))
      .def("__len__", [](const HeldSequences& held) { return held.view.size(); })
      .def_readonly("times", &HeldSequences::owner)
      .def_property_readonly("begin", &column<&Window::begin>)
      .def_property_readonly("first", &column<&Window::first>)
      .def_property_readonly("stop", &column<&Window::stop>)
      .def_property_readonly("start", &column<&Window::start>)
      .def_property_readonly("end", &column<&Window::end>)
      .def("take", &take, "index"_a, "The sequences at these positions, as a view.")
      .def("split", &split_all, "at"_a, "inclusive"_a = false,
           "Views of the past, and of the future given that past.");
  module.def("sort_events", &sort_events, "sequence"_a, "n_sequences"_a, "time"_a,
             "source"_a = py::none(), "Rows in any order as (times, offsets, sources).");
}

}  // namespace cohawkes
