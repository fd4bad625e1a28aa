target_sources(unit_transport PRIVATE ${PROJECT_SOURCE_DIR}/tests/fuzz/tcp_frames.cpp)
target_link_libraries(unit_transport PRIVATE weft_sim_network)
