// Anchors, boxes and regions. What ONNX cannot say is in ops/mxnet/detection.cc.
#include "import/mxnet/builder.h"

namespace smalti::import::mxnet {
namespace {

graph::Attribute real(const Builder& b, std::string_view name, std::optional<double> otherwise) {
  return static_cast<float>(b.real(name, otherwise));
}

graph::Attribute flag(const Builder& b, std::string_view name, bool otherwise = false) {
  return int64_t{b.flag(name, otherwise)};
}

Results box_nms(Builder& b) {
  const auto is_centred = [&](std::string_view name) {
    return int64_t{b.choice(name, {"corner", "center"}) == "center"};
  };
  return b.emit("mxnet::SuppressBoxes", {b.input()},
                {{"overlap", real(b, "overlap_thresh", 0.5)},
                 {"least_score", real(b, "valid_thresh", 0)},
                 {"most", b.integer("topk", -1)},
                 {"box_at", b.integer("coord_start", 2)},
                 {"score_at", b.integer("score_index", 1)},
                 {"class_at", b.integer("id_index", -1)},
                 {"background", b.integer("background_id", -1)},
                 {"across_classes", flag(b, "force_suppress")},
                 {"centred_in", is_centred("in_format")},
                 {"centred_out", is_centred("out_format")}});
}

Results multi_box_prior(Builder& b) {
  return b.emit("mxnet::Anchors", {b.input()},
                {{"sizes", b.floats("sizes", {1})},
                 {"ratios", b.floats("ratios", {1})},
                 {"steps", b.floats("steps", {-1, -1})},
                 {"offsets", b.floats("offsets", {0.5F, 0.5F})},
                 {"clip", flag(b, "clip")}});
}

Results multi_box_detection(Builder& b) {
  b.choice("background_id", {"0"});
  return b.emit("mxnet::DetectBoxes", {b.input(0), b.input(1), b.input(2)},
                {{"clip", flag(b, "clip", true)},
                 {"least_score", real(b, "threshold", 0.01)},
                 {"overlap", real(b, "nms_threshold", 0.5)},
                 {"most", b.integer("nms_topk", -1)},
                 {"across_classes", flag(b, "force_suppress")},
                 {"variances", b.floats("variances", {0.1F, 0.1F, 0.2F, 0.2F})}});
}

/// Fields [begin, end) of the last axis.
ValueId fields(Builder& b, ValueId boxes, int64_t begin, int64_t end) {
  return b.emit("Slice", {boxes, b.constant({begin}), b.constant({end}), b.constant({-1})});
}

Results box_decode(Builder& b) {
  const auto offsets = [&](int64_t first, std::string_view x_scale, std::string_view y_scale) {
    const auto one = [&](int64_t field, std::string_view scale) {
      return b.with_scalar("Mul", fields(b, b.input(0), field, field + 1), b.real(scale, 1));
    };
    return b.emit("Concat", {one(first, x_scale), one(first + 1, y_scale)}, {{"axis", -1}});
  };
  const ValueId shift = offsets(0, "std0", "std1");
  ValueId growth = offsets(2, "std2", "std3");
  if (const double most = b.real("clip", -1); most > 0) growth = b.with_scalar("Min", growth, most);

  ValueId centre = fields(b, b.input(1), 0, 2);
  ValueId size = fields(b, b.input(1), 2, 4);
  if (b.choice("format", {"center", "corner"}) == "corner") {
    size = b.emit("Sub", {size, centre});
    centre = b.emit("Add", {centre, b.with_scalar("Mul", size, 0.5)});
  }
  centre = b.emit("Add", {b.emit("Mul", {shift, size}), centre});
  const ValueId half = b.with_scalar("Mul", b.emit("Mul", {b.emit("Exp", {growth}), size}), 0.5);
  return b.emit("Concat", {b.emit("Sub", {centre, half}), b.emit("Add", {centre, half})},
                {{"axis", -1}});
}

Results roi_pooling(Builder& b) {
  return b.emit(
      "MaxRoiPool", {b.input(0), b.input(1)},
      {{"pooled_shape", b.ints("pooled_size")}, {"spatial_scale", real(b, "spatial_scale", {})}});
}

Results roi_align(Builder& b) {
  if (b.flag("position_sensitive")) fail<UnsupportedError>("position_sensitive");
  const Ints sizes = b.ints("pooled_size");
  require(sizes.size() == 2, "pooled_size must have two entries");
  const ValueId images = b.reshape(b.cast(fields(b, b.input(1), 0, 1), DType::kInt64), {-1});
  return b.emit(
      "RoiAlign", {b.input(0), fields(b, b.input(1), 1, 5), images},
      {{"output_height", sizes[0]},
       {"output_width", sizes[1]},
       {"sampling_ratio", std::max<int64_t>(b.integer("sample_ratio", -1), 0)},
       {"spatial_scale", real(b, "spatial_scale", {})},
       {"coordinate_transformation_mode", b.flag("aligned") ? "half_pixel" : "output_half_pixel"}});
}

Results proposal(Builder& b) {
  if (b.flag("iou_loss")) fail<UnsupportedError>("iou_loss");
  return b.emit("mxnet::ProposeRegions", {b.input(0), b.input(1), b.input(2)},
                {{"candidates", b.integer("rpn_pre_nms_top_n", 6000)},
                 {"regions", b.integer("rpn_post_nms_top_n", 300)},
                 {"overlap", real(b, "threshold", 0.7)},
                 {"least_size", real(b, "rpn_min_size", 16)},
                 {"scales", b.floats("scales", {4, 8, 16, 32})},
                 {"ratios", b.floats("ratios", {0.5F, 1, 2})},
                 {"stride", real(b, "feature_stride", 16)}},
                std::vector(b.node().output_count, DType::kFloat32));
}

}  // namespace

Converters detection() {
  return {
      {"_contrib_box_nms _contrib_box_non_maximum_suppression", box_nms,
       "background_id coord_start force_suppress id_index in_format out_format overlap_thresh "
       "score_index topk valid_thresh",
       true},
      {"_contrib_box_decode", box_decode, "clip format std0 std1 std2 std3"},
      {"_contrib_MultiBoxPrior MultiBoxPrior", multi_box_prior, "clip offsets ratios sizes steps"},
      {"_contrib_MultiBoxDetection MultiBoxDetection", multi_box_detection,
       "background_id clip force_suppress nms_threshold nms_topk threshold variances"},
      {"_contrib_Proposal _contrib_MultiProposal", proposal,
       "feature_stride iou_loss output_score ratios rpn_min_size rpn_post_nms_top_n "
       "rpn_pre_nms_top_n scales threshold"},
      {"ROIPooling", roi_pooling, "pooled_size spatial_scale"},
      {"_contrib_ROIAlign", roi_align,
       "aligned pooled_size position_sensitive sample_ratio spatial_scale"},
  };
}

}  // namespace smalti::import::mxnet
