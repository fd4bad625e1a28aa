if(WEFT_HAS_pmix)
  target_include_directories(weft_engine SYSTEM PRIVATE ${PMIX_INCLUDE_DIR})
else()
  replace_engine_sources("/pmix_launcher\\.cpp$" ${CMAKE_CURRENT_LIST_DIR}/without_pmix.cpp)
endif()
# These two are a unity group of their own, so that the static mpiexec does not link dlopen.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/bootstrap.cpp ${CMAKE_CURRENT_LIST_DIR}/pmix_launcher.cpp
                            PROPERTIES UNITY_GROUP joining)
