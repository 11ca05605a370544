// Fuzzes the reader of exported files, through the C interface. Most damaged files get a right
// checksum again, as a faulty writer's would have. Any report of a sanitizer is a failure.
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <random>
#include <vector>

#include "api/paddle_ext.h"
#include "core/digests.h"

namespace {

using Bytes = std::vector<char>;

constexpr size_t kHeaderBytes = 64, kRecordBytes = 320, kDigestBytes = 64;
enum Field { kChecksum = 3, kInputs, kOutputs, kTextBytes, kWeightCount };

std::mt19937_64 random_bits(0);

size_t below(size_t count) { return random_bits() % count; }

uint64_t& field(Bytes& file, size_t index) {
  return reinterpret_cast<uint64_t*>(file.data())[index];
}

size_t weights_start(Bytes& file) {
  return kHeaderBytes + (field(file, kInputs) + field(file, kOutputs)) * kRecordBytes +
         (field(file, kTextBytes) + 63) / 64 * 64;
}

Bytes damaged(Bytes file) {
  static const uint64_t kNumbers[] = {0, 1, 2, 8, 9, 1025, 1ull << 40, 1ull << 62, ~0ull, ~1ull};
  const size_t head = weights_start(file), records = kHeaderBytes + 2 * kRecordBytes;
  const uint64_t number = kNumbers[below(std::size(kNumbers))];
  switch (below(7)) {
    case 0:
      field(file, 2 + below(6)) = number;
      break;
    case 1:
      field(file, kHeaderBytes / 8 + 40 * below(2) + 30 + below(10)) = number;
      break;
    case 2:
      file[below(file.size())] ^= 1 << below(8);
      break;
    case 3:
      field(file, kTextBytes) -= below(64);
      break;
    case 4:
      ++field(file, kInputs + below(2)), --field(file, kInputs + below(2));
      break;
    default:  // a digit of the graph
      for (size_t at = records + below(head - records); at < head; ++at) {
        if (std::isdigit(file[at])) file[at] = '0' + below(10), at = head;
      }
  }
  const size_t end = weights_start(file) + kDigestBytes, first = kInputs * 8;
  if (below(4) && end >= kHeaderBytes && end <= file.size()) {
    field(file, kChecksum) = paddle_ext::weighted_sum(reinterpret_cast<float*>(&file[first]),
                                                      {0, int64_t(end - first) / 4});
  }
  return {file.begin(), below(20) ? file.end() : file.begin() + 1 + below(file.size())};
}

// Every open size is 5.
bool runs(pext_session* session) {
  size_t inputs, outputs;
  const pext_tensor* const declared = pext_inputs(session, &inputs);
  pext_outputs(session, &outputs);
  std::vector<pext_tensor> given(declared, declared + inputs), results(outputs);
  std::vector<std::vector<int64_t>> zeros;
  for (pext_tensor& x : given) {
    double count = 1;
    std::string name = x.name;  // it must end
    for (int axis = 0; axis < x.rank; ++axis)
      count *= x.shape[axis] = x.shape[axis] < 0 ? 5 : x.shape[axis];
    if (count > 1e5) return false;
    x.data = zeros.emplace_back(count).data();
  }
  if (!pext_run(session, given.data(), inputs, results.data(), outputs)) return false;
  for (const pext_tensor& y : results) pext_free(y.data);
  return true;
}

}  // namespace

// Arguments: the damaged forms to try of each file, then the files.
int main(int count, char** arguments) {
  int ran = 0, refused = 0;
  for (int index = 2; index < count; ++index) {
    std::ifstream stream(arguments[index], std::ios::binary);
    const Bytes whole(std::istreambuf_iterator<char>(stream), {});
    for (int round = std::atoi(arguments[1]); round > 0; --round) {
      const Bytes file = damaged(whole);
      int polls = 0;  // damage may make a loop endless
      const pext_options options{0, nullptr, [](void* n) { return ++*static_cast<int*>(n) > 40; },
                                 &polls, 0};
      pext_session* const session = pext_open_bytes(file.data(), file.size(), &options);
      ++(session && runs(session) ? ran : refused);
      pext_close(session);
    }
  }
  std::printf("%d ran, %d refused\n", ran, refused);
}
