// Declares an op to Paddle and to our Python layer at once, and adapts its functions to both.
//
// An op's attributes are a struct that lists its fields, in the order that saved models hold them:
//
//   struct Attributes {
//     int top_k;
//     template <class Field> void list(Field field) { field("top_k", top_k); }
//   };
//
// Paddle refuses a saved op that lacks an attribute, so a released op can never gain one.
#pragma once

#include <map>

#include "cpu/context.h"
#include "ops/paddle/openmp.h"
#include "ops/paddle/tensors.h"

namespace paddle_ext::ops {

using Names = std::vector<std::string>;
using Values = std::vector<paddle::any>;

enum class AttributeType { kBool, kInt, kFloat, kString, kInts };

constexpr AttributeType type_of(const bool&) { return AttributeType::kBool; }
constexpr AttributeType type_of(const int&) { return AttributeType::kInt; }
constexpr AttributeType type_of(const float&) { return AttributeType::kFloat; }
inline AttributeType type_of(const std::string&) { return AttributeType::kString; }
inline AttributeType type_of(const std::vector<int>&) { return AttributeType::kInts; }

struct NoAttributes {
  template <class Field>
  void list(Field) {}
};

struct Schema {
  std::string type;
  Names inputs, outputs, attributes;
  std::vector<AttributeType> attribute_types;
  Tensors (*run)(const Tensors&, const Values&);
  bool takes_views = false;
};

// Every op that this library has declared, by type.
std::map<std::string, Schema>& schemas();

// Registering a name twice aborts, and users may load their own build of these sources beside ours.
bool is_registered(const std::string& type);

// `order` is 0 for the op, 1 for its gradient and 2 for that gradient's gradient.
paddle::OpMetaInfoBuilder register_with_paddle(const Schema&, size_t order, Names inputs,
                                               Names outputs);

// Enters the ops declared since loading into the tables that graphs use. Paddle's loader would
// also put them in a table that every dygraph call of any custom op copies whole.
void register_for_graphs_only();

Names numbered(const char* prefix, int count);
Names gradients_of(Names names);

// Throws the exception in flight as one of Paddle's: any other would abort.
[[noreturn]] void rethrow_for_paddle(const char* op);

// Applies FLAGS_check_nan_inf, which Paddle leaves out for custom ops in dygraph.
Tensors checked_for_nan(const char* op, Tensors results);
bool checks_for_nan();

// Hands a kernel its inputs in the plain layout, and Paddle the results.
void run_kernel(const char* op, paddle::CustomOpKernelContext*,
                Tensors (*run)(const Tensors&, const Values&));

// Throwing while a graph is built aborts, so shape inference leaves its complaint here and the
// Python caller raises it. The kernel repeats the check for those who call the raw op.
inline thread_local std::string shape_error;

// How many this thread has computed. Python asks, to refuse a third derivative.
inline thread_local int second_derivatives_run = 0;

// `kOp` is the name in messages.
template <const char* kOp, class Attributes>
class Declaration {
 public:
  using Kernel = Tensors(const Tensors&, const Attributes&);
  using Shapes = std::vector<Dims>(const std::vector<Dims>&, const Attributes&);
  using Types = std::vector<DataType>(const std::vector<DataType>&, const Attributes&);

  Declaration(const std::string& type, const Names& inputs, const Names& outputs)
      : schema_(schemas()[type] = {type, inputs, outputs, {}, {}, nullptr}),
        is_new_(!is_registered(type)) {
    Attributes{}.list([this](const char* name, const auto& field) {
      schema_.attributes.push_back(name);
      schema_.attribute_types.push_back(type_of(field));
    });
  }

  // `kOutputs` matters only if kShapes can throw.
  template <Kernel kKernel, Shapes kShapes, Types kTypes, size_t kOutputs = 1>
  Declaration& forward() {
    schema_.run = run<kKernel>;
    if (is_new_) {
      register_with_paddle(schema_, 0, schema_.inputs, schema_.outputs)
          .SetKernelFn(kernel<kKernel>)
          .SetInferShapeFn(shapes<kShapes, kOutputs>)
          .SetInferDtypeFn(types<kTypes>);
    }
    return *this;
  }

  // For a kernel that Paddle is never told of. It may be given views.
  template <Kernel kKernel>
  void direct_only() {
    schema_.run = run<kKernel>, schema_.takes_views = true;
  }

  // The kernel takes the op's inputs, then the outputs in `kept`, then the gradients of those in
  // `differentiable`. It returns a gradient for each input.
  template <Kernel kKernel>
  Declaration& backward(const Names& differentiable, const Names& kept = {}) {
    return backward_from<kKernel>(schema_.inputs + kept, differentiable);
  }

  // The same for a kernel that takes only `saved` before the gradients, so that the rest is freed.
  template <Kernel kKernel>
  Declaration& backward_from(const Names& saved, const Names& differentiable) {
    upstream_ = gradients_of(differentiable);
    if (is_new_) {
      register_with_paddle(schema_, 1, saved + upstream_, gradients_of(schema_.inputs))
          .SetKernelFn(kernel<kKernel>);
    }
    return *this;
  }

  // The kernel takes the inputs in `kept`, the outputs' gradients, and the gradient of each input's
  // gradient. It returns a gradient for each input, and then for each output's gradient.
  template <Kernel kKernel>
  Declaration& double_backward(const Names& kept) {
    return double_backward_to<kKernel>(schema_.inputs, kept);
  }

  // After backward_from. A second derivative can reach only what the first one took.
  template <Kernel kKernel>
  Declaration& double_backward_to(const Names& reached, const Names& kept) {
    const Names first = gradients_of(schema_.inputs);
    Names second = gradients_of(reached);
    for (std::string& name : second) name = paddle::New(name);
    if (is_new_) {
      register_with_paddle(schema_, 2, kept + upstream_ + gradients_of(first),
                           second + gradients_of(upstream_))
          .SetKernelFn([](paddle::CustomOpKernelContext* context) {
            ++second_derivatives_run, kernel<kKernel>(context);
          });
    }
    return *this;
  }

  // Without a double-grad op, Paddle drops second derivatives in silence.
  Declaration& refuse_second_derivatives() { return double_backward<refuse>(schema_.inputs); }

 private:
  static Attributes decode(const Values& values) {
    Attributes attributes{};
    size_t index = 0;
    attributes.list([&](const char*, auto& field) {
      field = paddle::any_cast<const std::decay_t<decltype(field)>&>(values.at(index++));
    });
    return attributes;
  }

  template <Kernel kKernel>
  static Tensors run(const Tensors& inputs, const Values& values) {
    try {
      const cpu::Scope scope(cpu::default_context());
      make_room_for(cpu::thread_count());
      return checked_for_nan(kOp, kKernel(inputs, decode(values)));
    } catch (const std::exception&) {
      rethrow_for_paddle(kOp);
    }
  }

  template <Kernel kKernel>
  static void kernel(paddle::CustomOpKernelContext* context) {
    run_kernel(kOp, context, run<kKernel>);
  }

  template <Shapes kShapes, size_t kOutputs>
  static std::vector<Dims> shapes(const std::vector<Dims>& inputs,
                                  const std::vector<std::vector<Dims>>& /*list inputs*/,
                                  const Values& values) {
    try {
      return kShapes(inputs, decode(values));
    } catch (const BadArgument& error) {
      shape_error = message(kOp, ": ", error.what(), ".");
      return std::vector<Dims>(kOutputs, Dims{kUnknown});
    }
  }

  template <Types kTypes>
  static std::vector<DataType> types(const std::vector<DataType>& inputs,
                                     const std::vector<std::vector<DataType>>& /*list inputs*/,
                                     const Values& values) {
    return kTypes(inputs, decode(values));
  }

  static Tensors refuse(const Tensors&, const Attributes&) {
    throw BadArgument("second derivatives are not available; detach the first gradient");
  }

  Schema& schema_;
  bool is_new_;
  Names upstream_;
};

}  // namespace paddle_ext::ops
