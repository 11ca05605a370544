// Reads an exported file, whose layout docs/format.md defines:
//
//   [ header ][ a record for each input and output ][ the graph's text ][ weights ]
#pragma once

#include "core/mapping.h"
#include "network/model.h"

namespace paddle_ext::network {

// An input or an output. A size of kUnknown is any.
struct Port {
  std::string name;
  Type type;
  Dims shape;
};

// It refers to neither the file nor its bytes, so those may then change or go.
class ModelFile {
 public:
  // Both throw BadArgument, TooLarge or cpu::Interrupted. The first also throws system_error.
  static ModelFile open(const char* path);
  static ModelFile read(const void* bytes, size_t size);

  std::vector<Port> inputs, outputs;
  std::shared_ptr<const Model> model;
  // The constants that are read as the graph runs, at their offsets in the weights. The pages of
  // the others, which the model holds packed, are never touched.
  Mapping constants;

 private:
  ModelFile(const Mapping& content);
};

}  // namespace paddle_ext::network
