// Reads the files that graphs.py writes.
#pragma once

#include <fstream>
#include <string>
#include <vector>

template <class Item>
std::vector<Item> read(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  std::vector<Item> items(file.tellg() / sizeof(Item));
  file.seekg(0).read(reinterpret_cast<char*>(items.data()), items.size() * sizeof(Item));
  return items;
}
