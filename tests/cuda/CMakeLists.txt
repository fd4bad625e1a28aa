# MPI programs for what is particular to GPU memory. with-driver gives them the double or a real driver.
set(double_folder $<TARGET_FILE_DIR:cuda_double>)

add_library(cuda_support OBJECT support.cpp)
# By name, since linking the target would give the programs an rpath to the double.
target_link_libraries(cuda_support PUBLIC mpi_harness INTERFACE -l:libcuda.so.1)
target_link_options(cuda_support INTERFACE -L${double_folder})

foreach(name cancel collectives contexts copies ipc_cache late_driver layouts memory_kinds messages pipeline threads
             user_functions windows)
  add_executable(cuda_${name} ${name}.cpp)
  target_link_libraries(cuda_${name} PRIVATE mpi_harness ${CMAKE_DL_LIBS})
  add_dependencies(cuda_${name} cuda_double)
  if(NOT name STREQUAL late_driver)
    target_link_libraries(cuda_${name} PRIVATE cuda_support)
  endif()
endforeach()
add_dependencies(cuda_pipeline verbs_double)
add_dependencies(engine_tests cuda_cancel cuda_pipeline cuda_threads)
add_dependencies(threaded_tests cuda_threads)

# The environment of each variant. Those that set CUDA_DOUBLE mean nothing to a real driver.
set(variant_shm "")
set(variant_tcp WEFT_TRANSPORTS=tcp WEFT_IFACES=lo)
set(variant_verbs WEFT_TRANSPORTS=verbs WEFT_IFACES=lo LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/lib/verbs_double)
set(variant_segment WEFT_NODE_TUNING=coll_calls_before_segment=1)
set(variant_short_eager WEFT_NODE_TUNING=eager_limit=1024)
set(variant_no_segment WEFT_COLL_SHARED=0)
set(variant_check WEFT_CHECK=1)
set(variant_ipc_off WEFT_GPU_IPC=0)
set(variant_no_ipc CUDA_DOUBLE=no_ipc)
set(variant_no_peer_access CUDA_DOUBLE=no_peer_access)
set(variant_no_pinning CUDA_DOUBLE=no_pinning WEFT_GPU_IPC=0)

# The sanitizers' runs choose by the labels shm, tcp and threads, so only the programs of their targets have those.
function(add_cuda_test name variant ranks)
  set(test cuda/${name}/${variant}/n${ranks})
  set(labels cuda ${ARGN})
  if(NOT variant_${variant} MATCHES CUDA_DOUBLE)
    list(APPEND labels gpu)
  endif()
  add_test(NAME ${test} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-driver ${double_folder}
           ${WEFT_BIN}/mpiexec --timeout 120 -n ${ranks} $<TARGET_FILE:cuda_${name}>)
  set_tests_properties(${test} PROPERTIES TIMEOUT 150 LABELS "${labels}" ENVIRONMENT "${variant_${variant}}")
endfunction()

foreach(name contexts copies late_driver layouts memory_kinds messages user_functions)
  add_cuda_test(${name} shm 2)
endforeach()
foreach(name layouts messages windows)
  add_cuda_test(${name} tcp 2)
endforeach()
foreach(variant verbs ipc_off no_ipc no_peer_access no_pinning)
  add_cuda_test(pipeline ${variant} 2)
endforeach()
add_cuda_test(pipeline tcp 2 tcp)
add_cuda_test(cancel shm 2 shm)
add_cuda_test(cancel tcp 2 tcp)
add_cuda_test(threads shm 2 shm threads)
add_cuda_test(ipc_cache short_eager 2)
add_cuda_test(messages verbs 2)
add_cuda_test(collectives segment 3)
add_cuda_test(collectives no_segment 4)
add_cuda_test(windows shm 3)
add_cuda_test(windows no_peer_access 2)
add_cuda_test(windows check 2)

find_path(CUDA_HEADER_DIR cuda.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
if(CUDA_HEADER_DIR)
  add_test(NAME cuda/declarations
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I ${PROJECT_SOURCE_DIR}/src
                   -idirafter ${CUDA_HEADER_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/declarations.cpp)
  set_tests_properties(cuda/declarations PROPERTIES TIMEOUT 60 LABELS cuda)
endif()
