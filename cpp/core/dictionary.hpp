// Numbers the distinct labels of a column of text. With many labels nearly every look-up would
// wait for memory, so rows go through the hash table in batches whose entries are fetched ahead.
#pragma once

#include <span>
#include <string_view>

#include "core/error.hpp"
#include "core/parallel.hpp"

namespace cohawkes {

class Dictionary {
 public:
  using Code = std::int32_t;

  // Row n is bytes[offsets[n], offsets[n + 1]). The bytes must outlive the dictionary.
  void add(const char* bytes, std::span<const Index> offsets, Code* codes) {
    constexpr Index kBatch = 64;
    Entry batch[kBatch];
    for (Index from = 0, n = std::ssize(offsets) - 1; from < n; from += kBatch) {
      const Index count = std::min(kBatch, n - from);
      if (2 * (size_ + count) > std::ssize(table_)) grow();
      for (Index j = 0, row = from; j < count; ++j, ++row) {
        const std::string_view text(bytes + offsets[row], bytes + offsets[row + 1]);
        batch[j] = {text, std::uint32_t(std::hash<std::string_view>()(text))};
        __builtin_prefetch(&table_[home(batch[j].hash)]);
      }
      for (Index j = 0; j < count; ++j) __builtin_prefetch(table_[home(batch[j].hash)].text.data());
      for (Index j = 0; j < count; ++j) {
        Entry& entry = find(batch[j]);
        if (entry.code < 0) entry = {batch[j].text, batch[j].hash, Code(size_++)};
        codes[from + j] = entry.code;
      }
      if (from % (1024 * kBatch) == 0) poll_interrupt();
    }
  }

  // The labels in the order of their bytes. Renumbers the codes to match.
  std::vector<std::string_view> sort(std::span<Code> codes) const {
    std::vector<std::string_view> labels(size_);
    for (const Entry& entry : table_) {
      if (entry.code >= 0) labels[entry.code] = entry.text;
    }
    const std::size_t shared = common_prefix(labels);
    std::vector<std::pair<std::uint64_t, Code>> order(size_);
    for (Code c = 0; c < size_; ++c) order[c] = {leading_bytes(labels[c].substr(shared)), c};
    std::sort(order.begin(), order.end(), [&](const auto& a, const auto& b) {
      return a.first != b.first ? a.first < b.first : labels[a.second] < labels[b.second];
    });
    std::vector<std::string_view> sorted(size_);
    std::vector<Code> rank(size_);
    for (Code r = 0; r < size_; ++r) rank[order[r].second] = r, sorted[r] = labels[order[r].second];
    for (Code& code : codes) code = rank[code];
    return sorted;
  }

 private:
  struct Entry {
    std::string_view text;
    std::uint32_t hash = 0;
    Code code = -1;  // of an empty place
  };

  std::size_t home(std::size_t hash) const { return hash & (table_.size() - 1); }

  // Its place, or the empty one where it belongs.
  Entry& find(const Entry& wanted) {
    for (std::size_t at = home(wanted.hash);; at = home(at + 1)) {
      Entry& entry = table_[at];
      if (entry.code < 0 || (entry.hash == wanted.hash && entry.text == wanted.text)) return entry;
    }
  }

  void grow() {
    if (size_ >= INT32_MAX / 4) fail("a column is limited to 2^29 distinct labels");
    for (const Entry& entry : std::exchange(table_, Buffer<Entry>(2 * table_.size()))) {
      if (entry.code >= 0) find(entry) = entry;
    }
  }

  static std::size_t common_prefix(std::span<const std::string_view> labels) {
    std::string_view prefix = labels.empty() ? "" : labels[0];
    for (const std::string_view label : labels) {
      while (!label.starts_with(prefix)) prefix.remove_suffix(1);
    }
    return prefix.size();
  }

  // The first eight, as a number that sorts as they do.
  static std::uint64_t leading_bytes(std::string_view text) {
    std::uint64_t key = 0;
    for (std::size_t j = 0; j < 8; ++j)
      key = key << 8 | (j < text.size() ? std::uint8_t(text[j]) : 0);
    return key;
  }

  Buffer<Entry> table_ = Buffer<Entry>(256);
  Index size_ = 0;
};

}  // namespace cohawkes
