// What detectors do with boxes.
#pragma once

#include "cpu/boxes/multiclass_nms.h"
#include "cpu/sampling/sampling.h"
#include "network/images.h"
#include "network/ops/rules.h"

namespace paddle_ext::network::detection {

// Where each image's rows start, and where the last one's end. `counts` has `images` numbers.
inline Dims first_rows(const int64_t* counts, int64_t images, int64_t rows) {
  Dims firsts{0};
  for (int64_t image = 0; image < images; ++image) {
    require(counts[image] >= 0 && counts[image] <= rows - firsts.back(), "the images cannot have ",
            counts[image], " more of the ", rows, " boxes");
    firsts.push_back(firsts.back() + counts[image]);
  }
  return firsts;
}

// Gives the places in `scores` of the boxes that it keeps, and how many each image has.
inline Each<Tensor> nms(const Site& at, Tensors& in) {
  const Dims &boxes = in[0].dims, &scores = in[1].dims;
  require(scores.size() == 2 && (boxes == Dims{scores[0], 1, 4} || boxes == scores + Dims{4}) &&
              in[1].count() <= kMostNmsBoxes,
          "boxes of shape ", boxes, " do not go with scores of shape ", scores);
  require(at.result_type() == Type::kInt64 && in[2].type == Type::kInt64, "it counts in int64");
  const Node& node = at.node;
  const cpu::MulticlassNms rules{float(node.number("score_threshold")),
                                 float(node.number("iou_threshold")),
                                 node.integer("candidates"),
                                 node.integer("most"),
                                 node.integer("background"),
                                 bool(node.integer("pixel_offset")),
                                 bool(node.integer("by_row"))};
  require(rules.iou_threshold >= 0, "its threshold is negative");
  const int64_t images = in[2].count(), classes = scores[1];
  const Dims firsts = first_rows(in[2].as<int64_t>(), images, scores[0]);
  std::vector<Dims> kept(images);
  cpu::parallel_for(images, kMove * in[1].count(), [&](int64_t image, int64_t end) {
    for (; image < end; ++image) {
      kept[image] = rules(in[0].as<float>() + firsts[image] * boxes[1] * 4, boxes[1] > 1,
                          in[1].as<float>() + firsts[image] * classes,
                          {firsts[image + 1] - firsts[image], classes});
    }
  });
  const Tensor counts = Tensor::of(Type::kInt64, {images});
  int64_t total = 0;
  for (int64_t image = 0; image < images; ++image)
    total += counts.as<int64_t>()[image] = kept[image].size();
  const Tensor places = Tensor::of(Type::kInt64, {total});
  int64_t* next = places.as<int64_t>();
  for (int64_t image = 0; image < images; ++image) {
    for (int64_t place : kept[image]) *next++ = firsts[image] * classes + place;
  }
  return Each<Tensor>(Tensors{places, counts});
}

inline Shapes roi_align_shape(const Site& at) {
  const Dims &x = images_in(at), &boxes = at.input(1);
  require(boxes.size() == 2 && boxes[1] == 4 && at.input(2) == Dims{x[0]} &&
              at.graph.values[at.node.inputs[2]].type == Type::kInt64,
          "it needs boxes of shape [R, 4] and an int64 count for each of ", x[0],
          " images, got shapes ", boxes, " and ", at.input(2));
  return Dims{boxes[0], x[1]} + at.node.integers("size");
}

inline Views roi_align(const Site& at, Layout& layout) {
  const View x = layout.as_images(at.node.inputs[0]), boxes = layout.as_plain(layout.input(1)),
             counts = layout.as_plain(layout.input(2)), out = layout.result(kChannelsLast);
  const cpu::RoiRules rules{float(at.node.number("scale")), at.node.integer("samples"),
                            bool(at.node.integer("aligned"))};
  const Step step = [=, from = Images(x), to = Images(out)](const Buffers& buffers) {
    const Dims firsts = first_rows(counts.data<int64_t>(buffers), counts.count(), boxes.dims[0]);
    require(firsts.back() == boxes.dims[0], "roi_align: the images have ", firsts.back(),
            " boxes, and not ", boxes.dims[0]);
    in_parallel(boxes.dims[0], 4 * kMove * out.count(), [&](Range own) {
      for (int64_t box = own.begin; box < own.end; ++box) {
        const auto image = std::upper_bound(firsts.begin(), firsts.end(), box) - firsts.begin() - 1;
        cpu::align_box(rules, from.at(buffers, image), to.channels, boxes.data(buffers) + 4 * box,
                       to.at(buffers, box));
      }
    });
  };
  layout.add_step(step, {out, x, boxes, counts});
  return out;
}

inline constexpr Op kOps[] = {
    eager("nms", "ttx>xx",
          "score_threshold:f iou_threshold:f candidates:i most:i background:i pixel_offset:b "
          "by_row:b",
          nms),
    {"roi_align", "tti>t", "size:pp scale:f samples:w aligned:b", roi_align_shape, roi_align},
};

}  // namespace paddle_ext::network::detection
