// The similarity of two boxes, and its gradient, written once for any value type V: a SIMD vector
// in the CPU kernels, or a whole tensor on other devices.
//
// Include this inside the namespace that defines, for V: the arithmetic operators, < and ==,
// choose(condition, a, b), lesser, greater, arctangent, and constant(like, number).

#define PADDLE_EXT_BOX_MATH \
  template <class V>        \
  inline __attribute__((always_inline))

// A box along one axis: it covers anchor + low to anchor + high.
template <class V>
struct Span {
  V anchor, low, high, size;
};

template <class V>
struct Box {
  Span<V> x, y;
  V poison;  // NaN when a coordinate is not finite, else 0: min and max would drop a NaN
  V area;    // includes the poison; 1 for an empty box in the modes that only divide by it
  V angle;   // of the diagonal; for ciou only
};

// Not std::pair, whose code is compiled outside the instruction set's region.
template <class V>
struct Two {
  V first, second;
};

template <class V>
struct Coordinates {
  V x0, y0, x1, y1;
};

PADDLE_EXT_BOX_MATH V ratio(const V& numerator, const V& denominator) {
  const V zero = constant(denominator, 0);
  return choose(denominator == zero, zero, numerator / denominator);
}

// Negative for an inverted box.
PADDLE_EXT_BOX_MATH V signed_size(const V& a, const V& b, BoxOptions options) {
  const V size = options.format == BoxFormat::kXyxy ? b - a : b;
  return options.pixel_offset ? size + constant(a, 1) : size;
}

// An inverted span collapses onto its first edge.
PADDLE_EXT_BOX_MATH Span<V> make_span(const V& a, const V& b, BoxOptions options) {
  const V zero = constant(a, 0), size = greater(signed_size(a, b, options), zero);
  if (!options.anchored()) return {zero, a, greater(b, a), size};
  const V low = options.format == BoxFormat::kCxcywh ? b * constant(a, -0.5) : zero;
  const V high = low + size;
  return {a, low, high, high - low};
}

PADDLE_EXT_BOX_MATH Box<V> make_box(const Coordinates<V>& c, BoxOptions options) {
  const V poison = (c.x0 - c.x0) + (c.y0 - c.y0) + (c.x1 - c.x1) + (c.y1 - c.y1);
  // Built in place: g++ copies a struct of vectors through the integer registers.
  Box<V> box{make_span(c.x0, c.x1, options), make_span(c.y0, c.y1, options), poison, poison,
             poison};
  box.area = box.x.size * box.y.size + poison;
  // An empty box overlaps nothing, so any area gives the ratio 0, with no test for each pair.
  if (is_plain_ratio(options.mode)) {
    box.area = choose(box.area == constant(poison, 0), constant(poison, 1), box.area);
  }
  if (options.mode == BoxMode::kCiou) box.angle = arctangent(ratio(box.x.size, box.y.size));
  return box;
}

// Two spans, by the distance from each one's low edge to the other's high edge.
template <class V>
struct SpanPair {
  V size_a, size_b, to_a_high, to_b_high;
};

PADDLE_EXT_BOX_MATH SpanPair<V> pair_of(const Span<V>& a, const Span<V>& b) {
  const V shift = b.anchor - a.anchor;
  return {a.size, b.size, (a.high - b.low) - shift, (b.high - a.low) + shift};
}

PADDLE_EXT_BOX_MATH V hull(const SpanPair<V>& p) {
  return greater(greater(p.size_a, p.size_b), greater(p.to_a_high, p.to_b_high));
}

// From a's centre to b's.
PADDLE_EXT_BOX_MATH V gap(const SpanPair<V>& p) {
  return (p.to_b_high - p.to_a_high) * constant(p.size_a, 0.5);
}

// Without anchors, both forms give the same bits; the second is cheaper.
PADDLE_EXT_BOX_MATH V overlap(const Span<V>& a, const Span<V>& b, bool anchored) {
  if (!anchored) {
    const V low = greater(a.low, b.low);
    return greater(lesser(a.high, b.high), low) - low;
  }
  const SpanPair<V> p = pair_of(a, b);
  return greater(lesser(lesser(p.size_a, p.size_b), lesser(p.to_a_high, p.to_b_high)),
                 constant(a.size, 0));
}

PADDLE_EXT_BOX_MATH V squared_length(const V& x, const V& y) { return x * x + y * y; }

constexpr double kFourOverPiSquared = 0.40528473456935109;

// ciou's aspect term is this weight times kFourOverPiSquared * (the angles' difference)^2.
PADDLE_EXT_BOX_MATH V aspect_weight(const V& iou, const V& aspect) {
  return ratio(aspect, (constant(iou, 1) - iou) + aspect);
}

PADDLE_EXT_BOX_MATH V aspect_term(const Box<V>& a, const Box<V>& b) {
  const V turn = a.angle - b.angle;
  return turn * turn * constant(turn, kFourOverPiSquared);
}

// `anchored` may be true for any boxes, and false only when BoxOptions::anchored is.
PADDLE_EXT_BOX_MATH V similarity(const Box<V>& a, const Box<V>& b, BoxMode mode, bool anchored) {
  const V inside = overlap(a.x, b.x, anchored) * overlap(a.y, b.y, anchored);
  if (mode == BoxMode::kIof) return inside / (a.area + b.poison);
  const V joint = (a.area + b.area) - inside;
  if (mode == BoxMode::kIou) return inside / joint;

  const V iou = ratio(inside, joint);
  const SpanPair<V> x = pair_of(a.x, b.x), y = pair_of(a.y, b.y);
  const V width = hull(x), height = hull(y);
  if (mode == BoxMode::kGiou) {
    const V enclosing = width * height;
    return iou - ratio(greater(enclosing - joint, constant(iou, 0)), enclosing);
  }
  const V diou = iou - ratio(squared_length(gap(x), gap(y)), squared_length(width, height));
  if (mode == BoxMode::kDiou) return diou;
  const V aspect = aspect_term(a, b);
  return diou - aspect_weight(iou, aspect) * aspect;
}

// The derivative of min(a, b) by a. A tie is split evenly, so that a perfect fit has no gradient.
PADDLE_EXT_BOX_MATH V share_of_lesser(const V& a, const V& b) {
  return choose(a < b, constant(a, 1), choose(a == b, constant(a, 0.5), constant(a, 0)));
}

// Gradients with respect to what one axis contributes to a similarity.
template <class V>
struct AxisGradient {
  V size, overlap, hull, gap;
};

// The gradient with respect to a's low and high edges.
PADDLE_EXT_BOX_MATH Two<V> edge_gradient(const SpanPair<V>& p, const AxisGradient<V>& d) {
  const V outward = d.size + d.hull, inward = d.overlap - d.hull;
  const V shift = d.gap * constant(d.gap, -0.5);
  return {shift - (outward + inward * share_of_lesser(p.size_a, p.to_a_high)),
          shift + (outward + inward * share_of_lesser(p.size_a, p.to_b_high))};
}

// `upstream` times the gradient of the similarity with respect to a's edges. Only iof cares which
// box comes first. A pair whose upstream gradient is 0 contributes 0, even with a NaN in it.
PADDLE_EXT_BOX_MATH Coordinates<V> edge_gradients(const Box<V>& a, const Box<V>& b, BoxMode mode,
                                                  bool a_is_first, const V& upstream) {
  const V zero = constant(upstream, 0), two = constant(upstream, 2);
  const SpanPair<V> x = pair_of(a.x, b.x), y = pair_of(a.y, b.y);
  const V inside_x = overlap(a.x, b.x, true), inside_y = overlap(a.y, b.y, true);
  const V inside = inside_x * inside_y, joint = (a.area + b.area) - inside;
  const V whole = mode != BoxMode::kIof ? joint : a_is_first ? a.area : b.area;
  const V value = ratio(inside, whole), d_inside = ratio(upstream, whole);
  V d_whole = zero - d_inside * value;
  AxisGradient<V> dx{zero, zero, zero, zero}, dy = dx;

  if (mode == BoxMode::kGiou) {
    const V width = hull(x), height = hull(y), enclosing = width * height;
    const V d_joint = ratio(upstream, enclosing);
    const V d_enclosing = zero - d_joint * ratio(joint, enclosing);
    d_whole = d_whole + d_joint;
    dx.hull = d_enclosing * height;
    dy.hull = d_enclosing * width;
  }
  if (mode == BoxMode::kDiou || mode == BoxMode::kCiou) {
    const V width = hull(x), height = hull(y), diagonal = squared_length(width, height);
    const V scale = two * ratio(upstream, diagonal);
    const V d_diagonal = scale * ratio(squared_length(gap(x), gap(y)), diagonal);
    dx = {zero, zero, d_diagonal * width, zero - scale * gap(x)};
    dy = {zero, zero, d_diagonal * height, zero - scale * gap(y)};
  }
  if (mode == BoxMode::kCiou) {
    const V d_angle = upstream * aspect_weight(value, aspect_term(a, b)) * (b.angle - a.angle) *
                      constant(zero, 2 * kFourOverPiSquared);
    const V scale =
        choose(a.y.size == zero, zero, ratio(d_angle, squared_length(a.x.size, a.y.size)));
    dx.size = scale * a.y.size;
    dy.size = zero - scale * a.x.size;
  }

  const V d_area = mode != BoxMode::kIof || a_is_first ? d_whole : zero;
  const V d_overlap = mode != BoxMode::kIof ? d_inside - d_whole : d_inside;
  dx.size = dx.size + d_area * a.y.size;
  dy.size = dy.size + d_area * a.x.size;
  dx.overlap = choose(zero < inside_x, d_overlap * inside_y, zero);
  dy.overlap = choose(zero < inside_y, d_overlap * inside_x, zero);

  const auto [x0, x1] = edge_gradient(x, dx);
  const auto [y0, y1] = edge_gradient(y, dy);
  const V poison = a.poison + b.poison;
  const auto unread = upstream == zero;
  return {choose(unread, zero, x0 + poison), choose(unread, zero, y0 + poison),
          choose(unread, zero, x1 + poison), choose(unread, zero, y1 + poison)};
}

PADDLE_EXT_BOX_MATH Two<V> span_gradient(const V& a, const V& b, const V& d_low, const V& d_high,
                                         BoxOptions options) {
  const V zero = constant(a, 0), d_position = d_low + d_high;
  const V d_size = choose(signed_size(a, b, options) < zero, zero, d_high);
  if (options.format == BoxFormat::kXyxy) return {d_position - d_size, d_size};
  if (options.format == BoxFormat::kXywh) return {d_position, d_size};
  return {d_position, d_size - d_position * constant(a, 0.5)};
}

// Carries summed edge gradients back through make_box.
PADDLE_EXT_BOX_MATH Coordinates<V> coordinate_gradients(const Coordinates<V>& c,
                                                        const Coordinates<V>& edges,
                                                        BoxOptions options) {
  const auto [x0, x1] = span_gradient(c.x0, c.x1, edges.x0, edges.x1, options);
  const auto [y0, y1] = span_gradient(c.y0, c.y1, edges.y0, edges.y1, options);
  return {x0, y0, x1, y1};
}

#undef PADDLE_EXT_BOX_MATH
