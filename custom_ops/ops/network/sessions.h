// Finds the session of a region by the memory of its weights, and ends it when Paddle frees that.
#pragma once

#include "core/fork_safe_mutex.h"
#include "network/session.h"
#include "ops/paddle/tensors.h"

namespace paddle_ext::ops {

class Sessions {
 public:
  // Throws BadArgument or TooLarge.
  static std::shared_ptr<network::Session> of(const Tensor& tensor, const std::string& text) {
    phi::Allocation* const memory = memory_of(tensor).get();
    const network::Weights weights{tensor.data<float>(), tensor.numel()};
    if (auto known = find(memory, weights, text)) return known;
    const auto made = std::make_shared<network::Session>(text, weights);

    Entries outdated;  // they die after the lock is released
    const std::lock_guard lock(fork_safe_mutex<Sessions>());
    const auto [place, is_new] = owners().try_emplace(memory);
    if (is_new) place->second.deleter = std::exchange(memory->*Access::deleter_member(), on_free);
    Entries& entries = place->second.entries;
    for (auto next = entries.begin(); next != entries.end();) {
      const auto entry = next++;
      if (entry->data == weights.data &&
          (entry->digest != weights.digest() || entry->session->model().text() == text))
        outdated.splice(outdated.end(), entries, entry);
    }
    entries.push_back({weights.data, weights.digest(), made});
    return made;
  }

  static std::vector<std::shared_ptr<network::Session>> all() {
    std::vector<std::shared_ptr<network::Session>> sessions;
    const std::lock_guard lock(fork_safe_mutex<Sessions>());
    for (const auto& owner : owners()) {
      for (const Entry& entry : owner.second.entries) sessions.push_back(entry.session);
    }
    return sessions;
  }

 private:
  struct Entry {
    const float* data;
    network::Weights::Digest digest;  // other weights may be loaded into the same tensor
    std::shared_ptr<network::Session> session;
  };
  using Entries = std::list<Entry>;

  struct Owner {
    phi::Allocation::DeleterFnPtr deleter;  // the one that on_free replaced
    Entries entries;
  };

  // Paddle tells a custom op nothing of a model's end, but an Allocation calls its deleter.
  struct Access : phi::Allocation {
    static constexpr DeleterFnPtr phi::Allocation::* deleter_member() { return &Access::deleter_; }
  };

  // Never destroyed, since tensors outlive static objects.
  static std::map<phi::Allocation*, Owner>& owners() {
    static auto* const table = new std::map<phi::Allocation*, Owner>;
    return *table;
  }

  static std::shared_ptr<network::Session> find(phi::Allocation* memory, network::Weights weights,
                                                const std::string& text) {
    const std::lock_guard lock(fork_safe_mutex<Sessions>());
    const auto owner = owners().find(memory);
    if (owner == owners().end()) return nullptr;
    for (const Entry& entry : owner->second.entries) {
      if (entry.data == weights.data && entry.digest == weights.digest() &&
          entry.session->model().text() == text) {
        return entry.session;
      }
    }
    return nullptr;
  }

  static void on_free(phi::Allocation* memory) {
    std::unique_lock lock(fork_safe_mutex<Sessions>());
    const auto owner = owners().extract(memory);
    lock.unlock();
    if (owner && owner.mapped().deleter) owner.mapped().deleter(memory);
  }
};

}  // namespace paddle_ext::ops
