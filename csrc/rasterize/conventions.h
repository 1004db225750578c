// The rendering conventions, and the record that projection hands to binning and blending.
#pragma once

#include "common/scalar.h"

namespace gsst::rasterize {

constexpr double kMinAlpha = 1.0 / 255;     // fainter samples are skipped
constexpr double kMaxAlpha = 0.99;          // keeps 1 - alpha invertible in the backward pass
constexpr double kMinTransmittance = 1e-4;  // a pixel stops before falling to this
constexpr double kJacobianMargin = 0.15;  // image sizes past the edge at which the linearisation stops moving
constexpr double kMinCompensation = 0.005;  // floor of the antialiased mode's opacity factor
constexpr double kLogMinAlpha = -5.541263545158426;
constexpr double kMinDeterminant = 1e-20;  // of a 2D covariance; it binds only with next to no low pass
constexpr double kMinDiscriminant = 0.1;   // Inria's floor, in the eigenvalue that sets a circle's radius
constexpr double kMaxRadius = 1 << 30;     // fits an int32

enum class CameraModel { pinhole, ortho, fisheye };

// What projection reports of each Gaussian in each camera, with zeros for a culled one.
//   boxes     radii [C, N, 2], centres [C, N, 2] and depths [C, N]
//   circles   radii [C, N]
enum class Details { none, boxes, circles };

// How blending arranges its results, so that other rasterizers' interfaces need no copy.
//   separate   colour [C, H, W, D] and depth [C, H, W]
//   joined     colour [C, H, W, D + 1], with depth last
//   planar     colour [D, C, H, W] and depth [C, H, W]
enum class Layout { separate, joined, planar };

constexpr int kMaxShDegree = 4;
constexpr int kMaxShValues = 3 * (kMaxShDegree + 1) * (kMaxShDegree + 1);
constexpr int kMaxImageSide = 32768;

// One Gaussian in one camera is a record of these values, then its features: the depth to blend, the
// colour channels, and zeros up to a whole group. A record's gradient has the same layout.
//
// With (dx, dy) from the centre to a pixel,
//   log alpha = log opacity - (row precision * (dx - shear * dy)^2 + column precision * dy^2) / 2.
// Unlike the usual conic, this sum of squares loses no digits on long, thin Gaussians.
enum Field { kX, kY, kRowPrecision, kShear, kColumnPrecision, kLogOpacity, kZ, kUnused, kFeatures };
constexpr int kEllipseFields = kLogOpacity + 1;
// These two fields take no gradient. Their places hold the sums over pixels of |gradient of x| and of y.
constexpr Field kAbsoluteX = kZ, kAbsoluteY = kUnused;

template <class V>
struct Ellipse {
  V x, y, row_precision, shear, column_precision, log_opacity;

  // `field(i)` gives field i of the record.
  template <class Reader>
  static GSST_INLINE Ellipse read(const Reader& field) {
    return {field(kX),         field(kY), field(kRowPrecision), field(kShear), field(kColumnPrecision),
            field(kLogOpacity)};
  }

  template <class T>
  static GSST_INLINE Ellipse of_record(const T* record) {
    return read([&](int field) { return V(record[field]); });
  }
};

// A Gaussian that a camera cannot see has a z of zero.
template <class V>
GSST_INLINE auto is_visible(V z) {
  return z > V(0);
}

// Features are blended a group at a time: one narrow group for depth and RGB, or else wide groups.
constexpr int kNarrowGroup = 4;
constexpr int kWideGroup = 16;

GSST_INLINE constexpr int group_width(int channels) {
  return channels < kNarrowGroup ? kNarrowGroup : kWideGroup;
}
GSST_INLINE constexpr int group_count(int channels) {
  return int(ceil_div(1 + channels, group_width(channels)));
}
GSST_INLINE constexpr int record_size(int channels) {
  return kFeatures + group_count(channels) * group_width(channels);
}

}  // namespace gsst::rasterize
