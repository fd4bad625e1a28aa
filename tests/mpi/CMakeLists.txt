# Each file here is an MPI program. Its lines "// ranks: 1 2 5" and "// labels: threads" say how to run it.
function(add_mpi_test name program ranks labels)
  add_test(NAME ${name}/n${ranks} COMMAND mpiexec --timeout 120 -n ${ranks} ${CMAKE_CROSSCOMPILING_EMULATOR}
                                          $<TARGET_FILE:${program}>)
  set_tests_properties(${name}/n${ranks} PROPERTIES TIMEOUT 150 LABELS "${labels}" ENVIRONMENT "${ARGN}")
endfunction()

function(read_test_line source key result)
  file(STRINGS ${source} line REGEX "^// ${key}:")
  string(REGEX REPLACE "^// ${key}: *" "" line "${line}")
  separate_arguments(line)
  set(${result} ${line} PARENT_SCOPE)
endfunction()

function(add_harness name library)
  add_library(${name}_harness OBJECT harness.cpp)
  target_link_libraries(${name}_harness PUBLIC ${library} Threads::Threads)
  target_compile_options(${name}_harness PUBLIC -O0)
endfunction()

add_harness(mpi mpi_abi)
set(other_abis "")
if(NOT WEFT_SANITIZE)
  set(other_abis mpich openmpi)
endif()
foreach(abi ${other_abis})
  add_harness(${abi} mpi_${abi})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp)
foreach(source ${sources})
  string(REPLACE ".cpp" "" name ${source})
  string(REPLACE "/" "_" program ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  read_test_line(${source} ranks rank_counts)
  read_test_line(${source} labels labels)
  list(GET rank_counts -1 most)

  add_executable(mpi_${program} ${source})
  target_link_libraries(mpi_${program} PRIVATE mpi_harness)
  add_dependencies(engine_tests mpi_${program})
  if(threads IN_LIST labels)
    add_dependencies(threaded_tests mpi_${program})
  endif()
  foreach(ranks ${rank_counts})
    add_mpi_test(shm/${name} mpi_${program} ${ranks} "shm;${labels}")
  endforeach()

  foreach(abi ${other_abis})
    add_executable(${abi}_${program} ${source})
    target_link_libraries(${abi}_${program} PRIVATE ${abi}_harness)
    add_mpi_test(${abi}/${name} ${abi}_${program} ${most} "${abi};${labels}")
  endforeach()

  # Each file in networks/ runs the same programs over another transport.
  file(GLOB networks CONFIGURE_DEPENDS networks/*.cmake)
  if(most GREATER 1)
    foreach(network ${networks})
      include(${network})
    endforeach()
  endif()
endforeach()

# Some programs also run under each in-node policy, whatever this processor is. `WEFT_NODE_POLICY=zen4 make test`
# runs all the others under one too.
function(add_policy_tests name policy tuning)
  foreach(program p2p/modes coll/reductions)
    string(REPLACE "/" "_" target mpi_${program})
    add_mpi_test(policy/${name}/${program} ${target} ${ARGN} policy WEFT_NODE_POLICY=${policy} WEFT_NODE_TUNING=${tuning})
  endforeach()
endfunction()
add_policy_tests(zen4 zen4 ranks_per_core=1 2)
add_policy_tests(zen4_far zen4 ranks_per_core=1,far_latency=0,uncached_total_min=64K,cached_receive_max=64K 3)
add_policy_tests(zen5 zen5 ranks_per_core=1 2)
add_policy_tests(full_node zen5 ranks_per_core=1,memory_bound=1,private_ring_memory=200K,ring_review_interval=4 3)
add_policy_tests(xeon xeon ranks_per_core=1 2)
add_policy_tests(generic generic ranks_per_core=4 2)

# A persistent collective in these programs is started only once, and would not get a shared segment.
foreach(program movement reductions larger_receives)
  add_mpi_test(policy/early_segment/coll/${program} mpi_coll_${program} 3 policy
               WEFT_NODE_TUNING=coll_calls_before_segment=1)
endforeach()

# A sanitizer's runtime must be the first library of a process, and the layer is preloaded.
if(NOT WEFT_SANITIZE)
  add_subdirectory(../cuda/mirror cuda_mirror)
endif()
