// A module for LD_PRELOAD that makes a program load Weft where an RPATH or a full path names another MPI.
//
// mpiexec puts Weft's libraries on LD_LIBRARY_PATH, which covers every other case. The loader takes a library
// that is already loaded for any later request of the same name, so this module loads Weft's first:
// - If the loader has started the program with the other MPI, the module runs the program again, before any
//   constructor, with Weft's libraries in LD_PRELOAD.
// - Before a dlopen, it looks through the file's dependencies and loads those of Weft's that they need.
// A program that asks for no MPI gets none.
//
// The module runs before libc and the sanitizers are initialised, and in containers with any glibc. So it
// links no library, has its own string functions, and makes its system calls through syscall().
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#endif

#pragma weak dlsym
#pragma weak _r_debug

#define EXPORTED __attribute__((visibility("default")))

// Copies, since programs overwrite their environment. Both are lists with colons between.
static char weft_libraries[24 * PATH_MAX];  // WEFT_JOB_LIBRARIES
static char library_path[8 * PATH_MAX];     // LD_LIBRARY_PATH

// Strings

static const char* after_prefix(const char* text, const char* prefix) {
  for (; *prefix; ++prefix, ++text)
    if (*text != *prefix) return NULL;
  return text;
}

static bool equal(const char* a, const char* b) {
  const char* rest = after_prefix(a, b);
  return rest && !*rest;
}

// The first `wanted` in `text`, or else its terminator.
static const char* find(const char* text, char wanted) {
  while (*text && *text != wanted) ++text;
  return text;
}

static const char* file_name(const char* path) {
  const char* name = find(path, '\0');
  while (name > path && name[-1] != '/') --name;
  return name;
}

// A string under construction. What does not fit is cut off.
typedef struct {
  char* bytes;
  size_t capacity, length;
} Text;
#define TEXT_IN(array) ((Text){(array), sizeof(array), 0})

static void append_range(Text* text, const char* start, const char* end) {
  while (start < end && text->length + 1 < text->capacity) text->bytes[text->length++] = *start++;
  text->bytes[text->length] = '\0';
}

static void append(Text* text, const char* more) { append_range(text, more, find(more, '\0')); }

static const char* next_item(const char* list) {
  const char* end = find(list, ':');
  return *end ? end + 1 : end;
}

// The entry that starts with `prefix`, or the null pointer that ends the environment.
static char** find_variable(char** environment, const char* prefix) {
  while (*environment && !after_prefix(*environment, prefix)) ++environment;
  return environment;
}

static void copy_variable(char** environment, const char* prefix, Text copy) {
  const char* entry = *find_variable(environment, prefix);
  if (entry) append(&copy, after_prefix(entry, prefix));
}

// Puts the path of Weft's library with the file name of `other` into `path`. False if Weft has none.
static bool find_weft_library(const char* other, Text path) {
  if (!after_prefix(file_name(other), "lib")) return false;
  for (const char* item = weft_libraries; *item; item = next_item(item)) {
    path.length = 0;
    append_range(&path, item, find(item, ':'));
    if (equal(file_name(path.bytes), file_name(other))) return true;
  }
  return false;
}

// Libraries that the loader has loaded at the start

static char program[PATH_MAX];

static bool is_same_file(const char* a, const char* b) {
  struct stat first, second;
  return syscall(SYS_newfstatat, AT_FDCWD, a, &first, 0) == 0 &&
         syscall(SYS_newfstatat, AT_FDCWD, b, &second, 0) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

// LD_PRELOAD splits at spaces, so a folder with one is opened and named through its descriptor.
static void append_preload(Text* list, const char* path) {
  append(list, ":");
  if (!*find(path, ' ')) {
    append(list, path);
    return;
  }
  char folder[PATH_MAX], digits[12];
  append_range(&TEXT_IN(folder), path, file_name(path));
  char *const end = digits + sizeof digits, *first = end;
  for (long number = syscall(SYS_openat, AT_FDCWD, folder, O_PATH);
       number >= 0 && (first == end || number > 0); number /= 10)
    *--first = (char)('0' + number % 10);
  append(list, "/proc/self/fd/");
  append_range(list, first, end);
  append(list, file_name(path) - 1);
}

// WEFT_JOB_PRELOAD holds the restarted program's path, and then what restart_on_weft() appended to
// LD_PRELOAD, which its children must not inherit. True if this process is that program, and not valgrind's
// launcher.
static bool undo_preload(char** environment, char* preload) {
  const char* const entry = *find_variable(environment, "WEFT_JOB_PRELOAD=");
  char* const appended = entry ? (char*)after_prefix(find(entry, '=') + 1, program) : NULL;
  if (!appended || *appended != ':') return false;
  for (; *preload; ++preload)
    if (equal(preload, appended)) {
      *preload = '\0';
      break;
    }
  *appended = '\0';
  return true;
}

// Returns if the process has no other MPI loaded, or cannot be restarted.
static void restart_on_weft(char** arguments, char** environment, const char* preload) {
  char weft[PATH_MAX];
  const struct link_map* last = NULL;
  for (const struct link_map* map = _r_debug.r_map; map; map = map->l_next)
    if (find_weft_library(map->l_name, TEXT_IN(weft)) && !is_same_file(weft, map->l_name)) last = map;
  if (!last) return;

  // The libraries before MPI's are preloaded too, so that a PMPI tool among them still comes first.
  static char added_entry[32 * PATH_MAX], preload_entry[32 * PATH_MAX];
  Text added = TEXT_IN(added_entry), all = TEXT_IN(preload_entry);
  append(&added, "WEFT_JOB_PRELOAD=");
  append(&added, program);
  const char* const appended = added_entry + added.length;
  for (const struct link_map* map = _r_debug.r_map; map != last->l_next; map = map->l_next)
    if (*find(map->l_name, '/') && !after_prefix(file_name(map->l_name), "vgpreload_"))
      append_preload(&added, find_weft_library(map->l_name, TEXT_IN(weft)) ? weft : map->l_name);
  append(&all, preload);
  append(&all, appended);

  size_t count = 0;
  while (environment[count]) ++count;
  char* entries[count + 2];
  char** next = entries;
  for (; *environment; ++environment)
    if (!after_prefix(*environment, "WEFT_JOB_PRELOAD="))
      *next++ = *environment == preload ? preload_entry : *environment;
  *next++ = added_entry;
  *next = NULL;
#ifdef VALGRIND_CLO_CHANGE
  VALGRIND_CLO_CHANGE("--trace-children=yes");  // or the program would leave valgrind here
#endif
  // Under `ld.so PROGRAM`, the loader has already removed its own arguments.
  if (!after_prefix(file_name(program), "ld-")) syscall(SYS_execve, program, arguments, entries);
}

// glibc passes the arguments of main to every constructor.
__attribute__((constructor)) static void initialise(int count, char** arguments, char** environment) {
  (void)count;
  if (!&_r_debug) return;
  copy_variable(environment, "WEFT_JOB_LIBRARIES=", TEXT_IN(weft_libraries));
  copy_variable(environment, "LD_LIBRARY_PATH=", TEXT_IN(library_path));
  syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
  char* const preload = *find_variable(environment, "LD_PRELOAD=");
  if (preload && !undo_preload(environment, preload)) restart_on_weft(arguments, environment, preload);
}

// AddressSanitizer refuses to start behind any preloaded library, though this one replaces no allocator.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
EXPORTED const char* __asan_default_options(void) { return "verify_asan_link_order=0"; }

// Libraries that are loaded later

// An ELF file, mapped for reading its dynamic section.
typedef struct Object {
  const char* path;
  const struct Object* needed_by;
  const char* image;
  size_t size;
  const ElfW(Dyn) * dynamic, *dynamic_end;
  size_t strings;           // the offset of the string table
  const char* search_path;  // its RPATH or RUNPATH
  const char* soname;
} Object;

static const char* string_of(const Object* object, const ElfW(Dyn) * entry) {
  const size_t offset = object->strings + entry->d_un.d_val;
  return offset < object->size ? object->image + offset : "";
}

static void read_dynamic_section(Object* object) {
  const ElfW(Ehdr)* header = (const void*)object->image;
  if (!after_prefix(object->image, ELFMAG) || header->e_phentsize != sizeof(ElfW(Phdr)) ||
      header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) > object->size)
    return;
  const ElfW(Phdr)* segments = (const void*)(object->image + header->e_phoff);
  const ElfW(Phdr)* end = segments + header->e_phnum;
  for (const ElfW(Phdr)* segment = segments; segment < end; ++segment)
    if (segment->p_type == PT_DYNAMIC && segment->p_offset + segment->p_filesz <= object->size) {
      object->dynamic = (const void*)(object->image + segment->p_offset);
      object->dynamic_end = object->dynamic + segment->p_filesz / sizeof(ElfW(Dyn));
    }
  for (const ElfW(Dyn)* entry = object->dynamic; entry < object->dynamic_end; ++entry)
    for (const ElfW(Phdr)* segment = segments; entry->d_tag == DT_STRTAB && segment < end; ++segment)
      if (segment->p_type == PT_LOAD && entry->d_un.d_ptr - segment->p_vaddr < segment->p_filesz)
        object->strings = segment->p_offset + entry->d_un.d_ptr - segment->p_vaddr;
  for (const ElfW(Dyn)* entry = object->dynamic; entry < object->dynamic_end; ++entry)
    if (entry->d_tag == DT_RPATH || entry->d_tag == DT_RUNPATH)
      object->search_path = string_of(object, entry);
    else if (entry->d_tag == DT_SONAME)
      object->soname = string_of(object, entry);
}

// `image` is null if the file cannot be read.
static void map_object(Object* object, const char* path, const Object* needed_by) {
  *object = (Object){.path = path, .needed_by = needed_by, .search_path = "", .soname = ""};
  const long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return;
  const long size = syscall(SYS_lseek, file, 0L, SEEK_END);
  const long address =
      size < (long)sizeof(ElfW(Ehdr)) ? -1 : syscall(SYS_mmap, NULL, size, PROT_READ, MAP_PRIVATE, file, 0L);
  syscall(SYS_close, file);
  if (address == -1) return;
  object->image = (const char*)address;  // NOLINT(performance-no-int-to-ptr)
  object->size = (size_t)size;
  read_dynamic_section(object);
}

static void unmap_object(const Object* object) {
  if (object->image) syscall(SYS_munmap, object->image, object->size);
}

// Looks for `name` in `folders`, where $ORIGIN stands for the folder of the file `origin`.
static bool search(const char* name, const char* folders, const char* origin, Text path) {
  for (; *folders; folders = next_item(folders)) {
    const char* rest = after_prefix(folders, "$ORIGIN");
    if (!rest) rest = after_prefix(folders, "${ORIGIN}");
    path.length = 0;
    if (rest) append_range(&path, origin, file_name(origin));
    append_range(&path, rest ? rest : folders, find(folders, ':'));
    append(&path, "/");
    append(&path, name);
    if (syscall(SYS_faccessat, AT_FDCWD, path.bytes, F_OK) == 0) return true;
  }
  return false;
}

// The system's own folders are not searched, as the libraries there have no RPATH.
static bool locate(const char* name, const Object* needed_by, Text path) {
  if (*find(name, '/')) {
    append(&path, name);
    return true;
  }
  for (; needed_by; needed_by = needed_by->needed_by)
    if (search(name, needed_by->search_path, needed_by->path, path)) return true;
  return search(name, library_path, "", path);
}

static int has_name(struct dl_phdr_info* loaded, size_t size, void* name) {
  (void)size;
  return equal(loaded->dlpi_name, name) || equal(file_name(loaded->dlpi_name), name);
}

typedef void* Dlopen(const char* file, int flags);

// One walk through the dependencies of a file.
typedef struct {
  Dlopen* real_dlopen;
  unsigned seen[1024];  // hashes of the names that have been looked at
  size_t seen_count;
} Walk;

static bool is_first_visit(Walk* walk, const char* name) {
  unsigned hash = 0;
  for (; *name; ++name) hash = hash * 65599 + (unsigned char)*name;
  for (size_t i = 0; i < walk->seen_count; ++i)
    if (walk->seen[i] == hash) return false;
  if (walk->seen_count == sizeof walk->seen / sizeof hash) return false;
  walk->seen[walk->seen_count++] = hash;
  return true;
}

// RTLD_LOCAL leaves the order in which symbols are looked up as the program's own dlopen makes it.
static void load_weft_for(Walk* walk, const char* name, const Object* needed_by) {
  char path[PATH_MAX];
  if (!is_first_visit(walk, name) || dl_iterate_phdr(has_name, (void*)name)) return;
  if (find_weft_library(name, TEXT_IN(path))) {
    walk->real_dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  } else if (locate(name, needed_by, TEXT_IN(path))) {
    Object object;
    map_object(&object, path, needed_by);
    for (const ElfW(Dyn)* entry = object.dynamic; entry < object.dynamic_end; ++entry)
      if (entry->d_tag == DT_NEEDED) load_weft_for(walk, string_of(&object, entry), &object);
    unmap_object(&object);
  }
}

// As find_weft_library(), for the argument of a dlopen. MPICH and Open MPI both have a libmpi.so, so a path
// is judged by its file's soname, and the bare name by what is loaded.
static bool find_weft_library_to_open(const char* file, Text path) {
  if (!after_prefix(file_name(file), "libmpi")) return find_weft_library(file, path);
  Object object;
  map_object(&object, *find(file, '/') ? file : "", NULL);
  const bool is_known = find_weft_library(object.soname, path);
  unmap_object(&object);
  const bool means_open_mpi =
      equal(file_name(file), "libmpi.so") && dl_iterate_phdr(has_name, "libmpi.so.40");
  return is_known || find_weft_library(means_open_mpi ? "libmpi.so.40" : file, path);
}

EXPORTED bool weft_has_deep_binding;  // for fortran/sentinels.cpp

// Null if dlopen is to go on with `file`. Otherwise the handle of Weft's library of that name.
__attribute__((noinline)) static void* prepare_dlopen(Dlopen* real_dlopen, const char* file, int flags) {
  char path[PATH_MAX];
  if (flags & RTLD_DEEPBIND) __atomic_store_n(&weft_has_deep_binding, true, __ATOMIC_RELAXED);
  if (find_weft_library_to_open(file, TEXT_IN(path))) return real_dlopen(path, flags);
  if (flags & RTLD_NOLOAD) return NULL;
  Walk walk;
  walk.real_dlopen = real_dlopen;
  walk.seen_count = 0;
  Object executable;
  map_object(&executable, program, NULL);
  load_weft_for(&walk, file, &executable);
  unmap_object(&executable);
  return NULL;
}

// The real dlopen finds its caller's RUNPATH and $ORIGIN by its return address, so it must be reached by a
// tail call. GCC makes one at -O2.
EXPORTED void* dlopen(const char* file, int flags) {
  Dlopen* const real_dlopen = (Dlopen*)dlsym(RTLD_NEXT, "dlopen");
  void* const handle = file && *weft_libraries ? prepare_dlopen(real_dlopen, file, flags) : NULL;
  if (handle) return handle;
#if __has_attribute(musttail)
  __attribute__((musttail))
#endif
  return real_dlopen(file, flags);
}
