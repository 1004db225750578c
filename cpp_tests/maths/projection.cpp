// Projection of one Gaussian into two cameras, through the code that both back ends call.
#include <numeric>

#include "maths/numbers.h"
#include "rasterize/project_backward.h"

using namespace gsst;
using namespace gsst::rasterize;
using Values = std::vector<double>;

namespace {

constexpr int kCameras = 2, kWidth = 64, kHeight = 48, kRecord = record_size(3);

struct OneRow {
  using Value = double;
  double load(const double* array, int, int column) const { return array[column]; }
  template <class Stored>
  void store(Stored* array, int, int column, double value) const {
    array[column] = Stored(value);
  }
  void store_four(double* array, int, int column, double a, double b, double c, double d) const {
    for (const double value : {a, b, c, d}) array[column++] = value;
  }
};

struct Parameters {
  Values means, quats, scales, covars, opacities, colors, sh_rest, viewmats, Ks;

  std::vector<Values*> all() {
    return {&means, &quats, &scales, &covars, &opacities, &colors, &sh_rest, &viewmats, &Ks};
  }

  void add_harmonic(int index, double value) { (index < 3 ? colors[index] : sh_rest[index - 3]) += value; }
  void add_camera(double& target, double value) { target += value; }
};

struct Mode {
  int sh_degree;
  bool raw, antialiased, inverse_depth;
  CameraModel camera_model = CameraModel::pinhole;
  bool covariances = false;
};

// `x` moves the Gaussian sideways: at 3.2 it is past the margin at which the linearisation stops.
Parameters random_parameters(Random& random, bool raw, double x) {
  Parameters p{{x, random(-0.3, 0.3), 3},
               random(4, -1, 1),
               random(3, 0.7, 1.2),
               random(6, -0.2, 0.2),
               random(1, 0.6, 0.9),
               random(3, -2.5, 1),
               random(72, -0.2, 0.2),
               random(16 * kCameras, -0.03, 0.03),
               {}};
  for (const int diagonal : {0, 3, 5}) p.covars[diagonal] += 1;
  if (raw)
    for (double& scale : p.scales) scale = std::log(scale);
  for (int camera = 0; camera < kCameras; ++camera) {
    for (int axis = 0; axis < 4; ++axis) p.viewmats[16 * camera + 5 * axis] += 1;
    p.Ks.insert(p.Ks.end(), {random(48, 52), 0, random(30, 34), 0, random(44, 48), random(22, 26), 0, 0, 1});
  }
  return p;
}

Scene<double> scene_of(const Parameters& p, Mode mode) {
  Scene<double> scene{};
  scene.means = p.means.data(), scene.quats = p.quats.data(), scene.scales = p.scales.data();
  scene.opacities = p.opacities.data(), scene.colors = p.colors.data(), scene.sh_rest = p.sh_rest.data();
  scene.viewmats = p.viewmats.data(), scene.Ks = p.Ks.data();
  scene.count = 1, scene.cameras = kCameras, scene.width = kWidth, scene.height = kHeight;
  scene.channels = scene.color_stride = 3, scene.rest_stride = 72, scene.near = 0.01, scene.far = 100;
  scene.camera_model = mode.camera_model, scene.low_pass = 0.3;
  if (mode.covariances) scene.covars = p.covars.data(), scene.covar_stride = 6;
  scene.sh_degree = mode.sh_degree, scene.raw = mode.raw;
  scene.antialiased = mode.antialiased, scene.inverse_depth = mode.inverse_depth;
  return scene;
}

Values records_of(const Parameters& parameters, Mode mode) {
  Values records(kCameras * kRecord);
  for (int camera = 0; camera < kCameras; ++camera) {
    project<true>(OneRow(), scene_of(parameters, mode), camera, records.data(), DetailArrays<double>{});
    CHECK(is_visible(records[camera * kRecord + kZ]));
  }
  return records;
}

void check_projection_gradients(Random& random, Mode mode, Parameters parameters) {
  Parameters g = parameters;
  for (Values* gradient : g.all()) gradient->assign(gradient->size(), 0);
  Values weights = random(kCameras * kRecord, -1, 1);
  for (int camera = 0; camera < kCameras; ++camera) weights[camera * kRecord + kZ] = 0;  // it only orders

  const SceneGradients<double> targets{g.means.data(),
                                       mode.covariances ? nullptr : g.quats.data(),
                                       mode.covariances ? nullptr : g.scales.data(),
                                       mode.covariances ? g.covars.data() : nullptr,
                                       g.opacities.data(),
                                       g.colors.data(),
                                       g.sh_rest.data(),
                                       g.viewmats.data(),
                                       g.Ks.data()};
  project_backward<true, true>(OneRow(), scene_of(parameters, mode), records_of(parameters, mode).data(),
                               {weights.data(), nullptr, nullptr}, targets, g);
  for (size_t index = 0; index < g.all().size(); ++index) {
    check_gradient(*parameters.all()[index], *g.all()[index], [&] {
      return std::inner_product(weights.begin(), weights.end(), records_of(parameters, mode).begin(), 0.0);
    });
  }
}

}  // namespace

TEST(projection_gradients_match_finite_differences) {
  Random random(2);
  for (int degree = -1; degree <= kMaxShDegree; ++degree) {
    for (int flags = 0; flags < 8; ++flags) {
      const Mode mode{degree, bool(flags & 1), bool(flags & 2), bool(flags & 4)};
      for (const double x : {0.2, 3.2, -3.2})
        check_projection_gradients(random, mode, random_parameters(random, mode.raw, x));
    }
  }
}

// The fisheye's series holds within a tenth of a radian, so these points lie on both sides of that.
TEST(gradients_of_each_lens_and_of_covariances_match_finite_differences) {
  Random random(8);
  for (const CameraModel model : {CameraModel::pinhole, CameraModel::ortho, CameraModel::fisheye}) {
    for (int flags = 0; flags < 4; ++flags) {
      const Mode mode{1, false, bool(flags & 1), false, model, bool(flags & 2)};
      for (const double x : {0.0, 0.05, 0.25, 0.5, -2.0})
        check_projection_gradients(random, mode, random_parameters(random, false, x));
    }
  }
}

TEST(the_fisheye_is_exact_on_its_axis_and_where_its_series_ends) {
  Camera<double> camera = Camera<double>::zero();
  camera.fx = camera.fy = 1;
  for (const double x : {0.0, 1e-9, 0.1999, 0.2001, 50.0}) {
    const ScreenPoint<double> point = Fisheye<double>(camera, {x, 0, 2}).forward();
    CHECK_NEAR(point.across.offset, std::atan2(x, 2), 1e-15);
    CHECK_NEAR(point.across.slope.x, 2 / (x * x + 4), 1e-15);
    CHECK_NEAR(point.down.slope.y, x == 0 ? 0.5 : std::atan2(x, 2) / x, 1e-15);
  }
}

// The textbook form: the covariance is J W R S (J W R S)^T plus the low pass.
TEST(ellipse_inverts_the_projected_covariance) {
  Random random(3);
  for (int trial = 0; trial < 50; ++trial) {
    const Parameters p = random_parameters(random, false, random(-1, 1));
    const auto to_camera = [&](Vec3<double> point, double w, int row) {
      const double* view = &p.viewmats[4 * row];
      return view[0] * point.x + view[1] * point.y + view[2] * point.z + view[3] * w;
    };
    const Vec3<double> mean{p.means[0], p.means[1], p.means[2]}, v{p.quats[1], p.quats[2], p.quats[3]};
    const double z = to_camera(mean, 1, 2), w = p.quats[0];
    double xx = 0.3, xy = 0, yy = 0.3;
    for (int index = 0; index < 3; ++index) {
      const Vec3<double> own =
          Vec3<double>{1.0 * (index == 0), 1.0 * (index == 1), 1.0 * (index == 2)} * p.scales[index];
      const Vec3<double> axis = own + cross(v, cross(v, own) + own * w) * (2 / (w * w + dot(v, v)));
      const auto pixels = [&](int row) {
        return p.Ks[4 * row] / z *
               (to_camera(axis, 0, row) - to_camera(mean, 1, row) / z * to_camera(axis, 0, 2));
      };
      xx += pixels(0) * pixels(0), xy += pixels(0) * pixels(1), yy += pixels(1) * pixels(1);
    }
    const auto ellipse = Ellipse<double>::of_record(records_of(p, {-1, false, false, false}).data());
    CHECK_NEAR(ellipse.x, p.Ks[0] * to_camera(mean, 1, 0) / z + p.Ks[2], 1e-12);
    CHECK_NEAR(ellipse.y, p.Ks[4] * to_camera(mean, 1, 1) / z + p.Ks[5], 1e-12);
    CHECK_NEAR(ellipse.row_precision, yy / (xx * yy - xy * xy), 1e-14);
    CHECK_NEAR(ellipse.shear, xy / yy, 1e-12);
    CHECK_NEAR(ellipse.column_precision, 1 / yy, 1e-14);
  }
}
