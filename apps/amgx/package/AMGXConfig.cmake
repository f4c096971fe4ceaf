# Halogrid behind the C interface of AMGX: find_package(AMGX), then link AMGX::amgxsh.
get_filename_component(AMGX_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(AMGX_INCLUDE_DIRS "${AMGX_PREFIX}/include")
set(AMGX_LIBRARIES AMGX::amgxsh)

if(NOT TARGET AMGX::amgxsh)
  add_library(AMGX::amgxsh SHARED IMPORTED)
  set_target_properties(AMGX::amgxsh PROPERTIES
    IMPORTED_LOCATION "${AMGX_PREFIX}/lib/libamgxsh.so"
    IMPORTED_SONAME libamgxsh.so
    INTERFACE_INCLUDE_DIRECTORIES "${AMGX_INCLUDE_DIRS}")
endif()
