// Functions of one float32 number, and operators on two.
#pragma once

#include <map>

#include "cpu/elementwise/elementwise.h"
#include "network/ops/rules.h"

namespace paddle_ext::network::arithmetic {

// Each attribute sets the member of its name.
template <Function::Kind kKind>
Function function_of(const Node& node) {
  static const std::map<std::string_view, float Function::*> kMembers{
      {"scale", &Function::scale},      {"shift", &Function::shift},
      {"low", &Function::low},          {"high", &Function::high},
      {"slope", &Function::slope},      {"offset", &Function::offset},
      {"exponent", &Function::slope},   {"threshold", &Function::offset},
      {"ties_away", &Function::offset}, {"way", &Function::slope},
      {"name", &Function::slope}};
  Function f{kKind};
  for (const Attribute& attribute : *node.attributes)
    f.*kMembers.at(attribute.name) = attribute.numbers[0];
  return f;
}

inline Views map(const Site& at, Layout& layout) {
  const View &x = layout.input(0), out = layout.result_like({x});
  layout.add_step(map_step(at.node.function, x, out), {out, x});
  return out;
}

template <Function::Kind kKind>
constexpr Op function(const char* name, const char* attributes = "") {
  return {name, "t>t",   attributes,          same_shape,
          map,  nullptr, Op::kEndsInFunction, function_of<kKind>};
}

inline View combine(Operator op, const Function& function, Layout& layout, View a, View b) {
  const View out = layout.result_like({a, b});
  // Transposing an operand first is quicker than gathering it.
  const Order order = out.order();
  for (View* operand : {&a, &b}) {
    if (operand->dims == out.dims && out.count() > 1 &&
        operand->steps[order.back()] > out.steps[order.back()]) {
      *operand = layout.copied(*operand, order);
    }
  }
  const Nest nest{out, a.broadcast(out.dims), b.broadcast(out.dims)};
  const Step step = [=](const Buffers& buffers) {
    nest.run(buffers, kMove, [&](const Nest::Block& block) {
      cpu::combine(op, block.of(1), block.of(2), block.of(0), block.extent);
      if (!function.is_identity()) cpu::apply(function, block.of(0), block.of(0), block.extent);
    });
  };
  layout.add_step(step, {out, a, b});
  return out;
}

template <Operator kOperator>
constexpr Op binary(const char* name, int traits = 0) {
  const auto plan = [](const Site& at, Layout& layout) -> Views {
    return combine(kOperator, at.node.function, layout, layout.input(0), layout.input(1));
  };
  return {name, "tt>t", "", broadcast_shape, plan, nullptr, traits | Op::kEndsInFunction};
}

inline constexpr Op kOps[] = {
    function<Function::kIdentity>("affine", "scale:f shift:f"),
    function<Function::kClamp>("clamp", "low:f high:f"),
    function<Function::kHardSigmoid>("hardsigmoid", "slope:f offset:f"),
    function<Function::kHardSwish>("hardswish", "slope:f offset:f"),
    function<Function::kLeakyRelu>("leaky_relu", "slope:f"),
    function<Function::kSigmoid>("sigmoid"),
    function<Function::kSwish>("swish"),
    function<Function::kGelu>("gelu"),
    function<Function::kGeluTanh>("gelu_tanh"),
    function<Function::kTanh>("tanh"),
    function<Function::kExp>("exp"),
    function<Function::kAbs>("abs"),
    function<Function::kPower>("power", "exponent:f"),
    function<Function::kErf>("erf"),
    function<Function::kLog>("log"),
    function<Function::kMish>("mish"),
    function<Function::kElu>("elu", "slope:f"),
    function<Function::kSoftplus>("softplus", "slope:f threshold:f"),
    function<Function::kQuantise>("quantise", "slope:f low:f high:f ties_away:b"),
    function<Function::kRound>("round", "way:to_even|away|down|up|inward"),
    function<Function::kLibrary>("function",
                                 "name:sin|cos|tan|asin|acos|atan|sinh|cosh|asinh|acosh|atanh|log2|"
                                 "log10|log1p|expm1"),
    binary<Operator::kAdd>("add", Op::kAdds),
    binary<Operator::kSubtract>("subtract"),
    binary<Operator::kMultiply>("multiply"),
    binary<Operator::kDivide>("divide"),
    binary<Operator::kMaximum>("maximum"),
    binary<Operator::kMinimum>("minimum"),
    binary<Operator::kPrelu>("prelu"),
    binary<Operator::kPower>("raise"),
    binary<Operator::kRemainder>("remainder"),
    binary<Operator::kAtan2>("atan2"),
};

}  // namespace paddle_ext::network::arithmetic
