#include "os/library.h"

#include <dlfcn.h>
#include <string.h>

bool library_load(const char *name, const struct library_symbol *symbols, size_t count,
                  struct error *err) {
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) return error_set(err, ERR_UNSUPPORTED, "install %s: %s", name, dlerror());
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (address == NULL) {
            return error_set(err, ERR_UNSUPPORTED, "%s is too old: it lacks %s", name,
                             symbols[i].name);
        }
        memcpy(symbols[i].target, &address, sizeof address);
    }
    return true;
}
