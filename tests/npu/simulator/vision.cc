// Stands in for the IoU of libopapi.so, or libopapi_cv.so. Like it, this clamps no area and guards
// no division.
#include "cann.h"

extern "C" {

int aclnnIouGetWorkspaceSize(const aclTensor* bBoxes, const aclTensor* gtBoxes, const char* mode,
                             float eps, bool aligned, aclTensor* overlap, uint64_t* workspaceSize,
                             aclOpExecutor** executor) {
  return first_phase("aclnnIou", workspaceSize, executor, [&] {
    demand(chip_family() != Family::k910 && chip_family() != Family::k310B, "unsupported chip",
           kRuntimeError);
    demand(bBoxes && mode, "bBoxes or mode is null", kNullParameter);
    for (const aclTensor* tensor : {bBoxes, gtBoxes, static_cast<const aclTensor*>(overlap)})
      check_tensor(tensor, 2, kNd, bBoxes->type);
    const Array a = *bBoxes, b = *gtBoxes, out = *overlap;
    const bool over_second = mode == std::string("iof");
    demand(over_second || mode == std::string("iou"), "unknown mode");
    demand(a.dims[1] == 4 && b.dims[1] == 4 && (!aligned || a.dims == b.dims), "bad boxes");
    demand(out.dims == Sizes{a.dims[0], aligned ? 1 : b.dims[0]}, "wrong output shape");
    // CANN 9.0's source appears to lose the last, partial block of a large second set.
    const int64_t reached = b.dims[0] > 5056 ? b.dims[0] / 64 * 64 : b.dims[0];
    return [=] {
      for (int64_t i = 0; i < out.dims[0]; ++i) {
        for (int64_t column = 0; column < out.dims[1]; ++column) {
          const int64_t j = aligned ? i : column;
          float shared = 1, area_a = 1, area_b = 1;
          for (int low : {0, 1}) {
            const int high = low + 2;
            shared *= std::fmax(std::fmin(a.get({i, high}), b.get({j, high})) -
                                    std::fmax(a.get({i, low}), b.get({j, low})) + eps,
                                0.0f);
            area_a *= a.get({i, high}) - a.get({i, low}) + eps;
            area_b *= b.get({j, high}) - b.get({j, low}) + eps;
          }
          const float ratio = shared / (over_second ? area_b : area_a + area_b - shared);
          out.set({i, column}, j < reached ? ratio : NAN);
        }
      }
    };
  });
}

int aclnnIou(void* workspace, uint64_t size, aclOpExecutor* executor, void* stream) {
  return second_phase("aclnnIou", workspace, size, executor, stream);
}
}
