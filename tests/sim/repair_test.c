/* Verify and repair, on a directory that is damaged at random, and interrupted at each step. */
#include "repair/image.h"
#include "support/sample_broker.h"

#include <stdio.h>
#include <stdlib.h>

struct original {
    struct sim_volume *volume;
    struct sample_logs logs;
};

static void original_cleanup(struct original *original) {
    sim_volume_free(original->volume);
    sample_logs_cleanup(&original->logs);
}

static struct original make_original(uint64_t seed) {
    struct original original = {0};
    AUTO(sample_broker) *sample = sample_broker_new(seed, NULL);
    sample_broker_fill(sample);
    assert_ok(sample_broker_read(sample, &original.logs, &err));
    original.volume = sample_broker_kill(sample);
    return original;
}

static bool verify(struct sample_broker *sample, struct image **out, struct error *err) {
    return image_open(&(struct image_options){sample->sim->host, SAMPLE_DIR}, out, err) &&
           ((*out)->has_unfinished_repair || image_verify(*out, err));
}

static bool repair(struct image *image, struct error *err) {
    uint32_t number = 0;
    if (image->has_unfinished_repair) return image_finish_repair(image, &number, err);
    return image->damages.count == 0 || image_repair(image, BYTES_LITERAL("report"), &number, err);
}

static bool is_same_log(const struct sample_log *log, const char *topic, const char *snapshot,
                        int32_t partition) {
    return strcmp(log->topic, topic) == 0 && strcmp(log->snapshot, snapshot ?: "") == 0 &&
           log->partition == partition;
}

static const struct sample_log *find_log(const struct sample_logs *logs,
                                         const struct sample_log *wanted) {
    ARRAY_EACH(log, logs) {
        if (is_same_log(log, wanted->topic, wanted->snapshot, wanted->partition)) return log;
    }
    return NULL;
}

static bool has_batch(const struct sample_log *log, const struct sample_batch *wanted) {
    ARRAY_EACH(batch, log) {
        if (batch->start == wanted->start && batch->crc == wanted->crc) return true;
    }
    return false;
}

/* The losses as logs, with a range in place of each batch. A lost snapshot has no topic. */
static struct sample_logs copy_losses(const struct image *image) {
    struct sample_logs losses = {0};
    ARRAY_EACH(loss, &image->losses) {
        struct sample_log *log = ARRAY_PUSH(&losses);
        *log = (struct sample_log){arena_format(&losses.arena, "%s", loss->log->topic),
                                   arena_format(&losses.arena, "%s", loss->log->snapshot ?: ""),
                                   loss->log->partition};
        *ARRAY_PUSH(log) = (struct sample_batch){loss->offsets.start, loss->offsets.end};
    }
    ARRAY_EACH(note, &image->notes) {
        char name[64];
        if (sscanf(*note, "Snapshot %63s is lost", name) != 1) continue;
        *ARRAY_PUSH(&losses) = (struct sample_log){"", arena_format(&losses.arena, "%s", name)};
    }
    return losses;
}

static bool is_reported(const struct sample_logs *losses, const struct sample_log *log,
                        const struct sample_batch *batch) {
    ARRAY_EACH(loss, losses) {
        if (is_same_log(log, loss->topic, loss->snapshot, loss->partition) &&
            loss->items[0].start <= batch->start && batch->end <= loss->items[0].end) {
            return true;
        }
    }
    return false;
}

/* Gives how many batches of the topics are gone. `may_lose_names` is for damage to a database. */
static size_t compare(const struct sample_logs *before, const struct sample_logs *after,
                      const struct sample_logs *losses, bool may_lose_names) {
    size_t lost_count = 0;
    ARRAY_EACH(log, before) {
        if (strcmp(log->topic, "scratch") == 0) continue;
        if (find_log(losses, &(struct sample_log){"", log->snapshot}) != NULL) continue;
        const struct sample_log *now = find_log(after, log);
        if (now == NULL && !may_lose_names)
            test_fail("%s is gone from '%s'", log->topic, log->snapshot);
        if (now == NULL && log->snapshot[0] != 0) continue;
        ARRAY_EACH(batch, log) {
            bool is_kept = now != NULL && has_batch(now, batch);
            ARRAY_EACH(other, after) is_kept |= now == NULL && has_batch(other, batch);
            if (is_kept == is_reported(losses, log, batch)) {
                test_fail("offset %" PRId64 " of %s-%d in '%s' is %s", batch->start, log->topic,
                          log->partition, log->snapshot,
                          is_kept ? "there, but said to be lost" : "lost without a word");
            }
            lost_count += !is_kept && log->snapshot[0] == 0;
        }
        if (now == NULL || may_lose_names) continue;
        ARRAY_EACH(batch, now) require(has_batch(log, batch));
    }
    return lost_count;
}

/* The broker must start, serve every log and take appends, and then be sound still. */
static size_t check_served(struct sample_broker *sample, const struct original *original,
                           const struct sample_logs *losses, bool may_lose_names) {
    AUTO(sample_logs) after = {0};
    assert_ok(sample_broker_start(sample, &err));
    assert_ok(sample_broker_read(sample, &after, &err));
    size_t lost_count = compare(&original->logs, &after, losses, may_lose_names);
    ARRAY_EACH(log, &after) {
        if (log->snapshot[0] == 0) sample_broker_append(sample, log->topic, log->partition);
    }
    sim_volume_free(sample_broker_kill(sample));
    AUTO(image) *image = NULL;
    assert_ok(verify(sample, &image, &err));
    ARRAY_EACH(damage, &image->damages) test_fail("%s: %s", damage->place, damage->cause);
    return lost_count;
}

static void verifying_a_sound_directory_finds_and_writes_nothing(void **state) {
    AUTO(original) original = make_original(test_seed());
    AUTO(sample_broker) *sample = sample_broker_new(test_seed(), original.volume);
    AUTO(image) *image = NULL;
    assert_ok(verify(sample, &image, &err));
    assert_int_equal(image->damages.count + image->losses.count, 0);
    require(image->checked_blob_count > 4 && image->records.count > 50);
    assert_int_equal(sample->sim->disk.written_bytes + sample->sim->disk.sync_count, 0);
}

static void damage_and_repair(const struct original *original, uint64_t seed, size_t *found_count) {
    struct prng prng = {seed};
    AUTO(sample_broker) *sample = sample_broker_new(seed, original->volume);
    unsigned kind = (unsigned)prng_next(&prng);
    uint32_t pos = (uint32_t)prng_next(&prng);
    if (prng_chance(&prng, 30)) pos = pos % 20 * 4096 + pos / 4096 % 128; /* Where headers are. */
    const char *path =
        sample_broker_damage(sample, prng_next(&prng), kind, pos, (uint32_t)prng_next(&prng));
    if (getenv("SIM_TRACE") != NULL) fprintf(stderr, "%s, kind %u, pos %u\n", path, kind % 8, pos);
    AUTO(image) *image = NULL;
    assert_ok(verify(sample, &image, &err));
    AUTO(sample_logs) losses = copy_losses(image);
    *found_count += image->damages.count > 0;
    assert_ok(repair(image, &err));
    image_close(TAKE(image));
    size_t lost_count = check_served(sample, original, &losses, strstr(path, ".db") != NULL);
    if (strstr(path, ".index") != NULL || strstr(path, "catalog") != NULL) require(lost_count == 0);
    /* One bad byte costs a batch, which a fork may share. */
    if (kind % 8 >= 4 && strstr(path, ".data") != NULL && pos % 4096 >= 16)
        require(lost_count <= 4);
}

static void after_any_damage_all_is_served_that_is_not_reported_lost(void **state) {
    struct prng prng = {test_seed()};
    size_t found_count = 0;
    int round_count = test_size(120, 5000);
    for (int round = 0; round < round_count; round += 40) {
        AUTO(original) original = make_original(prng_next(&prng));
        for (int i = 0; i < 40; i++) damage_and_repair(&original, prng_next(&prng), &found_count);
    }
    assert_in_range(found_count, round_count / 4, round_count);
}

static void damage_each_part(struct sample_broker *sample) {
    struct sim_disk *disk = &sample->sim->disk;
    sim_disk_flip_byte(disk, sim_disk_path(disk, ".data", 0), 2000);
    sim_disk_flip_byte(disk, sim_disk_path(disk, ".index", 1), 20);
    sim_disk_flip_byte(disk, SAMPLE_DIR "/journal/pool", 20);
    sim_disk_flip_byte(disk, SAMPLE_DIR "/catalog.db", 2);
    sim_disk_flip_byte(disk, SAMPLE_DIR "/catalog.db-wal", 2);
}

/* Gives false once the repair has ended before that call. */
static bool interrupt_repair(const struct original *original, uint64_t seed, uint64_t call) {
    AUTO(sample_broker) *sample = sample_broker_new(seed, original->volume);
    struct sim_host *sim = sample->sim;
    damage_each_part(sample);
    AUTO(image) *image = NULL;
    assert_ok(verify(sample, &image, &err));
    AUTO(sample_logs) losses = copy_losses(image);
    require(losses.count > 0);
    uint64_t last_call = sim->disk.call_count + call;
    *(seed % 3 == 0 ? &sim->disk.faults.failing_call : &sim->disk.faults.crashing_call) = last_call;
    struct error failure;
    (void)!repair(image, &failure);
    image_close(TAKE(image));
    bool is_interrupted = sim->disk.call_count >= last_call;
    sim_host_reboot(sim, seed % 3 == 1 ? SIM_PROCESS_KILL : SIM_POWER_CUT);
    sim->disk.faults = (struct sim_faults){0};

    if (sim_volume_find(sim->disk.volume, SAMPLE_DIR "/repairing") != NULL) {
        assert_fails(sample_broker_start(sample, &err), ERR_DAMAGED, "repair was interrupted");
    }
    assert_ok(verify(sample, &image, &err));
    assert_ok(repair(image, &err));
    image_close(TAKE(image));
    check_served(sample, original, &losses, false);
    assert_int_equal(sim_disk_file_count(&sim->disk, ".staged"), 0);
    assert_int_equal(sim_disk_file_count(&sim->disk, "checkpoint.db.kept-"), 1);
    assert_int_equal(sim_disk_file_count(&sim->disk, "repair-1.txt"), 1);
    return is_interrupted;
}

static void a_repair_that_is_interrupted_anywhere_can_be_run_again(void **state) {
    struct prng prng = {test_seed()};
    AUTO(original) original = make_original(prng_next(&prng));
    uint64_t call = 1;
    while (interrupt_repair(&original, prng_next(&prng), call)) {
        call += (uint64_t)prng_between(&prng, 1, test_size(12, 1));
    }
    require(call > 100);
}

int main(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(verifying_a_sound_directory_finds_and_writes_nothing),
        cmocka_unit_test(after_any_damage_all_is_served_that_is_not_reported_lost),
        cmocka_unit_test(a_repair_that_is_interrupted_anywhere_can_be_run_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
