// The quick test of magnitudes.cc.

// Whether a number other than 0 lies below `least`, or one above `most`, in magnitude.
template <class T>
bool holds_extreme(const T* numbers, int64_t count, T least, T most) {
  Mask<T> found{};
  const auto look_at = [&](Vec<T> value) PADDLE_EXT_INLINE_LAMBDA {
    const Vec<T> size = Vec<T>(Mask<T>(value) & std::numeric_limits<LaneIndex<T>>::max());
    found |= Mask<T>(size) & ((size < least) | (size > most));  // 0 has no bit to add
  };
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) look_at(load(numbers + i));
  for (; i < count; ++i) look_at(splat(numbers[i]));
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (found[lane]) return true;
  }
  return false;
}
