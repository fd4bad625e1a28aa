# Only the header: the library is loaded when a launcher speaks PMIx.
find_path(PMIX_INCLUDE_DIR pmix.h REQUIRED PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/include)
target_include_directories(weft_engine SYSTEM PRIVATE ${PMIX_INCLUDE_DIR})
# These two are a unity group of their own, so that the static mpiexec does not link dlopen.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/bootstrap.cpp ${CMAKE_CURRENT_LIST_DIR}/pmix_launcher.cpp
                            PROPERTIES UNITY_GROUP joining)
