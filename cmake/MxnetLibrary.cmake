# libmxnet_predict: MXNet's predict API and the inference calls of its C++ package, over libsmalti.

smalti_shared_library(mxnet_predict src/capi/mxnet EXPORTS ${CMAKE_CURRENT_LIST_DIR}/mxnet_exports.map)
target_link_libraries(mxnet_predict PRIVATE smalti)

install(DIRECTORY include/mxnet include/mxnet-cpp DESTINATION include)
