// fmt's few non-template functions are compiled here, once. Everything else includes only <fmt/core.h>,
// which builds much faster, and the library needs no libfmt at run time.
// Numbers in messages follow no locale, which also keeps the C++ library's locales out of start-up.
#define FMT_STATIC_THOUSANDS_SEPARATOR ','
#include <fmt/format-inl.h>

// fmt's headers declare these as extern templates, and an unoptimised build calls them.
namespace fmt::detail {
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);
}  // namespace fmt::detail
