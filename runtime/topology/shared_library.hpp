// A vendor's library, loaded at run time so that libferry links none.
#pragma once

#include <dlfcn.h>

namespace ferry {

// Never unloaded: drivers leave threads and exit handlers behind.
class SharedLibrary {
 public:
  explicit SharedLibrary(const char* name) : handle_(dlopen(name, RTLD_LAZY | RTLD_LOCAL)) {}

  // Null if the library or the function is missing.
  template <typename Function>
  Function* find(const char* name) const {
    return handle_ == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(handle_, name));
  }

 private:
  void* handle_;
};

}  // namespace ferry
