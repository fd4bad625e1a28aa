# The protocols' own sources, compiled again over the atomics of the model checker Relacy; see checker.hpp.
if(WEFT_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()
find_path(RELACY_INCLUDE_DIR relacy/relacy.hpp REQUIRED)
find_package(GTest REQUIRED)

set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB checked CONFIGURE_DEPENDS ${src}/node/*.cpp ${src}/transport/shm/*.cpp ${src}/p2p/process_lock.cpp)
add_executable(model ${checked} protocols.cpp checker.cpp ../unit/ordering/one_address.cpp)
set_source_files_properties(checker.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(model BEFORE PRIVATE .)
target_include_directories(model SYSTEM PRIVATE ${RELACY_INCLUDE_DIR})
# Relacy switches stacks with longjmp, which the fortified one refuses.
target_compile_options(model PRIVATE -O0 -U_FORTIFY_SOURCE -include ${CMAKE_CURRENT_SOURCE_DIR}/atomics.hpp)
target_link_options(model PRIVATE LINKER:--wrap=mmap LINKER:--wrap=munmap LINKER:--wrap=syscall)
target_link_libraries(model PRIVATE weft_engine GTest::gtest_main)
add_test(NAME model COMMAND model --gtest_brief=1)
set_tests_properties(model PROPERTIES TIMEOUT 180 LABELS model)
