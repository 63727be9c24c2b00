# Writes <build>/exports.map, the linker's version script. The public C++ names are read from the
# headers, where each class and function starts a line, so no second list has to be kept.

file(GLOB public_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/smalti/*.h)
list(FILTER public_headers EXCLUDE REGEX "/smalti\\.h$")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_headers})

# Adds the functions, type information and vtables of a name such as smalti::Model.
function(smalti_make_public name)
  string(REPLACE "::" ";" parts ${name})
  set(mangled "")
  foreach(part IN LISTS parts)
    string(LENGTH ${part} length)
    string(APPEND mangled ${length}${part})
  endforeach()
  string(APPEND public_patterns "    _ZN${mangled}*; _ZNK${mangled}*; _ZT[ISV]N${mangled}*;\n")
  set(public_patterns "${public_patterns}" PARENT_SCOPE)
endfunction()

set(public_patterns "")
foreach(header IN LISTS public_headers)
  file(STRINGS ${header} lines REGEX "^[A-Za-z]")
  foreach(line IN LISTS lines)
    if(line MATCHES "^namespace (smalti[a-z_:]*) {")
      set(scope ${CMAKE_MATCH_1})
    elseif(line MATCHES "^(class|struct) ([A-Za-z0-9]+) .*{")
      smalti_make_public(${scope}::${CMAKE_MATCH_2})
    elseif(line MATCHES "^[^(]* ([a-z0-9_]+)\\(")
      smalti_make_public(${scope}::${CMAKE_MATCH_1})
    endif()
  endforeach()
endforeach()
configure_file(${CMAKE_CURRENT_LIST_DIR}/exports.map.in ${PROJECT_BINARY_DIR}/exports.map @ONLY)
