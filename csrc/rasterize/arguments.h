// What the stages of both back ends read and write: plain pointers to contiguous, checked tensors.
#pragma once

#include "rasterize/footprint.h"

namespace gsst::rasterize {

template <class T>
struct Scene {
  const T *means, *quats, *scales, *opacities;
  const T* covars;          // [N, covar_stride], in place of quats and scales; or null
  const T* colors;          // [N, color_stride]: plain channels, or harmonics starting with the DC term
  const T* sh_rest;         // [N, rest_stride]: harmonics after the DC term; may point into `colors`
  const T *viewmats, *Ks;   // [C, 4, 4], [C, 3, 3]
  const T* screen_offsets;  // [C, N, 2] or null
  int64_t count;
  int cameras, width, height;
  int channels, color_stride, rest_stride;
  int covar_stride;  // 6 for upper triangles, 9 for whole matrices
  int sh_degree;     // negative for plain channels
  bool raw;          // scales are logarithms and opacities are logits
  bool inverse_depth, antialiased;
  CameraModel camera_model;
  T low_pass;  // added to the 2D variances, so that no Gaussian is under a pixel
  T near, far, radius_clip;

  // Quaternions seen by pinholes have their own copy of each kernel, which pays nothing for the rest.
  GSST_INLINE bool is_general() const { return covars || camera_model != CameraModel::pinhole; }

  // Where a covariance's upper triangle holds an element.
  GSST_INLINE int covar_index(int row, int column) const {
    return (covar_stride == 9 ? 3 * row : row * (5 - row) / 2) + column;
  }
};

// See Details. Null where not wanted.
template <class T>
struct DetailArrays {
  int32_t *boxes, *circles;
  T *centers, *depths;
};

// What reaches projection's backward pass. The last two may be null.
template <class T>
struct RecordGradients {
  const T* records;
  const T* centers;  // read in place of the records' x and y, which are then mere copies of the centres
  const T* depths;
};

// Null where a gradient is not wanted. The two camera gradients come together and start at zero.
template <class T>
struct SceneGradients {
  T *means, *quats, *scales, *covars, *opacities, *colors, *sh_rest, *viewmats, *Ks;

  GSST_INLINE bool geometry() const { return means || quats || scales || covars || opacities || viewmats; }

  // How many harmonic values of a Gaussian, from the first on, need a gradient.
  GSST_INLINE int sh_values(const Scene<T>& scene) const {
    if (scene.sh_degree < 0) return 0;
    return sh_rest ? scene.color_stride + scene.rest_stride : colors ? scene.color_stride : 0;
  }
};

template <class T>
struct Records {
  const T* values;  // [C * N, size]
  int64_t per_camera;
  int cameras, size;

  GSST_INLINE int64_t count() const { return per_camera * cameras; }
  GSST_INLINE const T* operator[](int64_t record) const { return values + record * size; }
};

template <class T>
struct Blend {
  Records<T> records;
  TileGrid grid;
  const int64_t* start_of_tile;   // into record_of_pair; cuda/stages.h says what may follow the last
  const int32_t* record_of_pair;  // each tile's records, nearest first
  const T* background;            // null, or [channels] for each camera
  int background_stride;          // zero if the cameras share one
  int width, height, channels;
  int color_stride, depth_stride;  // from one pixel to the next
  int64_t channel_stride;

  GSST_INLINE int tiles() const { return grid.per_camera() * records.cameras; }
  GSST_INLINE int64_t pixel_at(int camera, int x, int y) const {
    return (int64_t(camera) * height + y) * width + x;
  }

  GSST_INLINE int64_t color_at(int64_t pixel, int channel) const {
    return pixel * color_stride + channel * channel_stride;
  }
  GSST_INLINE T background_of(int camera, int channel) const {
    return background ? background[int64_t(camera) * background_stride + channel] : T(0);
  }
};

template <class T>
struct Images {
  T *color, *depth, *alpha;
  T* transmittance;  // 1 - alpha, with the digits that the backward pass needs
  int32_t* ends;     // how far down its tile's list each pixel got
};

template <class T>
struct ImageGradients {
  const T *color, *depth, *alpha;  // each may be null
  const T* transmittance;
  const int32_t* ends;
  T* records;  // the result, which starts at zero
  bool to_geometry, to_color;
  bool absolute;  // also sum each pixel's absolute gradient of the centre
};

}  // namespace gsst::rasterize
