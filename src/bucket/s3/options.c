#include "bucket/s3/options.h"

#include <string.h>

const char *s3_option(const struct s3_options *options, const char *setting, const char *variable) {
    if (s3_is_set(setting)) return setting;
    size_t size = strlen(variable);
    for (char *const *each = options->environment; each != NULL && *each != NULL; each++) {
        if (strncmp(*each, variable, size) != 0 || (*each)[size] != '=') continue;
        return (*each)[size + 1] == '\0' ? NULL : *each + size + 1;
    }
    return NULL;
}

bool s3_is_token(const char *text) {
    while (*text > ' ' && *text < 0x7f) text++;
    return *text == '\0';
}
