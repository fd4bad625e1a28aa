# These tests are for the thread sanitizer; see thread_job.hpp.
target_link_options(unit_ordering PRIVATE LINKER:--wrap=mmap LINKER:--wrap=munmap)
add_dependencies(threaded_tests unit_ordering)
set_property(TEST unit/ordering APPEND PROPERTY LABELS threads)
# The sanitizer takes a datagram for synchronisation, so each wake-up would hide what it should find.
set_property(TEST unit/ordering APPEND PROPERTY ENVIRONMENT TSAN_OPTIONS=io_sync=0)
