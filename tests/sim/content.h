/* The bytes of one simulated file: what the page cache holds, what the disk holds, and every state
 * in between that a power cut could leave (D1 of os/disk.h). Pages are shared between copies, and
 * pages of zeros take no memory. A zeroed value is an empty file. */
#pragma once

#include "base/array.h"
#include "support/test.h"

enum { SIM_SECTOR_BYTES = 512 };

struct sim_pages {
    ARRAY_FIELDS(struct sim_page *); /* NULL, or past the end, for zeros. */
    uint64_t size;
};

struct sim_page_write {
    size_t index;
    struct sim_page *page;
};

struct sim_content {
    struct sim_pages cached;
    struct sim_pages durable;
    ARRAY(struct sim_page_write) unsynced_writes;
    ARRAY(uint64_t) unsynced_sizes;
    ARRAY(size_t) forgotten_pages; /* Cached, not on the disk, and no longer due to be written. */
};

void sim_content_deinit(struct sim_content *content);
struct sim_content sim_content_copy(const struct sim_content *content);

size_t sim_content_read(const struct sim_content *content, uint64_t pos, void *out, size_t size);
void sim_content_write(struct sim_content *content, uint64_t pos, struct bytes bytes);
void sim_content_resize(struct sim_content *content, uint64_t size);
void sim_content_sync(struct sim_content *content);

/* What Linux does when it cannot write pages back: it marks them clean. They can still be read
 * until they are evicted, but only a new write gets them to the disk. */
void sim_content_fail_sync(struct sim_content *content, struct prng *prng);
void sim_content_evict_forgotten(struct sim_content *content);

/* Each unsynced change reaches the disk with a chance of `kept_percent`. */
void sim_content_cut_power(struct sim_content *content, struct prng *prng, int kept_percent);
