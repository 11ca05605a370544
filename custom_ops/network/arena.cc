#include "network/arena.h"

#include <algorithm>
#include <map>

namespace paddle_ext::network {
namespace {

constexpr int64_t kLine = 64;

// Each takes the lowest gap that fits. Low memory is then the most recently used, and so the most
// likely to be in cache.
int64_t place_by_first_use(std::vector<Buffer*> buffers) {
  std::stable_sort(buffers.begin(), buffers.end(),
                   [](Buffer* a, Buffer* b) { return a->first_step < b->first_step; });
  std::map<int64_t, const Buffer*> live;
  int64_t size = 0;
  for (Buffer* const buffer : buffers) {
    int64_t place = 0;
    for (auto next = live.begin(); next != live.end();) {
      if (next->second->last_step < buffer->first_step) {
        next = live.erase(next);
      } else if (next->first - place < buffer->bytes) {
        place = round_up(next->first + next->second->bytes, kLine);
        ++next;
      } else {
        break;
      }
    }
    live.emplace(buffer->place = place, buffer);
    size = std::max(size, place + buffer->bytes);
  }
  return size;
}

// The largest first, which leaves fewer gaps, but compares every pair.
int64_t place_by_size(std::vector<Buffer*> buffers) {
  std::stable_sort(buffers.begin(), buffers.end(),
                   [](Buffer* a, Buffer* b) { return a->bytes > b->bytes; });
  std::multimap<int64_t, const Buffer*> placed;
  int64_t size = 0;
  for (Buffer* const buffer : buffers) {
    int64_t place = 0;
    for (const auto& [start, other] : placed) {
      if (other->last_step < buffer->first_step || buffer->last_step < other->first_step) continue;
      if (start - place >= buffer->bytes) break;
      place = std::max(place, round_up(start + other->bytes, kLine));
    }
    placed.emplace(buffer->place = place, buffer);
    size = std::max(size, place + buffer->bytes);
  }
  return size;
}

}  // namespace

int64_t lay_out_saved(std::vector<Buffer>& buffers, int64_t turn) {
  int64_t size = 0;
  for (Buffer& buffer : buffers) {
    if (buffer.home != Buffer::kSaved) continue;
    if (buffer.last_step < turn) {
      buffer.home = Buffer::kArena;
    } else {
      buffer.place = std::exchange(size, size + round_up(buffer.bytes, kLine));
    }
  }
  return size;
}

int64_t lay_out_arena(std::vector<Buffer>& buffers) {
  std::vector<Buffer*> own;
  for (Buffer& buffer : buffers) {
    if (buffer.home == Buffer::kArena && buffer.first_step >= 0 && buffer.bytes > 0)
      own.push_back(&buffer);
  }
  const int64_t size = place_by_first_use(own);
  constexpr int64_t kBeyondAnyCache = 256 << 20;
  constexpr size_t kMostToCompare = 2048;
  if (size < kBeyondAnyCache || own.size() > kMostToCompare) return size;
  const int64_t packed = place_by_size(own);
  return packed < size ? packed : place_by_first_use(own);
}

}  // namespace paddle_ext::network
