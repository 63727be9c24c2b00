# Defines smalti_link_arrow(TARGET), for Arrow and Parquet from an installed copy or from pyarrow.
#
# The Python package must share a process with any other pyarrow, so it carries a private copy of
# these libraries. Their files and all of their symbols are renamed, so that the two copies cannot
# bind to each other, whatever the order and flags that they are loaded with.

add_library(smalti_arrow INTERFACE)

function(smalti_link_arrow target)
  target_link_libraries(${target} PRIVATE smalti_arrow)
  if(SMALTI_PYTHON)
    add_dependencies(${target} smalti_private_arrow)
    add_custom_command(TARGET ${target} POST_BUILD VERBATIM
      COMMAND ${rename_symbols} $<TARGET_FILE:${target}>
      COMMAND ${rename_needed} $<TARGET_FILE:${target}>)
  endif()
endfunction()

if(NOT SMALTI_PYTHON)
  target_compile_definitions(smalti_arrow INTERFACE SMALTI_ARROW_NAME="libarrow")
  find_package(Parquet CONFIG QUIET)
endif()
if(Parquet_FOUND)
  target_link_libraries(smalti_arrow INTERFACE Parquet::parquet_shared)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
if(NOT PYARROW_DIR)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import pyarrow; print(pyarrow.__path__[0], end='')"
    OUTPUT_VARIABLE PYARROW_DIR RESULT_VARIABLE missing ERROR_QUIET)
  if(missing)
    message(FATAL_ERROR "Neither Arrow nor pyarrow (for ${Python_EXECUTABLE}) was found. "
                        "Install one, or pass -DSMALTI_DATA=OFF to build the engine alone.")
  endif()
endif()
# The wheel has versioned names only, such as libarrow.so.2700.
file(GLOB arrow_libraries ${PYARROW_DIR}/libarrow.so.*00 ${PYARROW_DIR}/libparquet.so.*00)
target_link_libraries(smalti_arrow INTERFACE ${arrow_libraries})

# pip builds in an environment with a new name each time. A path that does not change lets ccache
# reuse its work.
set(arrow_headers ${PROJECT_BINARY_DIR}/packages/arrow)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
file(CREATE_LINK ${PYARROW_DIR}/include ${arrow_headers} SYMBOLIC)
target_include_directories(smalti_arrow SYSTEM INTERFACE ${arrow_headers})

if(NOT SMALTI_PYTHON)
  return()
endif()

target_compile_definitions(smalti_arrow INTERFACE SMALTI_ARROW_NAME="libsmalti_arrow")
cmake_path(GET Python_EXECUTABLE PARENT_PATH python_programs)
find_program(patchelf patchelf HINTS ${python_programs} NO_CACHE REQUIRED)

set(new_names ${PROJECT_BINARY_DIR}/arrow_symbols.txt)
set(rename_symbols ${patchelf} --rename-dynamic-symbols ${new_names})
set(rename_needed ${patchelf})
foreach(library IN LISTS arrow_libraries)
  cmake_path(GET library FILENAME name)
  string(REGEX REPLACE "^lib" libsmalti_ private_name ${name})
  list(APPEND rename_needed --replace-needed ${name} ${private_name})
endforeach()

# Arrow loads each cloud's file system on demand, and looks up the one name that is kept.
file(GLOB cloud_libraries ${PYARROW_DIR}/libarrow_s3.so.*00 ${PYARROW_DIR}/libarrow_gcs.so.*00
  ${PYARROW_DIR}/libarrow_azure.so.*00)
add_custom_command(OUTPUT ${new_names} DEPENDS ${arrow_libraries} VERBATIM
  COMMAND ${CMAKE_NM} --dynamic --defined-only --just-symbols ${arrow_libraries} ${cloud_libraries}
          | sort -u | sed -e /^arrow_filesystem_get_registry/d -e "s/.*/& &.smalti/" > ${new_names})

foreach(library IN LISTS arrow_libraries cloud_libraries)
  cmake_path(GET library FILENAME name)
  string(REGEX REPLACE "^lib" libsmalti_ private_name ${name})
  set(copy ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${private_name})
  add_custom_command(OUTPUT ${copy} DEPENDS ${library} ${new_names} VERBATIM
    COMMAND ${rename_symbols} --output ${copy} ${library}
    COMMAND ${rename_needed} ${copy}
    COMMAND ${patchelf} --set-soname ${private_name} ${copy})
  list(APPEND private_copies ${copy})
endforeach()
add_custom_target(smalti_private_arrow DEPENDS ${private_copies})
install(FILES ${private_copies} DESTINATION lib)
file(GLOB arrow_licences ${PYARROW_DIR}-*.dist-info/licenses/*)
install(FILES ${arrow_licences} DESTINATION ${licences}/arrow)
