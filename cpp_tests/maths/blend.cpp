// Blending into one pixel, and the tiles that a Gaussian touches.
#include "rasterize/blend.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "maths/numbers.h"

using namespace gsst::rasterize;
using Values = std::vector<double>;

namespace {

constexpr int kRecord = record_size(3), kGaussians = 6;
constexpr double kPixelX = 4.5, kPixelY = 7.5;

// The definition in conventions.h, with no clamp.
template <class T>
double alpha_at(const Ellipse<T>& ellipse, double x, double y) {
  const double dy = y - ellipse.y, sheared = x - ellipse.x - ellipse.shear * dy;
  return std::exp(ellipse.log_opacity -
                  (ellipse.row_precision * sheared * sheared + ellipse.column_precision * dy * dy) / 2);
}

Falloff<double> falloff_of(const Values& records, int index) {
  return Falloff<double>::of(Ellipse<double>::of_record(&records[index * kRecord]));
}

// The third Gaussian is too faint to count, and the fifth is past the clamp.
Values random_records(Random& random) {
  Values records = random(kGaussians * kRecord, 0.1, 0.9);
  for (int index = 0; index < kGaussians; ++index) {
    double* record = &records[index * kRecord];
    record[kX] = kPixelX + random(-1, 1), record[kY] = kPixelY + random(-1, 1);
    record[kLogOpacity] = index == 2 ? -6 : index == 4 ? 3 : random(-2, -0.7);
  }
  return records;
}

Pixel<double, kNarrowGroup> blend_all(const Values& records) {
  Pixel<double, kNarrowGroup> pixel{1, {}};
  for (int index = 0; index < kGaussians; ++index) {
    pixel.blend({falloff_of(records, index), kPixelX, kPixelY}, &records[index * kRecord + kFeatures]);
  }
  return pixel;
}

}  // namespace

TEST(blending_follows_the_conventions) {
  Random random(4);
  for (int trial = 0; trial < 40; ++trial) {
    Values records = random_records(random);
    if (trial % 2) records[kRecord + kLogOpacity] = 3;  // a second opaque one makes the pixel stop early
    double transmittance = 1, depth = 0;
    for (int index = 0; index < kGaussians; ++index) {
      const double alpha =
          fmin(alpha_at(Ellipse<double>::of_record(&records[index * kRecord]), kPixelX, kPixelY), 0.99);
      if (alpha < 1 / 255.0) continue;
      if (transmittance * (1 - alpha) <= 1e-4) break;
      depth += transmittance * alpha * records[index * kRecord + kFeatures];
      transmittance *= 1 - alpha;
    }
    const auto pixel = blend_all(records);
    CHECK((pixel.transmittance < 0) == (trial % 2 == 1));
    CHECK_NEAR(std::abs(pixel.transmittance), transmittance, 1e-14);
    CHECK_NEAR(pixel.features[0], depth, 1e-14);
  }
}

TEST(blend_gradients_match_finite_differences) {
  Random random(5);
  for (int trial = 0; trial < 20; ++trial) {
    Values records = random_records(random), gradient(records.size());
    const Values weights = random(kNarrowGroup + 1, -1, 1);  // of the features, then of the transmittance
    const double left = blend_all(records).transmittance;
    PixelGradient<double, kNarrowGroup> state{left, left * weights.back(), {}};
    std::copy_n(weights.begin(), kNarrowGroup, state.features);
    for (int index = kGaussians - 1; index >= 0; --index) {
      const Sample<double> sample(falloff_of(records, index), kPixelX, kPixelY);
      GradientSums<double, kNarrowGroup, true, true, true> sums;
      state.unblend(falloff_of(records, index), sample, sample.counts(),
                    &records[index * kRecord + kFeatures], sums);
      sums.finish(falloff_of(records, index));
      // With one pixel, the sum of absolute values is the absolute value of the sum.
      CHECK_NEAR(std::exchange(sums.values[kAbsoluteX], 0), std::abs(sums.values[kX]), 1e-14);
      CHECK_NEAR(std::exchange(sums.values[kAbsoluteY], 0), std::abs(sums.values[kY]), 1e-14);
      for (int value = 0; value < sums.kCount; ++value)
        gradient[index * kRecord + sums.field_of(value, 0)] = sums.values[value];
    }
    check_gradient(records, gradient, [&] {
      const auto pixel = blend_all(records);
      return std::inner_product(pixel.features, pixel.features + kNarrowGroup, weights.begin(),
                                pixel.transmittance * weights.back());
    });
  }
}

TEST(footprint_holds_every_pixel_that_counts_and_little_more) {
  constexpr int kSide = 96, kTile = 16;
  const TileGrid grid(kTile, kSide, kSide);
  Random random(6);
  size_t all_needed = 0, all_listed = 0;
  for (int trial = 0; trial < 400; ++trial) {
    const Ellipse<float> ellipse{float(random(-20, 116)),          float(random(-20, 116)),
                                 float(std::exp(random(-6, 1.2))), float(random(-3, 3)),
                                 float(std::exp(random(-6, 1.2))), float(random(-5.5, 0))};
    std::set<int> needed, listed;
    grid.for_each_run(Footprint<float>(ellipse), 0, [&](int first, int count) {
      for (int tile = first; tile < first + count; ++tile) CHECK(listed.insert(tile).second);
    });
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) {
        if (alpha_at(ellipse, x + 0.5, y + 0.5) >= 1 / 255.0)
          needed.insert(y / kTile * grid.columns + x / kTile);
      }
    }
    CHECK(std::includes(listed.begin(), listed.end(), needed.begin(), needed.end()));
    all_needed += needed.size(), all_listed += listed.size();
  }
  CHECK(all_needed > 1000 && all_listed < all_needed * 1.03);
}
