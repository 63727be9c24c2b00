# The extension modules. A build leaves an importable package in <build>/python.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package_dir ${PROJECT_BINARY_DIR}/python/smalti)

function(smalti_python_module name library)
  smalti_sources(sources src/bindings/${name} src/bindings/common)
  nanobind_add_module(_${name} NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN smalti ${sources})
  target_link_libraries(_${name} PRIVATE ${library} smalti_internal)
  set_target_properties(_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package_dir} INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS _${name} LIBRARY DESTINATION .)
endfunction()

smalti_python_module(engine smalti)
if(SMALTI_DATA)
  smalti_python_module(data smalti_data)
  set_property(TARGET smalti_data APPEND PROPERTY INSTALL_RPATH $ORIGIN/../../pyarrow)
endif()

file(GLOB python_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/smalti python/smalti/*)
list(REMOVE_ITEM python_sources __pycache__)
file(MAKE_DIRECTORY ${package_dir})
foreach(name IN LISTS python_sources)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/smalti/${name} ${package_dir}/${name} SYMBOLIC)
endforeach()
