// Reads a stored graph, whose text docs/format.md defines.
#pragma once

#include "network/graph.h"

namespace paddle_ext::network {

constexpr int kFormatVersion = 2;
constexpr size_t kMostValues = 1 << 16, kMostTextBytes = 8 << 20;

// The text is untrusted, so both throw BadArgument. It must outlive the graph.
int version_of(std::string_view text);
Graph read_graph(std::string_view text, bool trains = false);

}  // namespace paddle_ext::network
