// Memory for large results, which is used again without going back to the system.
//
// malloc unmaps a large block when it is freed, so each training step would fault in every page of
// every activation afresh. Here blocks are cut from a few mappings, lowest address first, and join
// their neighbours when freed. The pages ever touched are then about the most that was live at
// once.
#pragma once

#include <cstddef>

namespace paddle_ext {

// Starts on a cache line. Null if the system has no more to map.
void* take_block(size_t bytes);

// From any thread, with the size that was asked for.
void give_back_block(void* block, size_t bytes);

}  // namespace paddle_ext
