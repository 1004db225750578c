# `_cpu`: every operator's schema and CPU back end. A `*.simd.cpp` file is compiled once per SIMD level.
file(GLOB host_sources CONFIGURE_DEPENDS csrc/*/schema.cpp csrc/*/composite.cpp csrc/*/cpu/*.cpp)
file(GLOB simd_sources CONFIGURE_DEPENDS csrc/*/cpu/*.simd.cpp)
list(FILTER host_sources EXCLUDE REGEX "\\.simd\\.cpp$")

add_library(_cpu MODULE ${host_sources})
target_compile_options(_cpu PRIVATE -Wall -fno-math-errno)
target_link_libraries(_cpu PRIVATE torch_stable)
install(TARGETS _cpu DESTINATION gsst)

include(${CMAKE_CURRENT_LIST_DIR}/Simd.cmake)
add_simd_sources(_cpu ${simd_sources})
