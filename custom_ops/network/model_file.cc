#include "network/model_file.h"

#include <cstring>

#include "core/digests.h"
#include "network/op.h"
#include "network/text.h"

namespace paddle_ext::network {
namespace {

constexpr std::string_view kMagic = "paddle_ext file\n";
constexpr uint64_t kFileVersion = 1, kMostPorts = 1024;

struct Header {
  char magic[kMagic.size()];
  uint64_t version;
  uint64_t checksum;  // of all that follows it, up to the end of the weights' own digest
  uint64_t inputs, outputs, text_bytes, weight_count;
};

struct Record {
  char name[248];
  int64_t rank, shape[kMostAxes];
};

constexpr int64_t kAlignment = 64;
static_assert(sizeof(Header) == kAlignment && sizeof(Record) % kAlignment == 0);

template <class... Parts>
void require_whole(bool holds, const Parts&... parts) {
  require(holds, "the file is damaged: ", parts..., "; copy it again, or export the model again");
}

// Where its parts lie.
struct Sections {
  Header header;
  int64_t text, weights;

  explicit Sections(const Mapping& content) {
    const std::string_view bytes(content.as<char>(), content.size());
    require(bytes.substr(0, kMagic.size()) == kMagic,
            "this is not a file that paddle_ext.export wrote");
    require_whole(bytes.size() >= sizeof header, "it ends inside its header");
    std::memcpy(&header, bytes.data(), sizeof header);
    require(header.version <= kFileVersion, "the file has version ", header.version,
            ", and this paddle_ext reads up to version ", kFileVersion,
            "; upgrade paddle_ext, or export the model again");
    require_whole(header.version > 0 && header.inputs <= kMostPorts &&
                      header.outputs <= kMostPorts && header.text_bytes <= kMostTextBytes &&
                      header.weight_count >= Weights::kDigestSize &&
                      header.weight_count <= kMostElements,
                  "its header is past the format's limits");
    text = sizeof header + (header.inputs + header.outputs) * sizeof(Record);
    weights = text + round_up(header.text_bytes, kAlignment);
    const uint64_t size = weights + header.weight_count * sizeof(float);
    require_whole(bytes.size() == size, "it must have ", size, " bytes, got ", bytes.size());

    constexpr int64_t kFirst = offsetof(Header, inputs) / sizeof(float);
    const int64_t end = weights / sizeof(float) + Weights::kDigestSize;
    require_whole(weighted_sum(content.as<float>() + kFirst, {0, end - kFirst}) == header.checksum,
                  "its graph does not match its checksum");
  }
};

Port port_of(const Record& record, Type type) {
  require_whole(record.rank >= 0 && record.rank <= int64_t(kMostAxes) &&
                    record.name[sizeof record.name - 1] == 0,
                "an input or an output is past the format's limits");
  return {record.name, type, Dims(record.shape, record.shape + record.rank)};
}

// The parts of the weights that a run reads, in order of their starts. The second input of an op
// that packs is its weight, and is read only while packing.
std::vector<Range> read_when_running(const Graph& graph) {
  std::vector<bool> is_read(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (i != 1 || !node.op->pack) is_read[node.inputs[i]] = true;
    }
  }
  std::vector<Range> parts;
  for (const Node& node : graph.nodes) {
    if (node.op != find_op("constant") || !is_read[node.results[0]]) continue;
    const int64_t bytes =
        count_elements(node.integers("shape")) * bytes_of(graph.values[node.results[0]].type);
    parts.push_back({node.integer("offset"), node.integer("offset") + ceil_div(bytes, 4)});
  }
  std::sort(parts.begin(), parts.end(), [](Range a, Range b) { return a.begin < b.begin; });
  return parts;
}

}  // namespace

ModelFile ModelFile::open(const char* path) { return ModelFile(Mapping::of_file(path)); }

ModelFile ModelFile::read(const void* bytes, size_t size) {
  return ModelFile(Mapping::of_bytes(bytes, size));
}

ModelFile::ModelFile(const Mapping& content) {
  const Sections sections(content);
  const Header& header = sections.header;
  const char* const start = content.as<char>();
  const Weights weights{reinterpret_cast<const float*>(start + sections.weights),
                        int64_t(header.weight_count), &content};
  model = Model::load(std::string(start + sections.text, header.text_bytes), weights);

  const Graph& graph = model->graph();
  std::vector<int> values = graph.inputs;
  for (const Node& node : graph.nodes) {
    if (node.op == find_op("output")) values.push_back(node.inputs[0]);
  }
  require_whole(
      graph.inputs.size() == header.inputs && values.size() == header.inputs + header.outputs,
      "its graph has other inputs or outputs than its header");
  const auto* const records = reinterpret_cast<const Record*>(start + sizeof header);
  for (size_t i = 0; i < values.size(); ++i) {
    (i < header.inputs ? inputs : outputs)
        .push_back(port_of(records[i], graph.values[values[i]].type));
  }

  constants = Mapping::of_zeros(weights.count * sizeof(float));
  int64_t copied_to = 0;  // constants may overlap
  for (const Range part : read_when_running(graph)) {
    weights.read({std::max(part.begin, copied_to), part.end}, [&](Range stretch) {
      std::memcpy(constants.as<float>() + stretch.begin, weights.data + stretch.begin,
                  stretch.size() * sizeof(float));
    });
    copied_to = std::max(copied_to, part.end);
  }
}

}  // namespace paddle_ext::network
