#include "network/text.h"

#include <cmath>
#include <limits>

#include "network/op.h"

namespace paddle_ext::network {
namespace {

using Text = std::string_view;
using Words = std::vector<Text>;

constexpr double kMostWindow = 4096, kMostInteger = std::numeric_limits<int>::max();

// The text names something that a later release may have added.
struct Unknown : BadArgument {
  using BadArgument::BadArgument;
};

// Takes what comes before the first `separator` off the front of `text`, and that too.
Text take_until(Text& text, Text separator) {
  const Text head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + separator.size()));
  return head;
}

Words split(Text text, Text separator) {
  Words words;
  while (!text.empty()) words.push_back(take_until(text, separator));
  return words;
}

void require_known(bool is_known, const char* kind, Text name) {
  if (is_known) return;
  const bool is_a_name =
      !name.empty() && name[0] >= 'a' &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789") == Text::npos;
  require(is_a_name, "it has no such ", kind);
  throw Unknown(message("the ", kind, " '", name.substr(0, 40), "'"));
}

// Letters, of which the last may repeat. Op says what they mean.
class Pattern {
 public:
  explicit Pattern(Text letters)
      : letters_(letters), repeats_(!letters.empty() && letters.back() == '*') {}

  size_t fixed() const { return letters_.size() - 2 * repeats_; }
  bool repeats() const { return repeats_; }
  char operator[](size_t index) const { return letters_[std::min(index, fixed())]; }
  void check_count(size_t count, Text what) const {
    require(repeats_ ? count >= fixed() : count == fixed(), "it takes ", fixed(), " ", what,
            ", got ", count);
  }

 private:
  Text letters_;
  bool repeats_;
};

// One entry of Op::attributes.
struct Declared {
  Text name, letters;
  bool is_optional;

  explicit Declared(Text entry)
      : name(entry.substr(0, entry.find_first_of(":?"))),
        letters(entry.substr(name.size() + 1)),
        is_optional(entry[name.size()] == '?') {}

  bool is_word() const { return letters.find('|') != Text::npos; }
  size_t least_count() const { return is_word() ? 1 : Pattern(letters).fixed(); }
};

class Reader {
 public:
  Reader(int version, bool trains) : version_(version), trains_(trains) {
    numbers_.imbue(std::locale::classic());
  }

  // Version 2: op inputs name=numbers -> type:name     Version 1: op inputs : numbers
  void read_node(Text line) {
    Text head = take_until(line, version_ == 1 ? " : " : " -> ");
    const Text name = take_until(head, " ");
    const Op* const op = find_op(name, trains_);
    require_known(op, "op", name);
    Node node{op, {}, {}, {}, {}};
    Words named;
    for (Text word : split(head, " ")) {
      word.find('=') == Text::npos ? node.inputs.push_back(value_at(word)) : named.push_back(word);
    }
    node.attributes = std::make_shared<std::vector<Attribute>>(
        version_ == 1 ? by_position(*op, split(line, " ")) : by_name(*op, named));

    Text result_letters = op->values;
    const Pattern inputs(take_until(result_letters, ">")), results(result_letters);
    // In version 1 every line defines one value, an output's too.
    const Words defined = version_ == 1 ? Words{op->plan ? "float32" : "size"} : split(line, " ");
    for (Text word : defined) {
      const int value = define(word, *op);
      if (version_ > 1 || results.fixed() > 0) node.results.push_back(value);
    }
    std::optional<Type> shared;
    check_values(inputs, node.inputs, "inputs", shared);
    check_values(results, node.results, "results", shared);
    if (name == "input") graph_.inputs.push_back(node.results[0]);
    graph_.nodes.push_back(std::move(node));
  }

  Graph& graph() { return graph_; }

 private:
  double number(Text word, char letter) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    double value = word == "inf" ? kInfinity : -kInfinity;
    if (word != "inf" && word != "-inf") {
      numbers_.clear();
      numbers_.str(std::string(word));
      require(numbers_ >> value && numbers_.eof() &&
                  std::abs(value) <= std::numeric_limits<float>::max(),
              "'", word.substr(0, 40), "' is not a float32 number");
    }
    if (letter == 'f') return value;
    const double least = letter == 'i' ? -kMostInteger : letter == 'p';
    const double most = letter == 'b'                    ? 1
                        : letter == 'w' || letter == 'p' ? kMostWindow
                                                         : kMostInteger;
    require(value >= least && value <= most && value == std::floor(value),
            "it needs an integer from ", int64_t(least), " to ", int64_t(most), ", got ", value);
    return value;
  }

  int value_at(Text word) {
    const size_t index = number(word, 'n');
    require(index < graph_.values.size(), "it reads value ", index, ", which is not yet defined");
    return index;
  }

  Attribute attribute(const Declared& declared, const Words& words) {
    Attribute read{declared.name, {}};
    if (declared.is_optional && words.empty()) {
      read.numbers.resize(declared.least_count());
    } else if (declared.is_word()) {
      require(words.size() == 1, "it takes one word for ", declared.name);
      const Words choices = split(declared.letters, "|");
      const auto found = std::find(choices.begin(), choices.end(), words[0]);
      require_known(found != choices.end(), "setting", words[0]);
      read.numbers.push_back(found - choices.begin());
    } else {
      const Pattern pattern(declared.letters);
      pattern.check_count(words.size(), message("numbers for ", declared.name));
      for (size_t i = 0; i < words.size(); ++i)
        read.numbers.push_back(number(words[i], pattern[i]));
    }
    return read;
  }

  std::vector<Attribute> by_name(const Op& op, Words named) {
    std::vector<Attribute> attributes;
    for (Text entry : split(op.attributes, " ")) {
      const Declared declared(entry);
      Words words;
      for (auto given = named.begin(); given != named.end(); ++given) {
        if (Text rest = *given; take_until(rest, "=") == declared.name) {
          words = split(rest, ",");
          named.erase(given);
          break;
        }
      }
      attributes.push_back(attribute(declared, words));
    }
    if (!named.empty()) require_known(false, "attribute", take_until(named[0], "="));
    return attributes;
  }

  std::vector<Attribute> by_position(const Op& op, const Words& words) {
    std::vector<Attribute> attributes;
    auto next = words.begin();
    for (Text entry : split(op.attributes, " ")) {
      const Declared declared(entry);
      const size_t left = words.end() - next;
      const size_t count = declared.is_optional ? 0
                           : Pattern(declared.letters).repeats()
                               ? left
                               : std::min(left, declared.least_count());
      attributes.push_back(attribute(declared, {next, next + count}));
      next += count;
    }
    require(next == words.end(), "it has too many numbers");
    return attributes;
  }

  int define(Text word, const Op& op) {
    require(graph_.values.size() < kMostValues, "a graph may have at most ", kMostValues,
            " values");
    const Text type = take_until(word, ":");
    const auto found = std::find(std::begin(kTypeNames), std::end(kTypeNames), type);
    require_known(found != std::end(kTypeNames), "type", type);
    require(std::all_of(word.begin(), word.end(), [](char c) { return c > ' ' && c <= '~'; }),
            "a name must be percent-encoded");
    graph_.values.push_back({Type(found - kTypeNames), word, {}});
    makers_.push_back(op.name);
    return graph_.values.size() - 1;
  }

  void check_values(const Pattern& pattern, const std::vector<int>& values, Text what,
                    std::optional<Type>& shared) const {
    pattern.check_count(values.size(), what);
    for (size_t i = 0; i < values.size(); ++i) {
      const Type type = graph_.values[values[i]].type;
      const Text maker = makers_[values[i]];
      const char letter = pattern[i];
      if (letter == 'x' && !shared) shared = type;
      const bool fits = (letter == 'v' || ((letter == 's') == (type == Type::kSize) &&
                                           (letter == 'l') == (type == Type::kList))) &&
                        (letter != 'c' || maker == "constant") &&
                        ((letter != 'c' && letter != 't') || type == Type::kFloat32) &&
                        (letter != 'i' || type == Type::kInt32 || type == Type::kInt64) &&
                        (letter != 'b' || type == Type::kBool) && (letter != 'x' || type == shared);
      require(fits && (maker != "output"), "its ", what, " cannot hold value ", values[i], ", a ",
              name_of(type), " ", maker);
    }
  }

  int version_;
  bool trains_;
  Graph graph_;
  Words makers_;  // the op behind each value
  std::istringstream numbers_;
};

// Python cannot read a message that is not UTF-8.
std::string printable(std::string text) {
  std::replace_if(text.begin(), text.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

}  // namespace

int version_of(Text text) {
  constexpr Text kMagic = "paddle_ext network ";
  const Text line = take_until(text, "\n");
  require(line.substr(0, kMagic.size()) == kMagic,
          "the stored graph is damaged: it must start with '", kMagic, "'");
  const Text given = line.substr(kMagic.size(), 20);
  for (int version = 1; version <= kFormatVersion; ++version) {
    if (given == std::to_string(version)) return version;
  }
  throw BadArgument(printable(message("the stored graph has version ", given,
                                      ", and this paddle_ext reads up to version ", kFormatVersion,
                                      "; upgrade paddle_ext, or optimize the model again")));
}

Graph read_graph(Text text, bool trains) {
  require(text.size() <= kMostTextBytes, "a stored graph may have at most ", kMostTextBytes,
          " bytes, got ", text.size());
  Reader reader(version_of(text), trains);
  take_until(text, "\n");
  for (Text line; (line = take_until(text, "\n")) != "end";) {
    require(!text.empty(), "the stored graph is damaged: its last line, 'end', is missing");
    try {
      reader.read_node(line);
    } catch (const Unknown& what) {
      throw BadArgument(message("the stored graph needs ", what.what(),
                                ", which this paddle_ext lacks; upgrade paddle_ext, or optimize "
                                "the model again"));
    } catch (const BadArgument& error) {
      throw BadArgument(
          printable(message("the stored graph is damaged at node ", reader.graph().nodes.size(),
                            ", '", line.substr(0, 80), "': ", error.what())));
    }
  }
  return std::move(reader.graph());
}

}  // namespace paddle_ext::network
