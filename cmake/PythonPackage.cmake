# The extension modules. A build leaves an importable package in <build>/python, and the command
# in <build>/python/bin.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# As for Arrow's headers, a path that does not change lets ccache serve pip's builds.
set(packages ${PROJECT_BINARY_DIR}/packages)

execute_process(COMMAND ${Python_EXECUTABLE} -c "import nanobind; print(nanobind.__path__[0], end='')"
                OUTPUT_VARIABLE installed_nanobind COMMAND_ERROR_IS_FATAL ANY)
file(COPY ${installed_nanobind} DESTINATION ${packages})  # It would see through a link.
set(nanobind_DIR ${packages}/nanobind/cmake)
find_package(nanobind CONFIG REQUIRED)
file(GLOB nanobind_licence ${installed_nanobind}-*.dist-info/licenses/*)
install(FILES ${nanobind_licence} DESTINATION ${licences}/nanobind)

set(package_dir ${PROJECT_BINARY_DIR}/python/smalti)

function(smalti_python_module name library)
  smalti_sources(sources src/bindings/${name} src/bindings/common)
  # All that depends on Python's version lies in nanobind's back end, so one wheel serves them all.
  nanobind_add_module(_${name} BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11
    NB_SUPPRESS_WARNINGS NB_DOMAIN smalti ${sources})
  smalti_compile_by_folder(_${name})
  target_link_libraries(_${name} PRIVATE ${library} smalti_internal)
  set_target_properties(_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package_dir} INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS _${name} LIBRARY DESTINATION .)
endfunction()

smalti_python_module(engine smalti)
# The package carries these.
add_dependencies(_engine mxnet_predict)
if(TARGET smalti_cuda)
  add_dependencies(_engine smalti_cuda)
endif()
if(SMALTI_DATA)
  smalti_python_module(data smalti_data)
  add_dependencies(_data smalti_image_modules)
  target_include_directories(_data PRIVATE ${PROJECT_BINARY_DIR}/generated)
  # The data library's own headers name Arrow's types.
  target_include_directories(_data SYSTEM PRIVATE ${arrow_headers})
endif()

# The rest of the package, laid out as in a wheel.
file(GLOB python_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/smalti python/smalti/*)
list(REMOVE_ITEM python_sources __pycache__)
file(MAKE_DIRECTORY ${package_dir})
foreach(name IN LISTS python_sources)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/smalti/${name} ${package_dir}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${package_dir}/include SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package_dir}/lib SYMBOLIC)

file(GENERATE OUTPUT python/bin/smalti
  CONTENT "#!/bin/sh\nPYTHONPATH='${PROJECT_BINARY_DIR}/python' exec '${Python_EXECUTABLE}' -P -m smalti \"$@\"\n"
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
