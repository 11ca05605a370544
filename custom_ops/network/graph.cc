#include "network/graph.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "cpu/norm/rows.h"

namespace paddle_ext::network {
namespace {

// A letter stands for each input and for each number, and a last `*` for any count of the one
// before it.
//   inputs    t a tensor, c a constant, s a size
//   numbers   f any, i an integer, n one from 0, w one from 0 to kMostWindow, p one from 1 to that,
//             b 0 or 1
struct Signature {
  const char* name;
  Op op;
  const char *inputs, *numbers;
  int variant = 0;
};

constexpr double kMostWindow = 4096, kMostInteger = std::numeric_limits<int>::max();

constexpr Signature kSignatures[] = {
    {"number", Op::kNumber, "", "i"},
    {"extent", Op::kExtent, "t", "n"},
    {"size_add", Op::kSizeAdd, "ss", ""},
    {"size_multiply", Op::kSizeMultiply, "ss", ""},
    {"size_floor_divide", Op::kSizeFloorDivide, "ss", ""},
    {"size_divide", Op::kSizeDivide, "ss", ""},
    {"input", Op::kInput, "", "i*"},
    {"constant", Op::kConstant, "", "nn*"},
    {"output", Op::kOutput, "t", ""},
    {"conv", Op::kConv, "tcc", "ppppwwwwbn"},
    {"conv_transpose", Op::kConvTranspose, "tcc", "ppppwwwwwwn"},
    {"linear", Op::kLinear, "tcc", ""},
    {"matmul", Op::kMatmul, "tt", ""},
    {"affine", Op::kFunction, "t", "ff", Function::kIdentity},
    {"clamp", Op::kFunction, "t", "ff", Function::kClamp},
    {"hardsigmoid", Op::kFunction, "t", "ff", Function::kHardSigmoid},
    {"hardswish", Op::kFunction, "t", "ff", Function::kHardSwish},
    {"leaky_relu", Op::kFunction, "t", "f", Function::kLeakyRelu},
    {"sigmoid", Op::kFunction, "t", "", Function::kSigmoid},
    {"swish", Op::kFunction, "t", "", Function::kSwish},
    {"gelu", Op::kFunction, "t", "", Function::kGelu},
    {"gelu_tanh", Op::kFunction, "t", "", Function::kGeluTanh},
    {"tanh", Op::kFunction, "t", "", Function::kTanh},
    {"exp", Op::kFunction, "t", "", Function::kExp},
    {"abs", Op::kFunction, "t", "", Function::kAbs},
    {"power", Op::kFunction, "t", "f", Function::kPower},
    {"erf", Op::kFunction, "t", "", Function::kErf},
    {"log", Op::kFunction, "t", "", Function::kLog},
    {"mish", Op::kFunction, "t", "", Function::kMish},
    {"add", Op::kOperator, "tt", "", int(Operator::kAdd)},
    {"subtract", Op::kOperator, "tt", "", int(Operator::kSubtract)},
    {"multiply", Op::kOperator, "tt", "", int(Operator::kMultiply)},
    {"divide", Op::kOperator, "tt", "", int(Operator::kDivide)},
    {"maximum", Op::kOperator, "tt", "", int(Operator::kMaximum)},
    {"minimum", Op::kOperator, "tt", "", int(Operator::kMinimum)},
    {"prelu", Op::kOperator, "tt", "", int(Operator::kPrelu)},
    {"sum", Op::kReduce, "t", "n*", int(cpu::Reduction::kSum)},
    {"mean", Op::kReduce, "t", "n*", int(cpu::Reduction::kMean)},
    {"max", Op::kReduce, "t", "n*", int(cpu::Reduction::kMax)},
    {"min", Op::kReduce, "t", "n*", int(cpu::Reduction::kMin)},
    {"softmax", Op::kSoftmax, "t", ""},
    {"layer_norm", Op::kLayerNorm, "tcc", "f"},
    {"average_pool", Op::kPool, "t", "ppppwwwwbbb", 0},
    {"max_pool", Op::kPool, "t", "ppppwwwwbbb", 1},
    {"adaptive_average_pool", Op::kAdaptivePool, "t", "pp", 0},
    {"adaptive_max_pool", Op::kAdaptivePool, "t", "pp", 1},
    {"resize_nearest", Op::kResize, "tss", "ffbb", 0},
    {"resize_bilinear", Op::kResize, "tss", "ffbb", 1},
    {"reshape", Op::kReshape, "ts*", ""},
    {"transpose", Op::kTranspose, "t", "n*"},
    {"slice", Op::kSlice, "tss", "np"},
    {"expand", Op::kExpand, "ts*", ""},
    {"concat", Op::kConcat, "tt*", "n"},
    {"pad", Op::kPad, "t", "fw*"},
};

// Calls check(letter, item) for each item.
template <class Item, class Check>
void match(const char* what, std::string pattern, const std::vector<Item>& items,
           const Check& check) {
  const bool repeats = !pattern.empty() && pattern.back() == '*';
  const size_t fixed = pattern.size() - 2 * repeats;
  require(repeats ? items.size() >= fixed : items.size() == fixed, "it takes ", fixed, " ", what,
          ", got ", items.size());
  for (size_t i = 0; i < items.size(); ++i) check(pattern[std::min(i, fixed)], items[i]);
}

void check_number(char letter, double number) {
  if (letter == 'f') return;
  const double least = letter == 'i' ? -kMostInteger : letter == 'p';
  const double most = letter == 'b'                    ? 1
                      : letter == 'w' || letter == 'p' ? kMostWindow
                                                       : kMostInteger;
  require(number >= least && number <= most && number == std::floor(number),
          "it needs an integer from ", int64_t(least), " to ", int64_t(most), ", got ", number);
}

double parse_number(const std::string& word, std::istringstream& reader) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (word == "inf" || word == "-inf") return word == "inf" ? kInfinity : -kInfinity;
  double number = 0;
  reader.clear();
  reader.str(word);
  require(reader >> number && reader.eof() && std::abs(number) <= std::numeric_limits<float>::max(),
          "'", word.substr(0, 40), "' is not a float32 number");
  return number;
}

// name inputs... [: numbers...]
Node parse_node(const std::string& line, const std::vector<Node>& earlier,
                std::istringstream& reader) {
  std::istringstream words(line);
  std::string word;
  words >> word;
  const Signature* signature = std::find_if(std::begin(kSignatures), std::end(kSignatures),
                                            [&](const Signature& s) { return word == s.name; });
  require(signature != std::end(kSignatures), "there is no such op");
  Node node{signature->name, signature->op, signature->variant, {}, {}};
  while (words >> word && word != ":") {
    const double index = parse_number(word, reader);
    check_number('n', index);
    require(index < earlier.size(), "it reads value ", index, ", which is not yet defined");
    node.inputs.push_back(int(index));
  }
  while (words >> word) node.numbers.push_back(parse_number(word, reader));

  match("numbers", signature->numbers, node.numbers, check_number);
  match("inputs", signature->inputs, node.inputs, [&](char letter, int index) {
    const Node& input = earlier[index];
    const bool fits =
        letter == 'c' ? input.op == Op::kConstant : input.is_size() == (letter == 's');
    require(fits && input.op != Op::kOutput, "it cannot take value ", index, ", which is a ",
            input.name);
  });
  return node;
}

void check_header(const std::string& line) {
  constexpr char kMagic[] = "paddle_ext network ";
  require(line.rfind(kMagic, 0) == 0, "the stored graph is damaged: it must start with '", kMagic,
          "'");
  const std::string version = line.substr(std::strlen(kMagic), 20);
  require(version == std::to_string(kFormatVersion), "the stored graph has version ", version,
          ", and this paddle_ext reads version ", kFormatVersion,
          "; upgrade paddle_ext, or optimize the model again");
}

}  // namespace

int64_t count_elements(const Dims& dims) {
  require(dims.size() <= kMostAxes, "a tensor may have at most ", kMostAxes, " axes, got shape ",
          dims);
  int64_t count = 1, bound = 1;  // the bound also holds the steps of an empty tensor
  for (int64_t size : dims) {
    require(size >= 0 && size <= kMostElements / bound, "a tensor cannot have shape ", dims);
    count *= size, bound *= std::max<int64_t>(size, 1);
  }
  return count;
}

Function Node::function() const {
  Function f{Function::Kind(variant)};
  if (f.kind == Function::kIdentity) {
    f.scale = numbers[0], f.shift = numbers[1];
  } else if (f.kind == Function::kClamp) {
    f.low = numbers[0], f.high = numbers[1];
  } else if (!numbers.empty()) {
    f.slope = numbers[0], f.offset = numbers.size() > 1 ? numbers[1] : 0;
  }
  return f;
}

Graph Graph::parse(const std::string& text, int64_t weight_count) {
  require(text.size() <= kMostTextBytes, "a stored graph may have at most ", kMostTextBytes,
          " bytes, got ", text.size());
  std::istringstream lines(text), reader;
  reader.imbue(std::locale::classic());
  std::string line;
  std::getline(lines, line);
  check_header(line);

  Graph graph;
  while (std::getline(lines, line) && line != "end") {
    const int index = graph.nodes.size();
    require(graph.nodes.size() < kMostNodes, "a stored graph may have at most ", kMostNodes,
            " nodes");
    try {
      const Node& node = graph.nodes.emplace_back(parse_node(line, graph.nodes, reader));
      if (node.op == Op::kInput) graph.inputs.push_back(index);
      if (node.op == Op::kOutput) graph.outputs.push_back(index);
      if (node.op == Op::kConstant) {
        require(node.integer(0) + count_elements(node.integers(1)) <= weight_count,
                "it lies beyond the ", weight_count,
                " weights; the parameters may be another model's");
      }
    } catch (const BadArgument& error) {
      // Only what can be printed, since Python cannot read a message that is not UTF-8.
      std::string report = message("the stored graph is damaged at node ", index, ", '",
                                   line.substr(0, 80), "': ", error.what());
      std::replace_if(report.begin(), report.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
      throw BadArgument(report);
    }
  }
  require(line == "end", "the stored graph is damaged: its last line, 'end', is missing");
  return graph;
}

}  // namespace paddle_ext::network
