// Flattened, so that the engine's refill is compiled here. In scalar form it is a branch on each
// random bit.
[[gnu::flatten]] void draw(std::mt19937_64& engine, uint64_t least_kept, float gain, float* out,
                           int64_t count) {
  const float choices[] = {0, gain};
  for (int64_t i = 0; i < count; ++i) out[i] = choices[engine() >= least_kept];
}

[[gnu::flatten]] void draw_words(std::mt19937_64& engine, uint64_t least_kept, char* out,
                                 Extent extent) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t left = extent.columns; left > 0; left -= 32, out += sizeof(uint32_t)) {
      uint32_t word = 0;
      for (int bit = 0; bit < std::min<int64_t>(left, 32); ++bit)
        word |= uint32_t(engine() >= least_kept) << bit;
      __builtin_memcpy(out, &word, sizeof word);
    }
  }
}
