# libsodium does all of Weft's cryptography. It is linked in, so that no job spends time loading it.
find_path(SODIUM_INCLUDE_DIR sodium.h REQUIRED)
find_library(SODIUM_LIBRARY NAMES libsodium.a sodium REQUIRED)
target_include_directories(weft_engine SYSTEM PUBLIC ${SODIUM_INCLUDE_DIR})
target_link_libraries(weft_engine PUBLIC ${SODIUM_LIBRARY})
