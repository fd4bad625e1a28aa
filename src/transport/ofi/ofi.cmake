if(WEFT_HAS_libfabric)
  target_include_directories(weft_engine SYSTEM PRIVATE ${FABRIC_INCLUDE_DIR})
else()
  replace_engine_sources("/transport/ofi/[^/]*$" ${CMAKE_CURRENT_LIST_DIR}/adapter_kind.cpp
                         ${CMAKE_CURRENT_LIST_DIR}/without_libfabric.cpp)
endif()
