# smalti.dll: the engine's `folders` behind the C API, and MXNet's predict API. It exports only C and
# needs only the system's own DLLs, so any compiler can use it.

# Only the data library writes files, and MXNet's C++ package would tie users to this compiler.
smalti_shared_library(smalti ${folders} src/capi/mxnet
  EXPORTS ${CMAKE_CURRENT_LIST_DIR}/windows_exports.map EXCEPT "/(staged_output|cpp_[a-z]+)[.]cc$")
target_link_libraries(smalti PRIVATE synchronization)
set(definitions ${PROJECT_BINARY_DIR}/smalti.def)
target_link_options(smalti PRIVATE LINKER:--export-all-symbols LINKER:--output-def=${definitions} -s)
set_target_properties(smalti PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)

# Writes the import library again, in Microsoft's format.
find_program(LLVM_DLLTOOL NAMES llvm-dlltool llvm-dlltool-14 REQUIRED)
add_custom_command(TARGET smalti POST_BUILD VERBATIM COMMAND ${LLVM_DLLTOOL}
  -m i386:x86-64 -d ${definitions} -D smalti.dll -l $<TARGET_LINKER_FILE:smalti>)

install(FILES include/smalti/smalti.h DESTINATION include/smalti)
install(DIRECTORY include/mxnet DESTINATION include)
install(FILES LICENSE DESTINATION ${licences})
install(DIRECTORY ${CMAKE_FIND_ROOT_PATH}/licenses/ DESTINATION ${licences})
