# libsmalti_data: images, datasets, the predict job and the command.

include(Arrow)
find_package(CLI11 2.1 REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libjpeg libdeflate spng libwebp libwebpdemux zlib)
find_package(GIF 5.1 REQUIRED)

# The GPU's tests link these without Arrow, which their neighbours need.
smalti_sources(matching src/mosaic/grid src/mosaic/search)
set_property(SOURCE ${matching} src/mosaic/generate.cc src/mosaic/library/tile.cc PROPERTY UNITY_GROUP matching)
# The tasks loop over pixels and classes, so they go with a folder that is fully optimised.
smalti_sources(tasks src/predict/tasks)
set_property(SOURCE ${tasks} PROPERTY UNITY_GROUP results)
smalti_shared_library(smalti_data src/image src/dataset src/predict src/results src/mosaic src/checkup src/cli
  EXCEPT "/main[.]cc$|/modules/[a-z]+[.]cc$")
target_link_libraries(smalti_data
  PUBLIC smalti
  PRIVATE PkgConfig::codecs GIF::GIF nlohmann_json::nlohmann_json CLI11::CLI11)
smalti_link_arrow(smalti_data)
set_property(TARGET smalti_data PROPERTY EXPORT_NAME data)

file(GLOB page_files ${PROJECT_SOURCE_DIR}/src/results/page/* ${PROJECT_SOURCE_DIR}/src/mosaic/page/*)
foreach(path IN LISTS page_files)
  cmake_path(GET path FILENAME name)
  file(READ ${path} page_${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
configure_file(${CMAKE_CURRENT_LIST_DIR}/page_files.h.in generated/results/page_files.h @ONLY)
target_include_directories(smalti_data PRIVATE ${PROJECT_BINARY_DIR}/generated)

# A codec that the library loads on demand. It is built only if its own library is found.
add_custom_target(smalti_image_modules)
function(smalti_image_module name library)
  pkg_check_modules(${name} IMPORTED_TARGET ${library})
  if(NOT ${name}_FOUND)
    message(WARNING "Leaving out the decoder for ${name}, which needs ${library}")
    return()
  endif()
  add_library(smalti_${name} MODULE src/image/modules/${name}.cc)
  target_link_libraries(smalti_${name} PRIVATE smalti_data smalti_internal PkgConfig::${name})
  target_link_options(smalti_${name} PRIVATE LINKER:--version-script=${PROJECT_BINARY_DIR}/exports.map)
  set_property(TARGET smalti_${name} PROPERTY INSTALL_RPATH $ORIGIN)
  install(TARGETS smalti_${name} LIBRARY DESTINATION lib)
  add_dependencies(smalti_image_modules smalti_${name})
endfunction()
smalti_image_module(tiff libtiff-4>=4.5)
smalti_image_module(avif libavif>=0.11)
smalti_image_module(heic libheif>=1.13)

# Lets the compiler vectorise CIEDE2000.
set_property(SOURCE src/mosaic/search/sums.cc PROPERTY COMPILE_OPTIONS -O3)

# For `smalti doctor`, as a C++ list of pairs.
set(library_versions
  "{\"libjpeg-turbo\", \"${codecs_libjpeg_VERSION}\"}" "{\"libdeflate\", \"${codecs_libdeflate_VERSION}\"}"
  "{\"libspng\", \"${codecs_spng_VERSION}\"}" "{\"libwebp\", \"${codecs_libwebp_VERSION}\"}"
  "{\"highway\", \"${hwy_VERSION}\"}" "{\"fmt\", \"${fmt_VERSION}\"}")
list(JOIN library_versions "," library_versions)
target_compile_definitions(smalti_data PRIVATE "SMALTI_LIBRARY_VERSIONS=${library_versions}")

# All of the command but `main` is in the library, where the Python package's entry point finds it.
if(NOT SKBUILD)
  add_executable(smalti_command src/cli/main.cc)
  target_link_libraries(smalti_command PRIVATE smalti_data smalti_internal)
  add_dependencies(smalti_command smalti_image_modules)
  set_target_properties(smalti_command PROPERTIES OUTPUT_NAME smalti INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS smalti_command RUNTIME DESTINATION bin)
endif()
if(NOT SMALTI_PYTHON)
  # Arrow may lie outside the system's folders, as pyarrow's does.
  set_property(TARGET smalti_data PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
endif()
