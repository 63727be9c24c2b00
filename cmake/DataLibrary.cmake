# libsmalti_data: images, datasets, the predict job and the command.

include(LocateArrow)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libjpeg libdeflate spng libwebp libwebpdemux)

smalti_shared_library(smalti_data src/image src/dataset src/predict src/cli)
target_link_libraries(smalti_data
  PUBLIC smalti
  PRIVATE smalti_arrow PkgConfig::codecs nlohmann_json::nlohmann_json CLI11::CLI11)
