# libsmalti_cuda, which libsmalti loads on demand. Without nvcc, there is no such target.

find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
if(NOT CMAKE_CUDA_COMPILER OR CMAKE_CROSSCOMPILING OR CMAKE_VERSION VERSION_LESS 3.25.1)
  message(STATUS "Leaving out the CUDA module, which needs nvcc and CMake 3.25")
  return()
endif()
find_package(CUDAToolkit 12 QUIET)
if(NOT TARGET CUDA::cublas)
  message(STATUS "Leaving out the CUDA module, which needs CUDA 12 or later with cuBLAS")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Machine code for each generation, so that no first call waits for a compiler.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
  endif()
endif()
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake knows it only from 3.25.2 on.
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})

# As one unit, since nvcc reads its own headers again for each file and each generation.
file(GLOB cuda_kernels CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/cuda/kernels/*.cu)
list(JOIN cuda_kernels "\"\n#include \"" includes)
file(CONFIGURE OUTPUT units/kernels.cu CONTENT "#include \"${includes}\"\n")
add_library(smalti_cuda_kernels OBJECT ${PROJECT_BINARY_DIR}/units/kernels.cu)
target_include_directories(smalti_cuda_kernels PRIVATE include src)
# Without the options that are meant for the host's compiler.
set_target_properties(smalti_cuda_kernels PROPERTIES COMPILE_OPTIONS "")
# Unfused arithmetic gives the CPU's bits. Division and roots are IEEE's by default.
target_compile_options(smalti_cuda_kernels PRIVATE --fmad=false --expt-relaxed-constexpr
  --diag-suppress=554  # that Rows<const T> converts to itself
  $<$<BOOL:${SMALTI_WERROR}>:--Werror=all-warnings>)

smalti_sources(cuda_sources src/cuda)
add_library(smalti_cuda SHARED ${cuda_sources})
smalti_compile_by_folder(smalti_cuda)
target_sources(smalti_cuda PRIVATE $<TARGET_OBJECTS:smalti_cuda_kernels>)
target_link_libraries(smalti_cuda PRIVATE smalti smalti_internal CUDA::cudart_static CUDA::cublas)
set(exports ${CMAKE_CURRENT_LIST_DIR}/cuda_exports.map)
target_link_options(smalti_cuda PRIVATE LINKER:--version-script=${exports})
# cuBLAS is the toolkit's, or else that of NVIDIA's wheel beside the Python package.
set_target_properties(smalti_cuda PROPERTIES LINK_DEPENDS ${exports} INSTALL_RPATH
  "$ORIGIN;$ORIGIN/../../nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib;$ORIGIN/../../nvidia/cublas/lib;${CUDAToolkit_LIBRARY_DIR}")
install(TARGETS smalti_cuda LIBRARY DESTINATION lib)
# CUDA's runtime is linked in. The toolkit keeps its terms in the first place, and its wheels in the second.
file(GLOB cuda_licence ${CUDAToolkit_BIN_DIR}/../EULA.txt ${CUDAToolkit_BIN_DIR}/../dist-info/*cuda_runtime*/licenses/*)
install(FILES ${cuda_licence} DESTINATION ${licences}/cuda)
