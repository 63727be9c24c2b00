# libsmalti: the pool and the inference engine. It needs no Arrow, image library or Python.

find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

set(folders src/base src/threads src/kernels src/graph src/ops src/arrays src/import src/passes
  src/engine src/capi/engine)
if(WIN32)
  include(WindowsLibrary)
else()
  smalti_shared_library(smalti ${folders})
  target_link_libraries(smalti PRIVATE ${CMAKE_DL_LIBS})
  # Pool threads outlive any dlclose.
  target_link_options(smalti PRIVATE LINKER:-z,nodelete)
  target_compile_features(smalti INTERFACE cxx_std_20)
  install(DIRECTORY include/smalti DESTINATION include)
  include(MxnetLibrary)
endif()
target_link_libraries(smalti PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(smalti SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
