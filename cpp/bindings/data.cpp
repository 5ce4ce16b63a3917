#include <array>

#include "bindings/arrays.hpp"
#include "core/dictionary.hpp"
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

// Logs often come sorted. Unlike a sort, this takes no branch at the end of each sequence.
bool copy_if_sorted(std::span<const std::int32_t> sequence, const double* time,
                    const std::int32_t* source, std::span<Index> offsets, double* times,
                    std::int32_t* sources) {
  const Index n = std::ssize(sequence);
  if (n == 0 || sequence.front() < 0 || sequence.back() + Index{1} >= std::ssize(offsets))
    return false;
  const std::int32_t* last_key = source ? source : sequence.data();
  for (Index from = 1; from < n; from += 4096) {
    int falls = 0;
    for (Index j = from; j < std::min(n, from + 4096); ++j) {
      const int tie = time[j] == time[j - 1], same = sequence[j] == sequence[j - 1];
      const int earlier = int{time[j] < time[j - 1]} | (tie & int{last_key[j] < last_key[j - 1]});
      falls += int{sequence[j] < sequence[j - 1]} | (same & earlier);
    }
    if (falls > 0) return false;
  }
  std::ranges::fill(offsets, 0);
  for (Index j = 0; j < n; ++j) offsets[sequence[j] + 1] = j + 1;
  for (std::size_t i = 1; i < offsets.size(); ++i)
    offsets[i] = std::max(offsets[i], offsets[i - 1]);
  std::copy_n(time, n, times);
  if (source) std::copy_n(source, n, sources);
  return true;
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
  const bool sourced = !source_in.is_none();
  const auto source =
      sourced ? Input<std::int32_t>("source", source_in, {n}) : Input<std::int32_t>();
  Output<std::int32_t> sources({sourced ? n : 0});
  const auto sort = [&] {
    if (!sourced) {
      return sort_into_groups(
          n, n_sequences, group, [&](Index row) { return time[row]; }, offsets.data, times.data);
    }
    Buffer<std::pair<double, std::int32_t>> rows(n);
    sort_into_groups(
        n, n_sequences, group, [&](Index row) { return std::pair(time[row], source[row]); },
        offsets.data, rows.data());
    for (Index j = 0; j < n; ++j) std::tie(times.data[j], sources.data[j]) = rows[j];
  };
  {
    py::gil_scoped_release released;
    const std::span<Index> bounds(offsets.data, n_sequences + 1);
    if (!copy_if_sorted(sequence.span(), time.data(), source.data(), bounds, times.data,
                        sources.data))
      sort();
  }
  return py::make_tuple(times.array, offsets.array,
                        sourced ? py::object(sources.array) : py::none());
}

py::tuple encode_text(const py::list& chunks) {
  std::vector<std::pair<Input<std::uint8_t>, Input<Index>>> parts;
  Index n = 0;
  for (const py::handle chunk : chunks) {
    const Input<std::uint8_t> bytes("bytes", chunk[py::int_(0)], {kAny});
    const auto offsets =
        Input<Index>("offsets", chunk[py::int_(1)], {kAny}).within(0, bytes.size());
    if (offsets.size() == 0 || !std::ranges::is_sorted(offsets.span()))
      fail("offsets must be in order, and one more than the rows");
    parts.emplace_back(bytes, offsets);
    n += offsets.size() - 1;
  }
  Output<Dictionary::Code> codes({n});
  std::vector<std::string_view> labels;
  {
    py::gil_scoped_release released;
    Dictionary dictionary;
    for (Dictionary::Code* next = codes.data; const auto& [bytes, offsets] : parts) {
      dictionary.add(reinterpret_cast<const char*>(bytes.data()), offsets.span(), next);
      next += offsets.size() - 1;
    }
    labels = dictionary.sort({codes.data, std::size_t(n)});
  }
  py::list texts(labels.size());
  for (std::size_t j = 0; j < labels.size(); ++j) {
    __builtin_prefetch(labels[std::min(j + 16, labels.size() - 1)].data());
    texts[j] = py::str(labels[j].data(), labels[j].size());
  }
  return py::make_tuple(texts, codes.array);
}

constexpr const char* kSequences = R"(
Sorted times and their windows, checked once for many calls. It can be pickled.

Parameters
----------
times : array
    Event times, sorted within each sequence. It is not copied, so leave it unchanged.
offsets : (N + 1,) integers, optional
    Sequence ``i`` is ``times[offsets[i]:offsets[i + 1]]``. By default there is one.
start : float or (N,) array, optional
    By default a window opens at its first event, which is not scored.
end : float or (N,) array, optional
    By default all windows close at the latest time.
after_start : bool or (N,) array, optional
    Where true, events at `start` are history, as those before it always are.
)";

constexpr const char* kTake = R"(
Some of the sequences.

Parameters
----------
index : integers
    Their positions.

Returns
-------
Sequences
    A view of the same times.
)";

constexpr const char* kSplit = R"(
Cut every window in two.

Parameters
----------
at : float or (N,) array
    The time of the cut.
inclusive : bool
    Whether events at that very time go to the past.

Returns
-------
past, future : Sequences
    Views of the same times. The future has the past as its history.
)";

constexpr const char* kSortEvents = R"(
Group rows by sequence, and sort each group by time.

Parameters
----------
sequence : integers
    Each row's sequence, from 0.
n_sequences : int
    Their number, with those that have no row.
time : array
    Each row's time.
source : integers, optional
    Each row's source.

Returns
-------
times, offsets : arrays
    As `Sequences` takes them.
sources : array or None
    In the order of `times`.
)";

}  // namespace

void bind_data(py::module_& module) {
  py::class_<HeldSequences>(module, "Sequences", py::module_local(), kSequences)
      .def(py::init(&hold_sequences), "times"_a, "offsets"_a = py::none(), "start"_a = py::none(),
           "end"_a = py::none(), "after_start"_a = py::none())
      .def(py::pickle(&to_state, &from_state))
      .def("__len__", [](const HeldSequences& held) { return held.view.size(); })
      .def_readonly("times", &HeldSequences::owner, "The times of all events.")
      .def_property_readonly("begin", &column<&Window::begin>, "Each sequence's first row.")
      .def_property_readonly("first", &column<&Window::first>, "Its first scored row.")
      .def_property_readonly("stop", &column<&Window::stop>, "The row after its last.")
      .def_property_readonly("start", &column<&Window::start>, "When each window opens.")
      .def_property_readonly("end", &column<&Window::end>, "When each window closes.")
      .def("take", &take, "index"_a, kTake)
      .def("split", &split_all, "at"_a, "inclusive"_a = false, kSplit);
  module.def("sort_events", &sort_events, "sequence"_a, "n_sequences"_a, "time"_a,
             "source"_a = py::none(), kSortEvents);
  module.def("encode_text", &encode_text, "chunks"_a,
             "The sorted labels and each row's code, from Arrow's (UTF-8 bytes, offsets) pairs.");
}

}  // namespace cohawkes
