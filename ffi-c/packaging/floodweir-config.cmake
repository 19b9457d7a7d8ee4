# Defines the targets of each library that is installed here. They all serve C and C++.
#   libfloodweir:         floodweir::floodweir (shared) and floodweir::static
#   libfloodweir-engine:  floodweir::engine (shared) and floodweir::engine-static
function(_floodweir_import name shared static definitions)
  get_filename_component(prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  if(TARGET ${shared} OR NOT EXISTS "${prefix}/lib/lib${name}.a")
    return()
  endif()

  add_library(${shared} SHARED IMPORTED)
  set_target_properties(${shared} PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/lib${name}@SONAME_END@"
    IMPORTED_SONAME "lib${name}@SONAME_END@")

  add_library(${static} STATIC IMPORTED)
  set_target_properties(${static} PROPERTIES IMPORTED_LOCATION "${prefix}/lib/lib${name}.a")
  target_link_libraries(${static} INTERFACE @DROP_UNUSED@ @SYSTEM_LIBS@)

  set_target_properties(${shared} ${static} PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include"
    INTERFACE_COMPILE_DEFINITIONS "${definitions}")
  if(CMAKE_CXX_COMPILER_LOADED)
    set_target_properties(${shared} ${static} PROPERTIES INTERFACE_COMPILE_FEATURES cxx_std_17)
  endif()
endfunction()

_floodweir_import(floodweir floodweir::floodweir floodweir::static "")
_floodweir_import(floodweir-engine floodweir::engine floodweir::engine-static FLOODWEIR_ENGINE_ONLY)
