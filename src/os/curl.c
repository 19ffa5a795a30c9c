#include "os/curl.h"

#include "os/library.h"

#include <pthread.h>

#define SYMBOL(name) {"curl_" #name, &curl.name},

struct curl_functions curl;
static struct error load_error;

static void load(void) {
    const struct library_symbol symbols[] = {CURL_FUNCTIONS(SYMBOL)};
    if (!library_load("libcurl.so.4", symbols, COUNT_OF(symbols), &load_error)) return;
    CURLcode code = curl.global_init(CURL_GLOBAL_DEFAULT);
    if (code != CURLE_OK) {
        error_fill(&load_error, ERR_UNSUPPORTED, "start libcurl: %s", curl.easy_strerror(code));
    }
}

bool curl_load(struct error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CHECK(pthread_once(&once, load) == 0);
    if (load_error.code != ERR_NONE) *err = load_error;
    return load_error.code == ERR_NONE;
}
