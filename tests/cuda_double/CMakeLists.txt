# A strict stand-in for libcuda.so.1. Tests find it through LD_LIBRARY_PATH.
add_library(cuda_double SHARED arena.cpp contexts.cpp copies.cpp driver.cpp ipc.cpp memory.cpp streams.cpp vmm.cpp)
set_target_properties(cuda_double PROPERTIES OUTPUT_NAME cuda SOVERSION 1 UNITY_BUILD ON
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib/cuda_double)
target_link_libraries(cuda_double PRIVATE Threads::Threads)
# Its state is never freed, so it must outlast a dlclose.
target_link_options(cuda_double PRIVATE LINKER:-z,nodelete)

add_executable(cuda_double_test self_test.cpp)
target_link_libraries(cuda_double_test PRIVATE cuda_double Threads::Threads)
target_compile_options(cuda_double_test PRIVATE -O0)
add_dependencies(engine_tests cuda_double_test)
add_dependencies(threaded_tests cuda_double_test)
add_test(NAME cuda_double/behaviour COMMAND cuda_double_test)
set_tests_properties(cuda_double/behaviour PROPERTIES TIMEOUT 60 LABELS "cuda;unit;threads"
                     ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cuda_double>)

find_path(CUDA_HEADER_DIR cuda.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
if(CUDA_HEADER_DIR)
  # -idirafter, since -isystem /usr/include would break the C++ library's headers.
  add_test(NAME cuda_double/declarations
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -idirafter ${CUDA_HEADER_DIR}
                   ${CMAKE_CURRENT_SOURCE_DIR}/check_declarations.cpp)
  set_tests_properties(cuda_double/declarations PROPERTIES TIMEOUT 60 LABELS cuda)
endif()
