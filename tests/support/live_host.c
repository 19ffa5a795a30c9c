#include "support/live_host.h"

#include "base/mem.h"
#include "support/test.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

void live_host_init(struct live_host *live) {
    const char *parent = getenv("TMPDIR");
    live->dir = mem_format("%s/varve-test-XXXXXX", parent == NULL ? "/tmp" : parent);
    require(mkdtemp(live->dir) != NULL);
    assert_ok(real_host_open(&(struct real_host_options){.loop_count = 2}, &live->host, &err));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    return remove(path);
}

void live_host_deinit(struct live_host *live) {
    real_host_close(&live->host);
    require(nftw(live->dir, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0);
    mem_free(TAKE(live->dir));
}

int live_host_setup(void **state) {
    *state = MEM_NEW(struct live_host);
    live_host_init(*state);
    return 0;
}

int live_host_teardown(void **state) {
    live_host_deinit(*state);
    mem_free(*state);
    return 0;
}
