/* A libFuzzer target. All are in one program, where FUZZ_TARGET chooses among them.
 *
 * A target puts the checksums on its input itself, or they would stop nearly all of it. Its seeds
 * come from the project's own encoders, so they never fall behind the formats. */
#pragma once

#include "base/envelope.h"
#include "log/extent.h"

struct seeds;

struct fuzz_target {
    const char *name;
    void (*run)(struct bytes input);
    void (*write_seeds)(struct seeds *seeds);
};

void seeds_add(struct seeds *seeds, struct bytes seed);

/* Most targets choose a parser by their first byte. */
void seeds_add_tagged(struct seeds *seeds, uint8_t tag, struct bytes seed);

/* The same for an envelope, which loses its CRC. */
void seeds_add_envelope(struct seeds *seeds, uint8_t tag, struct bytes envelope);

/* Takes the first byte off `input`, and gives it modulo `count`. */
unsigned fuzz_take_tag(struct bytes *input, unsigned count);

/* A list of parts, each after a 16-bit size. The last may be cut short. */
struct bytes fuzz_take_part(struct bytes *input);
void fuzz_put_part(struct writer *out, struct bytes part);

/* Copies, for bytes_free or AUTO(bytes), in memory of the exact size. The second adds a CRC. */
struct bytes fuzz_copy(struct bytes input);
struct bytes fuzz_seal(struct bytes input);
static inline void bytes_cleanup(struct bytes *bytes) {
    bytes_free(bytes);
}

/* Gives one handle for each id that is in use. */
struct blob_resolver *fuzz_blobs(void);

/* What support/sample_broker.h leaves after a kill. It lasts as long as the process. */
struct sim_volume *fuzz_sample_volume(void);

extern const struct fuzz_target message_target, request_target, batch_target, coordinator_target,
    sasl_target, journal_target, log_state_target, index_target, catalog_target, history_target,
    directory_target, settings_target, s3_target, http_target, cluster_target;
