// The accuracy that common/cpu/simd.h states, at each level that this CPU runs.
#include <algorithm>
#include <numeric>

#include "maths/numbers.h"
#include "maths/packs.h"

using gsst::SimdLevel;
using Floats = std::vector<float>;

// Calls `inspect(results, pack width)` once for each level.
template <class Inspect>
static void at_each_level(Function function, const Floats& inputs, const Inspect& inspect) {
  int (*const levels[])(Function, float*, int) = {
      apply_to_packs<SimdLevel::baseline>,
#ifdef __x86_64__
      apply_to_packs<SimdLevel::avx2>,
      apply_to_packs<SimdLevel::avx512>,
#endif
  };
  for (int level = 0; level <= int(gsst::supported_simd_level()); ++level) {
    Floats results = inputs;
    results.resize((inputs.size() + 15) / 16 * 16);
    const int width = levels[level](function, results.data(), results.size());
    inspect(results, width);
  }
}

// `spacing` turns evenly spread numbers between the bounds into inputs. The error allowed is relative.
static void check_accuracy(
    Function function, double (*exact)(double), double low, double high, double error,
    double (*spacing)(double) = [](double x) { return x; }) {
  Floats inputs;
  for (const double x : Random(7)(50000, low, high)) inputs.push_back(spacing(x));
  for (double whole = std::ceil(low); whole <= high; ++whole) {
    const float x = spacing(whole);
    inputs.insert(inputs.end(), {x, std::nextafter(x, -INFINITY), std::nextafter(x, INFINITY)});
  }
  at_each_level(function, inputs, [&](const Floats& results, int) {
    for (size_t index = 0; index < inputs.size(); ++index) {
      const double expected = exact(inputs[index]);
      CHECK_NEAR(results[index], expected, error * std::abs(expected));
    }
  });
}

TEST(powers) {
  check_accuracy(Function::exp2, exp2, -125, 126, 3e-7);
  // Rounding x / ln 2 to float32 costs more as x grows.
  check_accuracy(Function::exp, exp, -4, 4, 6e-7);
  check_accuracy(Function::exp, exp, -86, 87, 6e-6);
}

TEST(logarithm) {
  check_accuracy(Function::log, log, -125, 127, 4e-7, exp2);
  check_accuracy(Function::log, log, 0.5, 2, 4e-7);
}

TEST(arctangent_and_ceiling) {
  check_accuracy(Function::atan, atan, -60, 60, 3e-7, exp2);
  check_accuracy(Function::atan, atan, 0.01, 4, 3e-7);
  check_accuracy(Function::ceil, ceil, -50, 50, 0);
  check_accuracy(Function::ceil, ceil, 0, 30, 0, exp2);
}

TEST(roots_and_reciprocals) {
  check_accuracy(Function::sqrt, sqrt, -125, 127, 6e-8, exp2);
  check_accuracy(Function::reciprocal, [](double x) { return 1 / x; }, -125, 125, 2e-7, exp2);
  check_accuracy(Function::abs, fabs, -10, 10, 0);
}

TEST(values_out_of_range) {
  at_each_level(Function::exp2, {-127, -1e4, -1e30}, [](const Floats& results, int) {
    for (int lane = 0; lane < 3; ++lane) CHECK(results[lane] >= 0 && results[lane] < 0x1p-125);
  });
  at_each_level(Function::exp, {NAN, -INFINITY, INFINITY}, [](const Floats& results, int) {
    CHECK(std::isnan(results[0]) && results[1] < 1e-37 && results[2] > 1e37 && std::isfinite(results[2]));
  });
  at_each_level(Function::clamp_to_unit, {NAN, -2, 0.25, INFINITY}, [](const Floats& results, int) {
    CHECK(Floats(&results[0], &results[4]) == Floats{0, 0, 0.25, 1});
  });
  at_each_level(Function::is_positive, {NAN, -0.f, 1e-30, -1}, [](const Floats& results, int) {
    CHECK(Floats(&results[0], &results[4]) == Floats{0, 0, 1, 0});
  });
}

TEST(reductions_see_every_lane) {
  for (int marked = 0; marked < 16; ++marked) {
    Floats inputs(16);
    inputs[marked] = 1;
    for (const Function function : {Function::any_positive, Function::sum}) {
      at_each_level(function, inputs, [&](const Floats& results, int width) {
        for (int lane = 0; lane < 16; ++lane) CHECK(results[lane] == (lane / width == marked / width));
      });
    }
  }
}
