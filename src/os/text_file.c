#include "os/text_file.h"

#include "base/mem.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { FILE_BYTES_MAX = 1024 * 1024 };

bool text_file_read(const char *path, char **out, struct error *err) {
    FILE *file = fopen(path, "rbe");
    if (file == NULL) return error_errno(err, errno, "open %s", path);
    AUTO_FREE char *text = mem_alloc_raw(FILE_BYTES_MAX + 1);
    size_t size = fread(text, 1, FILE_BYTES_MAX + 1, file);
    int failure = ferror(file) ? errno : 0;
    (void)fclose(file);
    if (failure != 0) return error_errno(err, failure, "read %s", path);
    if (size > FILE_BYTES_MAX) return error_set(err, ERR_LIMIT, "%s is larger than 1 MiB", path);
    text[size] = '\0';
    if (strlen(text) < size) {
        return error_set(err, ERR_INVALID, "%s is UTF-16 or binary: save it as UTF-8", path);
    }
    *out = TAKE(text);
    return true;
}
