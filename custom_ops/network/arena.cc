#include "network/arena.h"

#include <map>

namespace paddle_ext::network {

constexpr int64_t kLine = 64;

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

// In the order of their first use, each takes the lowest gap that fits. Low memory is then the most
// recently used, and so the most likely to be in cache.
int64_t lay_out_arena(std::vector<Buffer>& buffers) {
  std::multimap<int, Buffer*> by_first_use;
  for (Buffer& buffer : buffers) {
    if (buffer.home == Buffer::kArena && buffer.first_step >= 0 && buffer.bytes > 0)
      by_first_use.emplace(buffer.first_step, &buffer);
  }
  std::map<int64_t, const Buffer*> live;
  int64_t size = 0;
  for (const auto& [step, buffer] : by_first_use) {
    int64_t place = 0;
    for (auto next = live.begin(); next != live.end();) {
      if (next->second->last_step < step) {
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

}  // namespace paddle_ext::network
