#include "admin/console/files.h"

const struct console_file *console_file_find(struct bytes path) {
    for (size_t i = 0; i < CONSOLE_FILE_COUNT; i++) {
        if (bytes_equal(path, bytes_of(CONSOLE_FILES[i].path))) return &CONSOLE_FILES[i];
    }
    return NULL;
}
