// A shared library that is loaded on demand. It is never unloaded, since it may leave threads or handlers.
#pragma once

#include <dlfcn.h>

#include "base/error.hpp"

namespace weft::os {

class LoadedLibrary {
 public:
  // Converts to any function pointer.
  struct Function {
    void* address;
    template <class Signature>
    operator Signature*() const {
      return reinterpret_cast<Signature*>(address);
    }
  };

  // `package` tells the user what to install. This and required() throw an Error that says so.
  LoadedLibrary(const char* name, const char* package)
      : name_(name), package_(package), handle_(::dlopen(name, RTLD_NOW)) {
    if (!handle_) fail(ErrorClass::other, "{} (it is part of {})", ::dlerror(), package);
  }

  Function optional(const char* function) const { return {::dlsym(handle_, function)}; }
  Function required(const char* function) const {
    if (const Function found = optional(function); found.address) return found;
    fail(ErrorClass::other, "{} has no {}: Weft needs a later version of {}", name_, function, package_);
  }

 private:
  const char *name_, *package_;
  void* handle_;
};

}  // namespace weft::os
