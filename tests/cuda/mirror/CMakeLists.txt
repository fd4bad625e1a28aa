# Runs the programs of tests/mpi/ with their buffers in GPU memory; see README.md.
set(spec ${PROJECT_SOURCE_DIR}/spec)
file(GLOB_RECURSE tables CONFIGURE_DEPENDS ${spec}/*.py ${spec}/*.api)
set(wrappers ${PROJECT_BINARY_DIR}/generated/mirror_wrappers.cpp)
add_custom_command(
  OUTPUT ${wrappers}
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${spec} ${wrappers}
  DEPENDS generate.py ${tables}
  VERBATIM)
add_library(cuda_mirror_wrappers OBJECT ${wrappers})
target_link_libraries(cuda_mirror_wrappers PRIVATE mpi_abi)
target_compile_options(cuda_mirror_wrappers PRIVATE -O0)

add_library(cuda_mirror MODULE call.cpp footprint.cpp gpu.cpp mirror.cpp operation.cpp requests.cpp
                               start_and_end.cpp windows.cpp)
target_link_libraries(cuda_mirror PRIVATE cuda_mirror_wrappers mpi_abi cuda_double Threads::Threads)
set_target_properties(cuda_mirror cuda_mirror_wrappers PROPERTIES CXX_VISIBILITY_PRESET default)
# With the double's folder in its run path, it would never load a real driver.
set_target_properties(cuda_mirror PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/../../lib)

include(tests.cmake)
