# Compiler settings and helpers that every target shares.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Where the licences of what an install carries go.
set(licences licenses)
if(SKBUILD)
  set(licences ${SKBUILD_METADATA_DIR}/licenses)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base directory, checkouts in different places share their results. Going by the
  # compiler's own list of headers saves preprocessing each file twice.
  set(CMAKE_CXX_COMPILER_LAUNCHER
    ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_DEPEND=1 ${CCACHE})
endif()

# Results must not depend on where the compiler chooses to fuse a multiply and an add.
add_compile_options(-ffp-contract=off -fno-semantic-interposition)
# Nothing reads errno or the exception flags after arithmetic, and keeping them forbids vectors.
add_compile_options(-fno-math-errno -fno-trapping-math)
# GCC would spend a seventh of its time collecting garbage. This is in kilobytes.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=800000>)
if(SMALTI_SANITIZE)
  # Optimising instrumented code takes far longer than running the tests without it.
  add_compile_options(-fsanitize=${SMALTI_SANITIZE} -fno-sanitize-recover=all -g1 -O0)
  add_compile_definitions(SMALTI_SANITIZED)
  add_link_options(-fsanitize=${SMALTI_SANITIZE})
endif()
if(MINGW)
  # GCC cannot align Windows's stack for AVX (its bug 54412).
  add_compile_options(-Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _WIN32_WINNT=0x0A00)
  add_link_options(-static)
endif()
if(SMALTI_FUZZ)
  set(ignores ${CMAKE_CURRENT_LIST_DIR}/sanitizer_ignores.txt)
  add_compile_options(-fsanitize=fuzzer-no-link
    -fsanitize-ignorelist=${ignores} -fsanitize-coverage-ignorelist=${ignores})
endif()

find_package(Threads REQUIRED)
find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy>=1.0.3)

# What all of our own code compiles with.
add_library(smalti_internal INTERFACE)
target_include_directories(smalti_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(smalti_internal INTERFACE fmt::fmt Threads::Threads)
target_compile_definitions(smalti_internal INTERFACE SMALTI_VERSION="${PROJECT_VERSION}")
target_compile_options(smalti_internal INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${SMALTI_WERROR}>:-Werror>
  # GCC 12 reports overlapping copies in ordinary std::string concatenation (its bug 105329).
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
  # It takes the files of a unity build for headers.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

# What code with Highway kernels compiles with: AVX-512, AVX2 and one baseline, or NEON alone.
add_library(smalti_simd INTERFACE)
target_link_libraries(smalti_simd INTERFACE PkgConfig::hwy)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Without SSSE3 as the floor, Highway 1.0.3 falls back to one lane, which lacks operations.
  set(floor -mssse3)
  set(targets "HWY_SSSE3|HWY_AVX2|HWY_AVX3")
  if(SMALTI_SANITIZE)  # Instrumented kernels are slow to compile, so only those that this CPU would use.
    file(STRINGS /proc/cpuinfo avx512 REGEX avx512bw LIMIT_COUNT 1)
    set(floor -march=$<IF:$<BOOL:${avx512}>,skylake-avx512,haswell> -maes)
    set(targets $<IF:$<BOOL:${avx512}>,HWY_AVX3,HWY_AVX2>)
  endif()
  target_compile_options(smalti_simd INTERFACE ${floor})
  target_compile_definitions(smalti_simd INTERFACE "HWY_DISABLED_TARGETS=(~(${targets}))")
else()
  target_compile_definitions(smalti_simd INTERFACE HWY_COMPILE_ONLY_STATIC)
endif()

set(other_system windows)
if(WIN32)
  set(other_system linux)
endif()

# Sets `result` to the sources in the given folders, which are relative to the calling directory.
# Of subfolders that are named for a system, it takes only this system's.
function(smalti_sources result)
  list(TRANSFORM ARGN APPEND /*.cc)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  list(FILTER found EXCLUDE REGEX "/${other_system}/[a-z_]+[.]cc$")
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# These leave their inner loops to other folders and libraries, so -O2 would only make them a third
# slower to compile.
set(steering_folders checkup cli dataset import passes predict)

# Compiles a target's sources in one unit for each top folder, such as src/ops, as most of the
# compiler's time would otherwise go to the same headers and templates. So a file's own names must be
# unique under that folder. A source's UNITY_GROUP names another unit for it.
# CMake's own unity files hold absolute paths, which keep ccache from serving another checkout.
function(smalti_compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  set(units ${CMAKE_CURRENT_BINARY_DIR}/units/${target})
  foreach(source IN LISTS sources)
    file(STRINGS ${source} per_target REGEX "foreach_target[.]h")
    if(per_target AND SMALTI_SANITIZE)  # Vector operations that are not inlined are too slow to test.
      set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS -O1)
    endif()
    get_property(stands_alone SOURCE ${source} PROPERTY SKIP_UNITY_BUILD_INCLUSION)
    get_property(unit SOURCE ${source} PROPERTY UNITY_GROUP)
    # Highway includes such a file again for each instruction set, so it can only join its like.
    if(per_target AND NOT SMALTI_SANITIZE AND source MATCHES "/src/kernels/([a-z_]+)/[^/]+$")
      set(unit ${CMAKE_MATCH_1}_per_target)
    elseif(per_target)
      set(stands_alone TRUE)
    endif()
    if(stands_alone OR NOT SMALTI_UNITY)
      list(APPEND compiled ${source})
    else()
      file(RELATIVE_PATH member ${PROJECT_SOURCE_DIR} ${source})
      if(NOT unit)
        string(REGEX REPLACE "^[a-z]+/([a-z]+).*" "\\1" unit ${member})
      endif()
      string(APPEND text_of_${unit} "#include \"${member}\"\n")
      list(APPEND names ${unit})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES names)
  foreach(unit IN LISTS names)
    if(unit MATCHES _per_target$)
      set(again "#undef HWY_TARGET_INCLUDE\n#define HWY_TARGET_INCLUDE \"${unit}.cxx\"\n")
      set(text_of_${unit} "${again}#include <hwy/foreach_target.h>\n${text_of_${unit}}${again}")
      set_property(SOURCE ${units}/${unit}.cxx PROPERTY INCLUDE_DIRECTORIES ${units})
    endif()
    file(CONFIGURE OUTPUT ${units}/${unit}.cxx CONTENT ${text_of_${unit}})
    list(APPEND compiled ${units}/${unit}.cxx)
    if(unit IN_LIST steering_folders AND CMAKE_BUILD_TYPE STREQUAL Release AND NOT SMALTI_SANITIZE)
      set_property(SOURCE ${units}/${unit}.cxx PROPERTY COMPILE_OPTIONS -O1)
    endif()
  endforeach()
  set_property(TARGET ${target} PROPERTY SOURCES ${compiled})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
endfunction()

# A shared library that exports Smalti's own names and nothing of the libraries inside it.
# EXPORTS names another version script, and EXCEPT is a pattern of sources to leave out.
function(smalti_shared_library name)
  cmake_parse_arguments(arg "" "EXPORTS;EXCEPT" "" ${ARGN})
  if(NOT arg_EXPORTS)
    set(arg_EXPORTS ${PROJECT_BINARY_DIR}/exports.map)
  endif()
  smalti_sources(sources ${arg_UNPARSED_ARGUMENTS})
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCEPT})
  endif()
  add_library(${name} SHARED ${sources})
  smalti_compile_by_folder(${name})
  target_include_directories(${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  target_link_libraries(${name} PRIVATE smalti_internal smalti_simd)
  target_link_options(${name} PRIVATE LINKER:--version-script=${arg_EXPORTS} LINKER:-Bsymbolic-functions)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN LINK_DEPENDS ${arg_EXPORTS})
  install(TARGETS ${name} EXPORT smalti LIBRARY DESTINATION lib ARCHIVE DESTINATION lib RUNTIME DESTINATION bin)
endfunction()
