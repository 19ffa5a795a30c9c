/* Works out which offsets are lost, from the sound batches that verify.c has found. */
#include "repair/internal.h"

#include <stdlib.h>

void image_add_losses_of(struct image *image, const struct image_blob *blob,
                         const struct blob_use *use) {
    const struct extent *extent = &use->extent;
    struct blob_place place = {extent->start_pos, extent->offsets.start};
    ARRAY_EACH(run, &blob->runs) {
        if (run->end_pos <= place.pos || run->start_pos >= extent->end_pos) continue;
        if (run->start_pos > place.pos) {
            image_add_loss(image, use->log,
                           (struct offset_range){place.offset, run->offsets.start});
        }
        place = (struct blob_place){run->end_pos, run->offsets.end};
    }
    if (place.pos >= extent->end_pos) return;
    image_add_loss(image, use->log, (struct offset_range){place.offset, extent->offsets.end});
}

static int compare_losses(const void *left, const void *right) {
    const struct loss *a = left;
    const struct loss *b = right;
    if (a->log != b->log) return image_compare_logs(a->log, b->log);
    return (a->offsets.start > b->offsets.start) - (a->offsets.start < b->offsets.start);
}

/* Leaves out what had been deleted anyway, and joins neighbours. */
void image_settle_losses(struct image *image) {
    size_t count = 0;
    ARRAY_EACH(loss, &image->losses) {
        if (loss->log->topic == NULL) continue;
        loss->offsets.start = MAX(loss->offsets.start, loss->log->state.offsets.start);
        if (loss->offsets.start < loss->offsets.end) image->losses.items[count++] = *loss;
    }
    image->losses.count = count;
    if (count > 1) qsort(image->losses.items, count, sizeof(struct loss), compare_losses);
    count = 0;
    ARRAY_EACH(loss, &image->losses) {
        struct loss *last = count == 0 ? NULL : &image->losses.items[count - 1];
        if (last != NULL && last->log == loss->log && last->offsets.end >= loss->offsets.start &&
            loss->offsets.end != INT64_MAX) {
            last->offsets.end = MAX(last->offsets.end, loss->offsets.end);
        } else {
            image->losses.items[count++] = *loss;
        }
    }
    image->losses.count = count;
}
