// The library that library_watch.hpp loads. Only its entry in the dynamic linker's list is used.
const char weft_link_marker = 0;
