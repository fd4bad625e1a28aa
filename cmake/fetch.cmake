# Gets a library that Weft cannot do without, and that the system lacks, as a package of conda-forge. Only headers and
# static libraries are used from these, so the installed tree needs none of them.
set(WEFT_FETCH_FROM https://conda.anaconda.org/conda-forge CACHE STRING
    "Where missing libraries come from: a mirror of conda-forge, a folder of its packages, or OFF")

function(refuse_without name package reason)
  message(FATAL_ERROR "Weft needs ${name}, which this system lacks, and ${reason}. Install its development package, or "
                      "download\n  https://conda.anaconda.org/conda-forge/${package}\nelsewhere, and pass "
                      "-DWEFT_FETCH_FROM=FOLDER for the folder that holds it. cmake/dependencies.cmake lists all such files.")
endfunction()

# Unpacks `package`, which is PLATFORM/FILE, into the build folder, and sets `prefix` to that place.
function(fetch_package prefix name package sha256)
  cmake_path(GET package FILENAME file)
  set(folder ${PROJECT_BINARY_DIR}/fetched/${file})
  set(archive ${folder}/${file})
  set(${prefix} ${folder} PARENT_SCOPE)
  if(EXISTS ${folder}/complete)
    return()
  endif()

  if(NOT WEFT_FETCH_FROM)
    refuse_without("${name}" ${package} "WEFT_FETCH_FROM is off")
  endif()
  file(MAKE_DIRECTORY ${folder})
  if(WEFT_FETCH_FROM MATCHES "^[a-z]+://")
    set(origin ${WEFT_FETCH_FROM}/${package})
    message(NOTICE "Weft: fetching ${name} from ${origin}")
    file(DOWNLOAD ${origin} ${archive} STATUS status TIMEOUT 300 INACTIVITY_TIMEOUT 30)
    list(POP_FRONT status error)
    if(error)
      refuse_without("${name}" ${package} "${origin} cannot be fetched: ${status}")
    endif()
  else()
    cmake_path(ABSOLUTE_PATH WEFT_FETCH_FROM BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE origin)
    string(APPEND origin /${file})
    if(NOT EXISTS ${origin})
      refuse_without("${name}" ${package} "there is no ${origin}")
    endif()
    file(COPY_FILE ${origin} ${archive})
  endif()
  file(SHA256 ${archive} found)
  if(NOT found STREQUAL sha256)
    refuse_without("${name}" ${package} "${origin} has the checksum ${found} and not ${sha256}")
  endif()

  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${folder})
  file(GLOB contents ${folder}/pkg-*.tar.zst) # a .conda file is a zip of this and the metadata
  if(contents)
    file(ARCHIVE_EXTRACT INPUT ${contents} DESTINATION ${folder})
  endif()
  file(REMOVE ${archive} ${contents})
  file(TOUCH ${folder}/complete)
endfunction()
