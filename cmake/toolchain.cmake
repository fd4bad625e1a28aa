# Flags and output folders that all of Weft shares.
if((CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11) OR
   (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14))
  message(FATAL_ERROR "Weft needs GCC 11, Clang 14 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Load a newer compiler, name it in CC and CXX, and run `make clean`; or use `make portable`, "
                      "which brings its own.")
endif()
include(CheckLinkerFlag)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The files of a folder are compiled as one unit, which builds several times faster and lets the
# compiler inline across them. Any build type of another name compiles them one by one.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>) # takes included files for headers
endif()

# The build folder has the shape of an installed prefix, and can be moved like one.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # for libraries outside the system's folders
set(WEFT_BIN ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wformat=2 -Wundef
                    -Wimplicit-fallthrough -Wno-missing-field-initializers
                    "$<$<COMPILE_LANGUAGE:CXX>:-Woverloaded-virtual;-Wnon-virtual-dtor>"
                    -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
if(WEFT_WERROR)
  add_compile_options(-Werror)
endif()

# The assertions in src/ state its invariants. They run in the tests' builds, and cost users nothing.
if(NOT WEFT_TESTS)
  add_compile_definitions($<$<COMPILE_LANGUAGE:CXX>:NDEBUG>)
endif()

# Loading libstdc++ takes longer than all the rest of a small job's start, and the user's process may
# bring an older one. Targets that ship link this to get their own private copy.
add_library(weft_private_runtime INTERFACE)

if(WEFT_SANITIZE)
  add_compile_options(-O0) # optimising instrumented code takes longer than the tests gain
  add_compile_options(-fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # Clang 14 cannot assemble a coroutine that has this check.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  add_link_options(-fsanitize=${WEFT_SANITIZE})
  add_compile_definitions(WEFT_SANITIZED)
else()
  check_linker_flag(CXX -static-libstdc++ WEFT_LINKS_STATIC_RUNTIME) # Red Hat has it in a package of its own
  if(WEFT_LINKS_STATIC_RUNTIME)
    target_link_options(weft_private_runtime INTERFACE -static-libstdc++)
  endif()
endif()
