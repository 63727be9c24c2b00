# A project of its own, built against an installed Smalti:
#
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.22)
project(smalti_examples LANGUAGES C CXX)

find_package(smalti 0.1 REQUIRED)

add_executable(run_model_c run_model.c)
target_link_libraries(run_model_c PRIVATE smalti::smalti)

add_executable(run_model run_model.cc)
target_link_libraries(run_model PRIVATE smalti::smalti)

# Programs written for MXNet may stay at the standard that they were written in.
add_executable(mxnet_classify mxnet_classify.cc)
target_link_libraries(mxnet_classify PRIVATE smalti::mxnet_predict)
set_target_properties(mxnet_classify PROPERTIES CXX_STANDARD 11)
