#include "os/openssl.h"

#include "os/library.h"

#include <pthread.h>
#include <string.h>

#define SYMBOL(name) {#name, &openssl.name},

struct openssl_functions openssl;
static struct error load_error;

static void load(void) {
    const struct library_symbol symbols[] = {OPENSSL_FUNCTIONS(SYMBOL)};
    const char *name = "libssl.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION);
    if (library_load(name, symbols, COUNT_OF(symbols), &load_error)) load_error.code = ERR_NONE;
}

bool openssl_load(struct error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CHECK(pthread_once(&once, load) == 0);
    if (load_error.code != ERR_NONE) *err = load_error;
    return load_error.code == ERR_NONE;
}

unsigned long openssl_take_error(void) {
    unsigned long code = openssl.ERR_get_error();
    openssl.ERR_clear_error();
    return code;
}

const char *openssl_reason(unsigned long code) {
    if (ERR_SYSTEM_ERROR(code)) return strerror(ERR_GET_REASON(code));
    return openssl.ERR_reason_error_string(code) ?: "an unknown error";
}
