#include "base/scatter.h"

#include "base/check.h"
#include "base/mem.h"

void scatter_write(struct scatter scatter, size_t pos, struct bytes content) {
    for (size_t i = 0; content.size > 0; i++) {
        CHECK(i < scatter.count);
        struct scatter_piece piece = scatter.items[i];
        if (pos < piece.size) {
            size_t size = MIN(piece.size - pos, content.size);
            mem_copy(piece.data + pos, content.data, size);
            content = bytes_from(content, size);
        }
        pos -= MIN(pos, piece.size);
    }
}
