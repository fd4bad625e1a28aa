# The tests, named cuda/BUFFERS/TRANSPORT/PROGRAM, with a variant in place of BUFFERS where there is one.
include(left_out.cmake)
set(programs_folder ${PROJECT_SOURCE_DIR}/tests/mpi)

set(over_tcp WEFT_TRANSPORTS=set:tcp WEFT_IFACES=set:lo)
set(over_verbs WEFT_TRANSPORTS=set:verbs WEFT_IFACES=set:lo
               LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:verbs_double>)

# A program runs with `ranks`, or with the most that it is written for. io/lustre needs all of its ranks.
function(add_mirror_test variant transport program ranks)
  cmake_parse_arguments(PARSE_ARGV 4 "" "" "" "SETTINGS;LABELS;SKIP")
  read_test_line(${programs_folder}/${program}.cpp ranks rank_counts)
  list(GET rank_counts -1 most)
  if(ranks GREATER most OR program STREQUAL io/lustre)
    set(ranks ${most})
  endif()
  file(STRINGS ${programs_folder}/${program}.cpp cases REGEX "^TEST\\(")
  list(TRANSFORM cases REPLACE "^TEST\\(([a-z0-9_]+)\\).*" "${program}:\\1")
  list(REMOVE_ITEM cases ${left_out} ${_SKIP})
  list(TRANSFORM cases REPLACE ".*:" "")
  string(REPLACE "/" "_" target mpi_${program})
  set(name cuda/${variant}/${transport}/${program})
  add_test(NAME ${name}
           COMMAND ${PROJECT_SOURCE_DIR}/tests/cuda/with-driver $<TARGET_FILE_DIR:cuda_double>
                   ${WEFT_BIN}/mpiexec --timeout 120 -n ${ranks}
                   env LD_PRELOAD=$<TARGET_FILE:cuda_mirror> ${_SETTINGS} $<TARGET_FILE:${target}> ${cases})
  # The dynamic linker only warns of a library that it cannot preload.
  set_tests_properties(${name} PROPERTIES TIMEOUT 150 LABELS "cuda;${_LABELS}"
                       FAIL_REGULAR_EXPRESSION "cannot be preloaded" ENVIRONMENT_MODIFICATION "${over_${transport}}")
endfunction()

# These take a third of the time, so they run only with both buffers on the GPU.
set(slow_cases
    io/lustre:aggregators_keep_to_their_targets io/strided:random_lanes_leave_another_writers_bytes_alone
    io/views:large_accesses_overlap_in_time progress/overlap:many_messages
    rma/contention:threads_share_one_epoch rma/flushes:a_flush_completes_any_number_of_writes)
# Between them, these take most of the library's paths.
set(samples p2p/modes coll/reductions rma/windows io/files)

file(GLOB programs CONFIGURE_DEPENDS RELATIVE ${programs_folder} ${programs_folder}/*/*.cpp)
list(TRANSFORM programs REPLACE "\\.cpp$" "")
list(REMOVE_ITEM programs ${left_out})
foreach(program ${programs})
  add_mirror_test(both shm ${program} 3 SETTINGS MIRROR_BUFFERS=both LABELS gpu)
  add_mirror_test(both tcp ${program} 3 SETTINGS MIRROR_BUFFERS=both LABELS gpu)
  add_mirror_test(both verbs ${program} 2 SETTINGS MIRROR_BUFFERS=both)
  foreach(transport shm tcp verbs)
    set(labels "")
    if(program IN_LIST samples AND NOT transport STREQUAL verbs)
      set(labels gpu)
    endif()
    foreach(buffers send receive)
      add_mirror_test(${buffers} ${transport} ${program} 2 SETTINGS MIRROR_BUFFERS=${buffers} LABELS ${labels}
                      SKIP ${slow_cases})
    endforeach()
  endforeach()
endforeach()

foreach(program ${samples})
  foreach(memory managed pinned pool)
    add_mirror_test(${memory} shm ${program} 2 SETTINGS MIRROR_MEMORY=${memory} LABELS gpu)
  endforeach()
endforeach()
foreach(memory managed pinned pool)
  add_mirror_test(${memory} tcp p2p/modes 2 SETTINGS MIRROR_MEMORY=${memory} LABELS gpu)
  add_mirror_test(${memory} verbs p2p/modes 2 SETTINGS MIRROR_MEMORY=${memory})
endforeach()

foreach(option no_ipc no_peer_access no_pinning)
  foreach(program p2p/modes coll/reductions rma/windows)
    add_mirror_test(${option} shm ${program} 2 SETTINGS CUDA_DOUBLE=${option})
  endforeach()
endforeach()
add_mirror_test(no_pinning verbs p2p/modes 2 SETTINGS CUDA_DOUBLE=no_pinning)

# Ranks must agree on an algorithm although only some have their buffers on a GPU.
foreach(program coll/movement coll/reductions coll/larger_receives rma/windows)
  add_mirror_test(odd_ranks shm ${program} 3 SETTINGS MIRROR_BUFFERS=odd_ranks LABELS gpu)
endforeach()

# If the layer took over no call, all the tests above would pass. This one would not.
add_mirror_test(nothing_mirrored shm environment/queries 1)
set_tests_properties(cuda/nothing_mirrored/shm/environment/queries PROPERTIES
                     PASS_REGULAR_EXPRESSION "no rank has mirrored a buffer")
