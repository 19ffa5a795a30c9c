/* FUZZ_TARGET names the target. With FUZZ_SEEDS, the program only writes its seeds to that folder.
 * With neither, it lists the targets. */
#include "base/crc32c.h"
#include "base/map.h"
#include "fuzz/targets/target.h"
#include "support/sample_broker.h"

#include <stdio.h>
#include <stdlib.h>

static const struct fuzz_target *const targets[] = {
    &message_target,   &request_target,   &batch_target, &coordinator_target, &sasl_target,
    &journal_target,   &log_state_target, &index_target, &catalog_target,     &history_target,
    &directory_target, &settings_target,  &s3_target,    &http_target,        &cluster_target,
};

static const struct fuzz_target *chosen;

struct seeds {
    const char *dir;
    size_t count;
};

void seeds_add(struct seeds *seeds, struct bytes seed) {
    AUTO_FREE char *path = mem_format("%s/seed-%zu", seeds->dir, seeds->count++);
    FILE *file = fopen(path, "wbe");
    CHECK(file != NULL && (seed.size == 0 || fwrite(seed.data, seed.size, 1, file) == 1));
    CHECK(fclose(file) == 0);
}

void seeds_add_tagged(struct seeds *seeds, uint8_t tag, struct bytes seed) {
    AUTO(writer) out = {0};
    writer_u8(&out, tag);
    writer_bytes(&out, seed);
    seeds_add(seeds, writer_result(&out));
}

void seeds_add_envelope(struct seeds *seeds, uint8_t tag, struct bytes envelope) {
    seeds_add_tagged(seeds, tag, bytes_slice(envelope, 0, envelope.size - sizeof(uint32_t)));
}

unsigned fuzz_take_tag(struct bytes *input, unsigned count) {
    if (input->size == 0) return 0;
    unsigned tag = input->data[0] % count;
    *input = bytes_from(*input, 1);
    return tag;
}

struct bytes fuzz_take_part(struct bytes *input) {
    struct reader in = reader_of(*input);
    size_t size = reader_u16(&in);
    struct bytes part = bytes_slice(*input, in.pos, MIN(size, reader_left(&in)));
    *input = bytes_from(*input, in.pos + part.size);
    return part;
}

void fuzz_put_part(struct writer *out, struct bytes part) {
    CHECK(part.size <= UINT16_MAX);
    writer_u16(out, (uint16_t)part.size);
    writer_bytes(out, part);
}

struct bytes fuzz_copy(struct bytes input) {
    uint8_t *copy = mem_alloc_raw(input.size);
    mem_copy(copy, input.data, input.size);
    return bytes_at(copy, input.size);
}

struct bytes fuzz_seal(struct bytes input) {
    size_t size = input.size + sizeof(uint32_t);
    struct writer out = writer_over(mem_alloc_raw(size), size);
    writer_bytes(&out, input);
    writer_u32(&out, crc32c(input));
    return bytes_at(out.data, size);
}

static struct fuzz_blob {
    struct blob_handle handle;
    UT_hash_handle hh;
} * blobs;

static void release_blob(struct blob_handle *handle) {
    struct fuzz_blob *blob = CONTAINER_OF(handle, struct fuzz_blob, handle);
    CHECK(blobs != NULL);
    HASH_DEL(blobs, blob);
    mem_free(blob);
}

static struct blob_handle *resolve(struct blob_resolver *resolver, uint64_t id) {
    struct fuzz_blob *blob = NULL;
    MAP_FIND(blobs, &id, blob);
    if (blob != NULL) return blob_handle_ref(&blob->handle);
    blob = MEM_NEW(struct fuzz_blob);
    blob->handle = (struct blob_handle){.id = id, .release = release_blob};
    refcount_init(&blob->handle.refs);
    MAP_ADD(blobs, handle.id, blob);
    return &blob->handle;
}

struct blob_resolver *fuzz_blobs(void) {
    static struct blob_resolver resolver = {resolve};
    return &resolver;
}

struct sim_volume *fuzz_sample_volume(void) {
    static struct sim_volume *volume;
    if (volume != NULL) return volume;
    AUTO(sample_broker) *sample = sample_broker_new(1, NULL);
    sample_broker_fill(sample);
    return volume = sample_broker_kill(sample);
}

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer's signature.
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    logger_set_level(LOGGER_OFF);
    setenv("CMOCKA_TEST_ABORT", "1", 1); /* So that libFuzzer keeps the input. */
    const char *name = getenv("FUZZ_TARGET");
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (name == NULL) puts(targets[i]->name);
        if (name != NULL && strcmp(name, targets[i]->name) == 0) chosen = targets[i];
    }
    if (name == NULL) exit(EXIT_SUCCESS);
    if (chosen == NULL) {
        fprintf(stderr, "there is no target %s\n", name);
        exit(EXIT_FAILURE);
    }
    struct seeds seeds = {getenv("FUZZ_SEEDS")};
    if (seeds.dir == NULL) return 0;
    chosen->write_seeds(&seeds);
    exit(seeds.count > 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    chosen->run(bytes_at(data, size));
    return 0;
}
