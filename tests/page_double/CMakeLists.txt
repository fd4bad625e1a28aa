# For clangd and clang-tidy. scripts/test-aarch64 compiles the file itself, since each program's link needs it.
add_library(page_double OBJECT EXCLUDE_FROM_ALL pages.c)
