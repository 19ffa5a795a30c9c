#include "os/database.h"

#include "base/mem.h"
#include "sim/host.h"
#include "support/test.h"

#define PATH "/data/test.db"

enum { ROW_COUNT = 8 };

static bool populate(struct database *database, void *context, struct error *err) {
    for (int id = 0; id < ROW_COUNT; id++) {
        if (!database_run(database, "INSERT INTO items VALUES (?, 0, x'')", SQL_VALUES(SQL_INT(id)),
                          err)) {
            return false;
        }
    }
    return true;
}

static struct database_options options_for(struct sim_host *sim) {
    return (struct database_options){
        .disk = sim->host.disk,
        .executor = sim->host.executor,
        .path = PATH,
        .magic = 0x54657374,
        .format_version = 2,
        .schema = "CREATE TABLE items (id INTEGER PRIMARY KEY, stamp INTEGER, filler BLOB)",
        .populate = populate,
    };
}

static struct sim_host *new_host(uint64_t seed) {
    struct sim_host *sim = sim_host_new(seed, 1);
    assert_ok(disk_make_dir(sim->host.disk, "/data", &err));
    return sim;
}

static bool open_database(struct sim_host *sim, struct database **out, struct error *err) {
    struct database_options options = options_for(sim);
    return database_open(&options, out, err);
}

/* Gives every row the same stamp, in one transaction. */
static bool write_stamp(struct database *database, int64_t stamp, size_t filler_bytes,
                        struct error *err) {
    AUTO_FREE uint8_t *filler = mem_alloc(filler_bytes);
    memset(filler, (int)stamp, filler_bytes);
    if (!database_begin(database, err)) return false;
    for (int id = 0; id < ROW_COUNT; id++) {
        if (!database_run(
                database, "UPDATE items SET stamp = ?, filler = ? WHERE id = ?",
                SQL_VALUES(SQL_INT(stamp), SQL_BLOB(bytes_at(filler, filler_bytes)), SQL_INT(id)),
                err)) {
            return false;
        }
    }
    return database_commit(database, err);
}

static int64_t read_stamp(struct database *database) {
    AUTO(rows) rows = database_query(database, "SELECT stamp, filler FROM items", SQL_NO_VALUES);
    int64_t stamp = 0;
    int count = 0;
    for (; rows_next(&rows); count++) {
        if (count == 0) stamp = rows_int(&rows, 0);
        assert_int_equal(rows_int(&rows, 0), stamp);
        struct bytes filler = rows_bytes(&rows, 1);
        for (size_t i = 0; i < filler.size; i += 256) require(filler.data[i] == (uint8_t)stamp);
    }
    assert_ok(rows_check(&rows, &err));
    assert_int_equal(count, ROW_COUNT);
    return stamp;
}

static void creates_with_two_syncs_and_reopens_with_one(void **state) {
    AUTO(sim_host) *sim = new_host(test_seed());
    for (int round = 0; round < 2; round++) {
        uint64_t sync_count = sim->disk.sync_count;
        AUTO(database) *database = NULL;
        assert_ok(open_database(sim, &database, &err));
        assert_int_equal(sim->disk.sync_count - sync_count, 2 - round);
        assert_int_equal(database_is_new(database), round == 0);
        assert_int_equal(read_stamp(database), 0);
        assert_int_equal(sim_disk_file_count(&sim->disk, PATH), 2);
    }
}

static void parameters_stay_data(void **state) {
    AUTO(sim_host) *sim = new_host(test_seed());
    AUTO(database) *database = NULL;
    assert_ok(open_database(sim, &database, &err));
    struct bytes text = BYTES_LITERAL("'); DROP TABLE items; --\0\xff");
    AUTO(rows)
    rows = database_query(database, "SELECT ?, ?, ?, ?",
                          SQL_VALUES(SQL_TEXT(text), SQL_BLOB(text), SQL_INT(INT64_MIN),
                                     SQL_BLOB((struct bytes){0})));
    require(rows_next(&rows));
    assert_bytes_equal(rows_bytes(&rows, 0), text);
    assert_bytes_equal(rows_bytes(&rows, 1), text);
    require(rows_int(&rows, 2) == INT64_MIN);
    assert_int_equal(rows_bytes(&rows, 3).size, 0);
    require(!rows_next(&rows));
}

static void a_failed_statement_rolls_its_transaction_back(void **state) {
    AUTO(sim_host) *sim = new_host(test_seed());
    AUTO(database) *database = NULL;
    assert_ok(open_database(sim, &database, &err));
    assert_ok(database_begin(database, &err));
    assert_ok(database_run(database, "UPDATE items SET stamp = 9", SQL_NO_VALUES, &err));
    assert_fails(populate(database, NULL, &err), ERR_EXISTS, PATH);
    assert_int_equal(read_stamp(database), 0);
    assert_ok(write_stamp(database, 1, 10, &err));
}

static void refuses_files_that_it_cannot_read(void **state) {
    AUTO(sim_host) *sim = new_host(test_seed());
    struct database *database = NULL;
    struct database_options options = options_for(sim);
    options.schema = NULL;
    assert_fails(database_open(&options, &database, &err), ERR_NOT_FOUND, PATH " is missing");
    assert_int_equal(sim_disk_file_count(&sim->disk, PATH), 0);
    assert_ok(open_database(sim, &database, &err));
    database_close(database);

    options.format_version = 1;
    assert_fails(database_open(&options, &database, &err), ERR_UNSUPPORTED, "has format 2");
    options.magic++;
    assert_fails(database_open(&options, &database, &err), ERR_DAMAGED, "another kind");
    sim_disk_flip_byte(&sim->disk, PATH, 3);
    assert_fails(open_database(sim, &database, &err), ERR_DAMAGED, PATH);
    AUTO(file) *file = NULL;
    assert_ok(disk_open(sim->host.disk, PATH, FILE_EXISTING, &file, &err));
    assert_ok(file_truncate(file, 0, &err));
    assert_fails(open_database(sim, &database, &err), ERR_DAMAGED, "cut short");
}

static void a_full_disk_refuses_a_commit_and_recovers(void **state) {
    AUTO(sim_host) *sim = new_host(test_seed());
    AUTO(database) *database = NULL;
    assert_ok(open_database(sim, &database, &err));
    assert_ok(write_stamp(database, 1, 100, &err));
    sim->disk.faults.capacity_bytes = sim_disk_file_bytes(&sim->disk, PATH) + 20 * KIB;
    assert_fails(write_stamp(database, 2, 10 * KIB, &err), ERR_NO_SPACE, PATH);
    assert_int_equal(read_stamp(database), 1);
    sim->disk.faults.capacity_bytes = 0;
    assert_ok(write_stamp(database, 3, 10 * KIB, &err));
    assert_int_equal(read_stamp(database), 3);
    require(!sim->has_crashed);
}

/* Each of the small commits must work at its second try. */
static void fill_disk_and_commit(struct sim_host *sim, struct database *database, int first_stamp) {
    sim->disk.faults.capacity_bytes = sim_volume_used_bytes(sim->disk.volume);
    for (int stamp = first_stamp; stamp < 100; stamp++) {
        if (!write_stamp(database, stamp, 100, &(struct error){0}))
            assert_ok(write_stamp(database, stamp, 100, &err));
        assert_int_equal(read_stamp(database), stamp);
    }
}

/* Or else nothing could be deleted to make room. */
static void commits_that_need_no_new_pages_go_on_while_the_disk_stays_full(void **state) {
    AUTO(sim_host) *sim = new_host(test_seed());
    AUTO(database) *database = NULL;
    assert_ok(open_database(sim, &database, &err));
    for (int stamp = 1; stamp < 4; stamp++) assert_ok(write_stamp(database, stamp, 100, &err));
    sim->disk.faults.capacity_bytes = sim_volume_used_bytes(sim->disk.volume) + 64 * KIB;
    assert_fails(write_stamp(database, 4, 100 * KIB, &err), ERR_NO_SPACE, PATH);
    fill_disk_and_commit(sim, database, 5);
}

/* The pages that the log has added to the database have yet to reach its file. */
static void commits_go_on_if_the_disk_fills_after_the_database_has_grown(void **state) {
    AUTO(sim_host) *sim = new_host(test_seed());
    AUTO(database) *database = NULL;
    assert_ok(open_database(sim, &database, &err));
    assert_ok(write_stamp(database, 1, 10 * KIB, &err));
    fill_disk_and_commit(sim, database, 2);
}

static void the_log_stays_bounded(void **state) {
    AUTO(sim_host) *sim = new_host(test_seed());
    AUTO(database) *database = NULL;
    assert_ok(open_database(sim, &database, &err));
    assert_ok(write_stamp(database, 1, 400 * KIB, &err));
    for (int stamp = 2; stamp < 40; stamp++)
        assert_ok(write_stamp(database, stamp, 16 * KIB, &err));
    require(sim_disk_file_bytes(&sim->disk, "-wal") <= 2 * MIB);
}

/* After a crash the stamp must be `known`, or else `unknown`, whose commit was under way. */
struct history {
    int64_t known, unknown, last;
};

static void live_one_life(struct sim_host *sim, struct prng *prng, struct history *history) {
    struct sim_faults faults = {0};
    uint64_t call = sim->disk.call_count + 1 + prng_index(prng, 150);
    if (prng_chance(prng, 50)) faults.failing_call = call;
    if (prng_chance(prng, 70)) faults.crashing_call = call + prng_index(prng, 10);
    if (prng_chance(prng, 15)) faults.capacity_bytes = prng_between(prng, 1, 200 * KIB);
    if (prng_chance(prng, 50)) sim->disk.faults = faults;

    AUTO(database) *database = NULL;
    struct error err;
    if (!open_database(sim, &database, &err)) {
        if (err.code != ERR_IO && err.code != ERR_NO_SPACE) test_fail("%s", err.text);
        return;
    }
    if (sim->has_crashed) return;
    sim->disk.faults = (struct sim_faults){0};
    int64_t stamp = read_stamp(database);
    require(stamp == history->known || stamp == history->unknown);
    history->known = history->unknown = stamp;

    sim->disk.faults = faults;
    for (int count = (int)prng_index(prng, 6); count > 0 && !sim->has_crashed; count--) {
        size_t filler_bytes = prng_index(prng, prng_chance(prng, 5) ? 100 * KIB : 3 * KIB);
        bool is_committed = write_stamp(database, ++history->last, filler_bytes, &err);
        if (is_committed || sim->has_crashed) history->unknown = history->last;
        if (is_committed && !sim->has_crashed) history->known = history->last;
        if (!is_committed && prng_chance(prng, 50)) sim_host_crash(sim);
    }
    if (prng_chance(prng, 50)) sim_host_crash(sim);
}

static void commits_are_atomic_and_their_outcome_holds_over_faults(void **state) {
    struct prng prng = {test_seed()};
    for (int run = 0; run < test_size(200, 3000); run++) {
        AUTO(sim_host) *sim = new_host(prng_next(&prng));
        struct history history = {0};
        for (int life = 0; life < 12; life++) {
            live_one_life(sim, &prng, &history);
            sim_host_crash(sim);
            sim_host_reboot(sim, prng_chance(&prng, 60) ? SIM_POWER_CUT : SIM_PROCESS_KILL);
            sim->disk.faults = (struct sim_faults){0};
        }
    }
}

static void end_life(struct sim_host *sim, struct database *database, enum sim_reboot kind) {
    sim_host_crash(sim);
    database_close(database);
    sim_host_reboot(sim, kind);
}

/* What a failed sync leaves in the page cache must not become the base of later commits. */
static void a_commit_holds_after_a_failed_sync_and_a_troubled_start(void **state) {
    enum { CALL_COUNT = 30 };
    for (int run = 0; run < CALL_COUNT * CALL_COUNT; run++) {
        AUTO(sim_host) *sim = new_host(test_seed() + (uint64_t)run);
        struct database *database = NULL;
        struct error ignored;
        assert_ok(open_database(sim, &database, &err));
        sim->disk.faults.forgets_failed_syncs = true;
        sim->disk.faults.failing_call = sim->disk.call_count + 1 + (uint64_t)run / CALL_COUNT;
        (void)!write_stamp(database, 1, KIB, &ignored);
        end_life(sim, TAKE(database), SIM_PROCESS_KILL);

        sim->disk.faults.failing_call = sim->disk.call_count + 1 + (uint64_t)run % CALL_COUNT;
        bool is_committed = open_database(sim, &database, &ignored) &&
                            write_stamp(database, 2, KIB, &ignored) && !sim->has_crashed;
        end_life(sim, TAKE(database), SIM_POWER_CUT);
        if (!is_committed) continue;

        sim->disk.faults = (struct sim_faults){0};
        assert_ok(open_database(sim, &database, &err));
        assert_int_equal(read_stamp(database), 2);
        database_close(database);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(creates_with_two_syncs_and_reopens_with_one),
        cmocka_unit_test(parameters_stay_data),
        cmocka_unit_test(a_failed_statement_rolls_its_transaction_back),
        cmocka_unit_test(refuses_files_that_it_cannot_read),
        cmocka_unit_test(a_full_disk_refuses_a_commit_and_recovers),
        cmocka_unit_test(commits_that_need_no_new_pages_go_on_while_the_disk_stays_full),
        cmocka_unit_test(commits_go_on_if_the_disk_fills_after_the_database_has_grown),
        cmocka_unit_test(the_log_stays_bounded),
        cmocka_unit_test(commits_are_atomic_and_their_outcome_holds_over_faults),
        cmocka_unit_test(a_commit_holds_after_a_failed_sync_and_a_troubled_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
