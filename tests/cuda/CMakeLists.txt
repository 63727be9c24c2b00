# The module's own sources, compiled for the CPU against the double. It has the real module's name,
# so that a process which has loaded it finds no other. It is never installed.
smalti_sources(sources ${PROJECT_SOURCE_DIR}/src/cuda double)
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cuda/kernels/*.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
set_source_files_properties(double/blas.cc PROPERTIES COMPILE_OPTIONS -O3 SKIP_UNITY_BUILD_INCLUSION ON)
add_library(cuda_double SHARED ${sources})
smalti_compile_by_folder(cuda_double)
target_sources(cuda_double PRIVATE ${kernels})
target_include_directories(cuda_double PRIVATE double/include)
target_compile_options(cuda_double PRIVATE -O2)  # Also under sanitizers: it plays a whole GPU.
target_link_libraries(cuda_double PRIVATE smalti smalti_internal)
target_link_options(cuda_double PRIVATE LINKER:-Bsymbolic
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/double/exports.map)
set_target_properties(cuda_double PROPERTIES
  OUTPUT_NAME smalti_cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda_double)

if(NOT SMALTI_DATA)
  return()
endif()

# From an archive, the linker takes only what is used, which leaves Arrow out.
add_library(smalti_data_archive STATIC $<TARGET_OBJECTS:smalti_data>)
add_dependencies(smalti_data_archive smalti_data)
target_link_libraries(smalti_data_archive INTERFACE smalti PkgConfig::codecs GIF::GIF PkgConfig::hwy)

file(GLOB shared_tests CONFIGURE_DEPENDS *.cc)
add_library(cuda_tests OBJECT ${shared_tests})
smalti_compile_by_folder(cuda_tests)
target_include_directories(cuda_tests PUBLIC ..)
target_link_libraries(cuda_tests PUBLIC smalti_data_archive smalti_internal GTest::gmock)
target_compile_options(cuda_tests PUBLIC -O1)

# For a real GPU. It finds its libraries in ../lib, so the two folders can be carried to one.
add_executable(cuda_test)
target_link_libraries(cuda_test PRIVATE cuda_tests)
set_target_properties(cuda_test PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
if(TARGET smalti_cuda)
  add_dependencies(cuda_test smalti_cuda)
endif()
add_test(NAME cuda COMMAND cuda_test --gtest_brief=1)
set_tests_properties(cuda PROPERTIES SKIP_RETURN_CODE 77)

smalti_sources(sources counted)
add_executable(cuda_double_test ${sources})
target_link_libraries(cuda_double_test PRIVATE cuda_tests cuda_double mxnet_predict)
add_test(NAME cuda_double COMMAND cuda_double_test --gtest_brief=1)
