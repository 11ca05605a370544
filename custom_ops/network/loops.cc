#include "network/loops.h"

#include "cpu/elementwise/elementwise.h"

namespace paddle_ext::network {

Nest::Nest(std::initializer_list<View> views) {
  for (const View& view : views)
    places_.push_back({view.buffer, view.type, view.offset, bytes_of(view.type)});
  const View& first = *views.begin();
  axes_.assign(2, {1, {}});
  for (int64_t index : first.order()) {
    Axis axis{first.dims[index], {}}, &outer = axes_.back();
    if (axis.size == 1) continue;
    bool adjoins = true;
    for (size_t i = 0; i < views.size(); ++i) {
      axis.steps[i] = views.begin()[i].steps[index];
      adjoins &= outer.steps[i] == axis.steps[i] * axis.size;
    }
    adjoins ? void(outer = {outer.size * axis.size, axis.steps}) : axes_.push_back(axis);
  }
  if (axes_.back().steps[0] != 1) axes_.push_back({1, {1, 1, 1, 1}});
  // The second view's innermost axis becomes the rows, so that a kernel can transpose.
  const auto rows = axes_.end() - 2;
  const auto found =
      std::find_if(axes_.begin(), rows, [](const Axis& a) { return a.steps[1] == 1; });
  if (axes_.back().steps[1] > 1 && found != rows) std::iter_swap(found, rows);
}

void Nest::run(const Buffers& buffers, double cost, Callback<void(const Block&)> body) const {
  constexpr int64_t kBlockElements = 4096, kLeastRows = 16;
  const Axis &down = axes_.end()[-2], &across = axes_.back();
  // An element of a reduction stands for many, so that even one row is worth a thread.
  const bool are_rows_costly =
      cost >= kLeastRows * kMove && cost * across.size >= kBlockElements * kMove;
  const int64_t block_rows =
      are_rows_costly ? 1 : std::max(kBlockElements / across.size, kLeastRows);
  const int64_t column_parts = ceil_div(across.size, kBlockElements),
                row_parts = ceil_div(down.size, block_rows);
  int64_t planes = 1;
  for (size_t i = 0; i + 2 < axes_.size(); ++i) planes *= axes_[i].size;
  const auto move = [&](Block& block, const Axis& along, int64_t by) {
    for (size_t i = 0; i < places_.size(); ++i)
      block.parts[i].data += by * along.steps[i] * places_[i].element_bytes;
  };
  Block origin{{down.size, across.size}, {}, {}};
  for (size_t i = 0; i < places_.size(); ++i) {
    const Place& place = places_[i];
    origin.types[i] = place.type;
    origin.parts[i] = {
        static_cast<char*>(buffers[place.buffer]) + place.offset * place.element_bytes,
        down.steps[i], across.steps[i]};
  }
  const int64_t parts = row_parts * column_parts;
  in_parallel(planes * parts, cost * planes * down.size * across.size, [&](Range items) {
    for_each_group(items, parts, [&](int64_t plane, Range blocks) {
      Block whole = origin;
      for (size_t axis = axes_.size() - 2; plane > 0; plane /= axes_[axis].size) {
        --axis;
        move(whole, axes_[axis], plane % axes_[axis].size);
      }
      if (parts == 1) return body(whole);
      for (int64_t index = blocks.begin; index < blocks.end; ++index) {
        const Range rows = share({0, down.size}, index / column_parts, row_parts);
        const Range columns = share({0, across.size}, index % column_parts, column_parts);
        Block block{{rows.size(), columns.size()}, whole.parts, whole.types};
        move(block, down, rows.begin), move(block, across, columns.begin);
        body(block);
      }
    });
  });
}

Step map_step(const Function& function, const View& x, const View& out) {
  return [function, nest = Nest{out, x}](const Buffers& buffers) {
    nest.run(buffers, kMove, [&](const Nest::Block& block) {
      const cpu::Matrix to = block.of(0), from = block.of(1);
      const bool copies = function.is_identity() || from.column_step != 1;
      if (copies) cpu::copy(from, to, block.extent);
      if (!function.is_identity()) cpu::apply(function, copies ? to : from, to, block.extent);
    });
  };
}

Step copy_step(const View& x, const View& out) {
  if (x.type == Type::kFloat32) return map_step({}, x, out);
  return [type = x.type, nest = Nest{out, x}](const Buffers& buffers) {
    nest.run(buffers, kMove, [&](const Nest::Block& block) {
      with_type(type, [&](auto zero) {
        const auto to = block.of<decltype(zero)>(0), from = block.of<decltype(zero)>(1);
        block.for_each_element([&](int64_t r, int64_t c) { to.at(r, c) = from.at(r, c); });
      });
    });
  };
}

Step fill_step(double value, const View& out) {
  return [value, type = out.type, nest = Nest{out}](const Buffers& buffers) {
    nest.run(buffers, kMove, [&](const Nest::Block& block) {
      with_type(type, [&](auto zero) {
        using T = decltype(zero);
        for (int64_t row = 0; row < block.extent.rows; ++row)
          std::fill_n(block.of<T>(0).row(row), block.extent.columns, T(value));
      });
    });
  };
}

}  // namespace paddle_ext::network
