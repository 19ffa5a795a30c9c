#include "store/space.h"

#include "base/logger.h"
#include "base/metrics.h"

void space_init(struct space *space, struct disk *disk, const char *dir, int64_t reserve_bytes) {
    *space = (struct space){
        .disk = disk,
        .dir = dir,
        .reserve_path = mem_format("%s/reserve", dir),
        .reserve_bytes = reserve_bytes,
    };
}

void space_deinit(struct space *space) {
    mem_free(TAKE(space->reserve_path));
}

void space_give_up_reserve(struct space *space) {
    struct error err;
    if (!disk_remove(space->disk, space->reserve_path, &err)) logger_warn("%s", err.text);
    space->has_reserve = false;
}

/* Returns how much more of the disk the file takes now. An earlier run may have left some of it. */
static int64_t make_reserve(struct space *space, int64_t spare_bytes) {
    AUTO(file) *file = NULL;
    struct error err;
    uint64_t size = 0;
    if (!disk_open(space->disk, space->reserve_path, FILE_CREATE, &file, &err)) return 0;
    if (!file_size(file, &size, &err)) return 0;
    int64_t lacking_bytes = space->reserve_bytes - (int64_t)size;
    if (lacking_bytes > 0 && lacking_bytes > spare_bytes) return 0;
    uint64_t wanted = (uint64_t)space->reserve_bytes;
    if (lacking_bytes < 0 && !file_truncate(file, wanted, &err)) return 0;
    space->has_reserve = wanted == 0 || file_allocate(file, wanted, &err);
    return space->has_reserve ? lacking_bytes : 0;
}

static void report(struct space *space, int64_t admit_bytes, enum error_code write_failure) {
    bool is_refusing = admit_bytes <= 0;
    if (is_refusing == space->is_refusing) return;
    space->is_refusing = is_refusing;
    if (!is_refusing) {
        logger_info("the disk of %s has room again; produce requests are accepted", space->dir);
    } else if (write_failure != ERR_NONE && write_failure != ERR_NO_SPACE) {
        logger_error("writes to %s fail; produce requests are refused until they work", space->dir);
    } else {
        logger_error("the disk of %s is full, but for disk.reserve.bytes (%" PRId64 "); produce "
                     "requests are refused until topics, records or other files are deleted",
                     space->dir, space->reserve_bytes);
    }
}

/* Bytes pass from admitted, to a tail, to the disk. Measuring in that order misses none. */
void space_update(struct space *space, const struct blob_table *blobs,
                  enum error_code write_failure) {
    int64_t admitted_bytes = space->admitted_bytes;
    size_t unwritten_bytes = blob_table_tail_bytes(blobs);
    struct disk_space measured;
    struct error err;
    if (!disk_space(space->disk, space->dir, &measured, &err)) {
        logger_warn("%s", err.text);
        return;
    }
    space->free_bytes = measured.free_bytes;
    space->total_bytes = measured.total_bytes;

    int64_t free_bytes = (int64_t)MIN(measured.free_bytes, INT64_MAX / 2);
    int64_t admit_bytes = free_bytes - (int64_t)unwritten_bytes - space->reserve_bytes / 4;
    if (write_failure == ERR_NO_SPACE || free_bytes < space->reserve_bytes / 16) {
        space_give_up_reserve(space);
    } else if (!space->has_reserve) {
        admit_bytes -= make_reserve(space, admit_bytes);
    }
    if (!space->has_reserve || write_failure != ERR_NONE) admit_bytes = 0;
    space->admitted_bytes_max = admitted_bytes + admit_bytes;
    report(space, admit_bytes, write_failure);
}

static int64_t allowance_bytes(const struct space *space) {
    return space->admitted_bytes_max - space->admitted_bytes;
}

bool space_admit(struct space *space, size_t size) {
    if (allowance_bytes(space) <= 0) {
        space->refusal_count++;
        return false;
    }
    space->admitted_bytes += (int64_t)size;
    return true;
}

bool space_take(struct space *space, size_t size) {
    return allowance_bytes(space) >= (int64_t)size && space_admit(space, size);
}

void space_write_metrics(struct space *space, struct writer *page) {
    metrics_gauge(page, "varve_disk_free_bytes", "Free space on the data directory's disk.",
                  (double)space->free_bytes);
    metrics_gauge(page, "varve_disk_size_bytes", "The size of the data directory's disk.",
                  (double)space->total_bytes);
    metrics_gauge(page, "varve_disk_full", "1 while produce requests are refused for the disk.",
                  allowance_bytes(space) <= 0);
    metrics_counter(page, "varve_disk_refused_batches_total", "Batches refused for the disk.",
                    (double)space->refusal_count);
}
