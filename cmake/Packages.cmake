# What find_package(smalti) and pkg-config read. Both work wherever the prefix is moved to.

include(CMakePackageConfigHelpers)

install(EXPORT smalti NAMESPACE smalti:: FILE smaltiConfig.cmake DESTINATION lib/cmake/smalti)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/smaltiConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/smaltiConfigVersion.cmake DESTINATION lib/cmake/smalti)

function(smalti_pkg_config name description requires)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/library.pc.in ${PROJECT_BINARY_DIR}/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
endfunction()

smalti_pkg_config(smalti "Runs neural networks, from C and C++" "")
if(TARGET mxnet_predict)
  smalti_pkg_config(mxnet_predict "MXNet's predict API, served by Smalti" "")
endif()
if(SMALTI_DATA)
  smalti_pkg_config(smalti_data "Smalti's images, datasets and predict job" smalti)
endif()
