// Flattened, so that the engine's refill is compiled here. In scalar form it is a branch on each
// random bit.
[[gnu::flatten]] void draw(std::mt19937_64& engine, uint64_t least_kept, float gain, float* out,
                           int64_t count) {
  const float choices[] = {0, gain};
  for (int64_t i = 0; i < count; ++i) out[i] = choices[engine() >= least_kept];
}
