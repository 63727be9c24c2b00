# Defines smalti_arrow: Arrow and Parquet, from an installed copy or from inside pyarrow.
# The Python package always takes pyarrow's, since two copies cannot share a process.

add_library(smalti_arrow INTERFACE)

if(NOT SMALTI_PYTHON)
  find_package(Parquet CONFIG QUIET)
endif()
if(Parquet_FOUND)
  target_link_libraries(smalti_arrow INTERFACE Parquet::parquet_shared)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import pyarrow; print(pyarrow.__path__[0], end='')"
  OUTPUT_VARIABLE PYARROW_DIR RESULT_VARIABLE missing ERROR_QUIET)
if(missing)
  message(FATAL_ERROR "Neither Arrow nor pyarrow (for ${Python_EXECUTABLE}) was found. "
                      "Install one, or pass -DSMALTI_DATA=OFF to build the engine alone.")
endif()
# The wheel has versioned names only, such as libarrow.so.2700.
file(GLOB arrow_libraries ${PYARROW_DIR}/libarrow.so.*00 ${PYARROW_DIR}/libparquet.so.*00)
target_include_directories(smalti_arrow SYSTEM INTERFACE ${PYARROW_DIR}/include)
target_link_libraries(smalti_arrow INTERFACE ${arrow_libraries})
