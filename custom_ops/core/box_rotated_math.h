// The overlap of two rotated rectangles or two quadrilaterals, and its gradient, for any value type
// V. Include this after core/box_math.h, where V also has sine, cosine and epsilon(like).
//
// No polygon is clipped. The second shape is mapped into the frame in which the first is the unit
// square, or two unit triangles, and each of its edges adds the signed area below it in that cell:
//
//        |     _.-'\          The top edges add and the bottom edges take away, which leaves the
//      1 +--.-'--+  \         intersection. Each term is continuous in the coordinates, so shared
//        |.'/////|   \        edges and corners are no special case, and nothing branches or sorts.
//       .|///////| _.-'
//      '-|-..__/.|'
//      0 +-------+---
//        0       1

template <class V>
struct Point {
  V x, y;
};

// In both shapes, a box that is not finite is an empty one whose poison is NaN.
template <class V>
struct Rectangle {
  Point<V> anchor;  // the centre
  V area, poison;
  Point<V> size;
  Point<V> axis;  // the unit vector along the width
};

template <class V>
struct Quad {
  Point<V> anchor;
  V area, poison;
  Point<V> corner[4];  // from the anchor, turning from x towards y; a triangle repeats one
};

template <class V>
Point<V> operator+(const Point<V>& a, const Point<V>& b) {
  return {a.x + b.x, a.y + b.y};
}

template <class V>
Point<V> operator-(const Point<V>& a, const Point<V>& b) {
  return {a.x - b.x, a.y - b.y};
}

template <class V>
Point<V> operator*(const Point<V>& a, const V& factor) {
  return {a.x * factor, a.y * factor};
}

template <class V>
V dot(const Point<V>& a, const Point<V>& b) {
  return a.x * b.x + a.y * b.y;
}

template <class V>
V cross(const Point<V>& a, const Point<V>& b) {
  return a.x * b.y - a.y * b.x;
}

template <class V>
V magnitude(const V& value) {
  return greater(value, constant(value, 0) - value);
}

template <class V>
V within_unit(const V& value) {
  return lesser(greater(value, constant(value, 0)), constant(value, 1));
}

// Copies a box's numbers, or zeros if one is not finite, and returns its poison.
template <class V>
V take_finite(const V* numbers, int count, V* to) {
  const V zero = constant(numbers[0], 0);
  V poison = zero;
  for (int i = 0; i < count; ++i) poison = poison + (numbers[i] - numbers[i]);
  const auto is_finite = poison == zero;
  for (int i = 0; i < count; ++i) to[i] = choose(is_finite, numbers[i], zero);
  return poison;
}

// From cx, cy, w, h and the angle.
template <class V>
Rectangle<V> make_rectangle(const V* numbers) {
  V n[5];
  const V poison = take_finite(numbers, 5, n), zero = constant(poison, 0);
  const Point<V> size{greater(n[2], zero), greater(n[3], zero)};
  return {{n[0], n[1]}, size.x * size.y, poison, size, {cosine(n[4]), sine(n[4])}};
}

// The convex hull of four points. Of the three ways to join them all and the four ways to leave one
// out, it is the one with the most area. `sources` gets the number of each corner's point.
template <class V>
Quad<V> make_quad(const V* numbers, V (&sources)[4]) {
  static constexpr int kOrders[7][4] = {{0, 1, 2, 3}, {0, 1, 3, 2}, {0, 2, 1, 3}, {0, 1, 2, 2},
                                        {0, 1, 3, 3}, {0, 2, 3, 3}, {1, 2, 3, 3}};
  V n[8];
  const V poison = take_finite(numbers, 8, n), zero = constant(poison, 0);
  Quad<V> quad{{n[0], n[1]}, zero, poison, {}};
  Point<V> points[4];
  for (int i = 0; i < 4; ++i) {
    quad.corner[i] = points[i] = Point<V>{n[2 * i], n[2 * i + 1]} - quad.anchor;
    sources[i] = constant(zero, i);
  }
  for (const auto& order : kOrders) {
    const V area = cross(points[order[2]] - points[order[0]], points[order[3]] - points[order[1]]) *
                   constant(zero, 0.5);
    for (const bool reversed : {false, true}) {
      const V candidate = reversed ? zero - area : area;
      const auto wins = quad.area < candidate;
      quad.area = choose(wins, candidate, quad.area);
      for (int i = 0; i < 4; ++i) {
        const int source = order[reversed ? 3 - i : i];
        quad.corner[i] = {choose(wins, points[source].x, quad.corner[i].x),
                          choose(wins, points[source].y, quad.corner[i].y)};
        sources[i] = choose(wins, constant(zero, source), sources[i]);
      }
    }
  }
  return quad;
}

template <class V>
Quad<V> outline(const Rectangle<V>& box) {
  const V zero = constant(box.area, 0), half = constant(zero, 0.5);
  const Point<V> along = box.axis * (box.size.x * half);
  const Point<V> across = Point<V>{zero - box.axis.y, box.axis.x} * (box.size.y * half);
  const Point<V> far = along + across, side = along - across, origin{zero, zero};
  return {box.anchor, box.area, box.poison, {origin - far, side, far, origin - side}};
}

// The part of an edge that lies over 0 <= x <= 1. Its ends have one x when there is none.
template <class V>
Two<Point<V>> over_cell(const Point<V>& from, const Point<V>& to) {
  const Point<V> step = to - from;
  const V slope = choose(magnitude(step.x) < epsilon(step.x), constant(step.x, 0), step.y / step.x);
  const V start = within_unit(from.x), end = within_unit(to.x);
  return {{start, from.y + (start - from.x) * slope}, {end, to.y + (end - to.x) * slope}};
}

// The area of the unit square below an edge; positive when the edge runs towards x = 0.
template <class V>
V square_below(const Point<V>& from, const Point<V>& to) {
  const auto [p, q] = over_cell(from, to);
  const V one = constant(p.y, 1), start = within_unit(p.y), end = within_unit(q.y);
  const V above = greater(q.y, one) - greater(p.y, one);
  const V integral = above + (end - start) * (end + start) * constant(one, 0.5);
  return (p.x - q.x) * choose(p.y == q.y, start, integral / (q.y - p.y));
}

// Twice the mean of max(y, 0), as y goes evenly from `start` to `end`.
template <class V>
V twice_mean_excess(const V& start, const V& end) {
  const V zero = constant(start, 0), excess = greater(start, zero) + greater(end, zero);
  return excess * ratio(excess, magnitude(start) + magnitude(end));
}

// The share of the triangle (0, 0), (1, 0), (0, 1) below an edge, with the same sign.
template <class V>
V triangle_below(const Point<V>& from, const Point<V>& to) {
  const auto [p, q] = over_cell(from, to);
  const V one = constant(p.x, 1), p_roof = one - p.x, q_roof = one - q.x;
  const V p_over = p.y - p_roof, q_over = q.y - q_roof;
  // Far above the roof, the difference would be mostly rounding.
  return (p.x - q.x) * choose(constant(one, 0) < lesser(p_over, q_over), p_roof + q_roof,
                              twice_mean_excess(p.y, q.y) - twice_mean_excess(p_over, q_over));
}

// The share of a that b covers. b's sides are turned before they are added to its centre, so that
// a thin box keeps its thickness.
template <class V>
V covered_share(const Rectangle<V>& a, const Rectangle<V>& b) {
  const V zero = constant(a.area, 0), half = constant(zero, 0.5), one = constant(zero, 1);
  const Point<V> scale{one / a.size.x, one / a.size.y}, shift = b.anchor - a.anchor;
  const V cos = dot(a.axis, b.axis), sin = cross(a.axis, b.axis);
  const Point<V> centre{dot(a.axis, shift) * scale.x + half, cross(a.axis, shift) * scale.y + half};
  const Point<V> along = Point<V>{cos * scale.x, sin * scale.y} * (b.size.x * half);
  const Point<V> across = Point<V>{zero - sin * scale.x, cos * scale.y} * (b.size.y * half);
  const Point<V> far = along + across, side = along - across;
  const Point<V> corner[4] = {centre - far, centre + side, centre + far, centre - side};
  V share = zero;
  for (int i = 0; i < 4; ++i) share = share + square_below(corner[i], corner[(i + 1) % 4]);
  return share;
}

template <class V>
V covered_share(const Quad<V>& a, const Quad<V>& b) {
  const V zero = constant(a.area, 0);
  const Point<V> shift = b.anchor - a.anchor;
  V covered = zero, whole = zero;
  for (int apex = 1; apex < 4; apex += 2) {
    const Point<V>& origin = a.corner[apex];
    const Point<V> u = a.corner[(apex + 1) % 4] - origin, v = a.corner[apex - 1] - origin;
    const V weight = greater(cross(u, v), zero), scale = ratio(constant(zero, 1), weight);
    Point<V> corner[4];
    for (int i = 0; i < 4; ++i) {
      const Point<V> point = (b.corner[i] + shift) - origin;
      corner[i] = Point<V>{cross(point, v), cross(u, point)} * scale;
    }
    V share = zero;
    for (int i = 0; i < 4; ++i) share = share + triangle_below(corner[i], corner[(i + 1) % 4]);
    covered = covered + share * weight;
    whole = whole + weight;
  }
  return covered / whole;
}

// iou or iof. A share within rounding of none or all is made exactly that.
template <template <class> class Shape, class V>
V rotated_similarity(const Shape<V>& a, const Shape<V>& b, BoxMode mode) {
  const V share = covered_share(a, b), zero = constant(share, 0), one = constant(share, 1);
  const V noise = epsilon(share) * constant(share, 16);
  const V rounded = choose(noise < share, choose(share < one - noise, share, one), zero);
  const V inside = lesser(rounded * a.area, b.area);
  return ratio(inside, mode == BoxMode::kIof ? a.area : (a.area + b.area) - inside) +
         (a.poison + b.poison);
}

// The stretch of an edge that lies in `other`: its share of the edge, and where its middle is. One
// on other's own outline counts half, so that a perfect fit has no gradient.
template <class V>
Two<V> stretch_inside(const Point<V>& from, const Point<V>& to, const Quad<V>& other) {
  const V zero = constant(from.x, 0), half = constant(zero, 0.5);
  V enters = zero, leaves = constant(zero, 1), weight = leaves;
  for (int i = 0; i < 4; ++i) {
    const Point<V> side = other.corner[(i + 1) % 4] - other.corner[i];
    const V start = cross(side, from - other.corner[i]), end = cross(side, to - other.corner[i]);
    const V crossing = within_unit(ratio(start, start - end));
    enters = choose(start < zero, greater(enters, crossing), enters);
    leaves = choose(end < zero, lesser(leaves, crossing), leaves);
    weight = choose(zero < magnitude(start) + magnitude(end), weight,
                    choose(zero < dot(side, to - from), half, weight));
  }
  return {greater(leaves - enters, zero) * weight, (enters + leaves) * half};
}

// `upstream` times the gradient of `value`, the pair's similarity, with respect to own's corners.
// An area grows as fast as its boundary moves outwards, and own's part of the intersection's
// boundary is the stretches of its edges that lie in `other`.
template <class V>
void corner_gradients(const Quad<V>& own, const Quad<V>& other, BoxMode mode, bool own_is_first,
                      const V& value, const V& upstream, Point<V> (&gradient)[4]) {
  const V zero = constant(value, 0), one = constant(zero, 1);
  const bool is_iou = mode == BoxMode::kIou;
  const V whole = is_iou         ? (own.area + other.area) / (one + value)
                  : own_is_first ? own.area
                                 : other.area;
  const V scale = choose(zero < value, upstream / whole, zero) +
                  choose(upstream == zero, zero, own.poison + other.poison);
  const V finite = choose(zero < value, value, zero);
  const V d_inside = is_iou ? scale * (one + finite) : scale;
  const V half_d_area = is_iou || own_is_first ? scale * finite * constant(zero, -0.5) : zero;

  const Point<V> shift = own.anchor - other.anchor;
  for (Point<V>& corner : gradient) corner = {zero, zero};
  for (int i = 0; i < 4; ++i) {
    const int next = (i + 1) % 4;
    const Point<V>&from = own.corner[i], &to = own.corner[next];
    const auto [length, middle] = stretch_inside(from + shift, to + shift, other);
    const Point<V> outward{to.y - from.y, from.x - to.x};
    const V push = d_inside * length;
    gradient[i] = gradient[i] + outward * (push * (one - middle) + half_d_area);
    gradient[next] = gradient[next] + outward * (push * middle + half_d_area);
  }
}

// Carries summed corner gradients back through outline and make_rectangle, to five numbers.
template <class V>
void number_gradients(const Rectangle<V>& box, const Point<V> (&d)[4], V* numbers) {
  const V half = constant(box.area, 0.5);
  const Point<V> d_far = d[2] - d[0], d_side = d[1] - d[3];
  const Point<V> d_along = (d_far + d_side) * half, d_across = (d_far - d_side) * half;
  const Point<V> d_centre = (d[0] + d[2]) + (d[1] + d[3]);
  numbers[0] = d_centre.x;
  numbers[1] = d_centre.y;
  numbers[2] = dot(box.axis, d_along);
  numbers[3] = cross(box.axis, d_across);
  numbers[4] = box.size.x * cross(box.axis, d_along) - box.size.y * dot(box.axis, d_across);
}

// The same through make_quad, to eight. A point inside the hull gets none.
template <class V>
void number_gradients(const V (&sources)[4], const Point<V> (&d)[4], V* numbers) {
  const V zero = constant(sources[0], 0);
  for (int point = 0; point < 4; ++point) {
    Point<V> sum{zero, zero};
    for (int i = 0; i < 4; ++i) {
      const auto is_source = sources[i] == constant(zero, point);
      sum = sum + Point<V>{choose(is_source, d[i].x, zero), choose(is_source, d[i].y, zero)};
    }
    numbers[2 * point] = sum.x;
    numbers[2 * point + 1] = sum.y;
  }
}
