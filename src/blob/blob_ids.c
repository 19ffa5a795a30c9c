#include "blob/blob_ids.h"

#include "base/ids.h"

void blob_ids_sort(struct blob_ids *ids) {
    ids_sort(ids->items, ids->count);
}

bool blob_ids_have(const struct blob_ids *sorted, uint64_t id) {
    return ids_have(sorted->items, sorted->count, id);
}
