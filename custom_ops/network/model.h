// A graph with its weights packed for this machine's kernels. It never changes, so every session
// with the same text and weights shares one.
#pragma once

#include "cpu/precision.h"
#include "network/program.h"
#include "network/weights.h"

namespace paddle_ext::network {

class Model {
 public:
  // Throws BadArgument or TooLarge.
  static std::shared_ptr<const Model> load(const std::string& text, Weights);
  static size_t count_alive();

  Model(const std::string& text, Weights);
  Model(const Model&) = delete;

  const std::string& text() const { return text_; }
  const Graph& graph() const { return graph_; }
  const Program& program() const { return program_; }

 private:
  std::string text_;
  Graph graph_;
  Program program_;
};

struct Constant {
  const float* data;
  Dims dims;
};

// What an op's pack rule may ask for.
class Packing {
 public:
  Packing(const Graph& graph, Weights weights);

  // Of a value that the op's signature marks as one.
  const Constant& constant(int value) const { return constants_[value]; }
  // Of a layer with the attribute "precision", and perhaps statistics as a fourth input.
  cpu::Rounding rounding(const Node&, int64_t channels) const;
  // Call it before packing a matrix. Constants may overlap, so the file's size bounds nothing.
  void spend(double rows, double columns);

 private:
  std::vector<Constant> constants_;
  double bytes_ = 0;
};

}  // namespace paddle_ext::network
