# The checker of `mpiexec --check`. The library of any ABI loads this one module.
if(NOT WEFT_HAS_libdw)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(weft_check MODULE ${sources})
target_include_directories(weft_check PRIVATE ${PROJECT_SOURCE_DIR}/tools ${PROJECT_BINARY_DIR}/generated)
target_include_directories(weft_check SYSTEM PRIVATE ${LIBDW_INCLUDE_DIR})
# It takes from the engine only functions that keep no state, such as those that walk a datatype.
target_link_libraries(weft_check PRIVATE weft_engine weft_private_runtime ${LIBDW})
target_link_options(weft_check PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(WEFT_SANITIZE)
  target_compile_options(weft_check PRIVATE -fno-sanitize=vptr) # the type information of api/ is in the library
else()
  target_link_options(weft_check PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(weft_check PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_dependencies(weft_check weft_generated)
install(TARGETS weft_check LIBRARY DESTINATION lib/weft)
