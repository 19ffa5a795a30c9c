/* Several buffers that are filled as if they were one. */
#pragma once

#include "base/bytes.h"

struct scatter_piece {
    uint8_t *data;
    size_t size;
};

struct scatter {
    const struct scatter_piece *items;
    size_t count;
};

/* `content` must end within the pieces. */
void scatter_write(struct scatter scatter, size_t pos, struct bytes content);
