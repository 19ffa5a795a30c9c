/* `varve data`: the commands that work on a stopped broker's directory, and not through its API. */
#include "bucket/open.h"
#include "catalog/settings.h"
#include "cli/commands.h"
#include "cli/data_inspect.h"
#include "cli/data_report.h"
#include "cli/progress.h"
#include "cli/quantity.h"
#include "cli/terminal.h"
#include "os/real_host.h"

#include <sys/stat.h>
#include <unistd.h>

struct visit {
    struct broker_settings settings;
    struct host host;
    struct bucket *bucket;
    struct image *image;
    struct progress progress;
};

static void visit_cleanup(struct visit *visit) {
    progress_erase();
    image_close(visit->image);
    bucket_close(visit->bucket);
    real_host_close(&visit->host);
    broker_settings_deinit(&visit->settings);
}

/* From the same three sources as the broker, for its bucket. */
static bool read_settings(struct invocation *call, struct broker_settings *settings,
                          struct error *err) {
    broker_settings_init(settings);
    const char *file = invocation_text(call, "--config");
    bool is_read = (file == NULL || broker_settings_read_file(settings, file, err)) &&
                   broker_settings_read_environment(settings, environ, err);
    INVOCATION_EACH(each, call, "--set") {
        is_read = is_read && broker_settings_assign(settings, each->text, err);
    }
    if (!is_read) err->code = ERR_INVALID;
    return is_read;
}

static void show_progress(void *context, uint64_t done_bytes, uint64_t total_bytes) {
    struct progress *progress = context;
    progress->total = (int64_t)total_bytes;
    progress_show(progress, (int64_t)done_bytes);
}

static bool visit_open(struct visit *visit, struct invocation *call, struct error *err) {
    logger_set_level(LOGGER_ERROR); /* Its warnings are of this command's own variables. */
    if (!read_settings(call, &visit->settings, err) ||
        !real_host_open(&(struct real_host_options){.loop_count = 1}, &visit->host, err)) {
        return false;
    }
    const char *url = visit->settings.bucket_url;
    bool is_bucket_lost = invocation_has(call, "--bucket-lost");
    if (url != NULL && url[0] != 0 && !is_bucket_lost &&
        !bucket_open(visit->host, &(struct bucket_options){url, &visit->settings.s3},
                     &visit->bucket, err)) {
        return false;
    }
    visit->progress = (struct progress){.label = "Checking", .unit = PROGRESS_BYTES};
    struct image_options options = {
        .host = visit->host,
        .dir = invocation_text(call, "DIR"),
        .bucket = visit->bucket,
        .is_bucket_lost = is_bucket_lost,
        .on_progress = show_progress,
        .context = &visit->progress,
    };
    return image_open(&options, &visit->image, err);
}

static bool check_finished(const struct image *image, struct error *err) {
    return !image->has_unfinished_repair ||
           error_set(err, ERR_DAMAGED,
                     "a repair of %s was interrupted: run `varve data repair` again to finish it",
                     image->options.dir);
}

static bool run_inspect(struct invocation *call, struct error *err) {
    if (!invocation_at_most_one(call, CHOICES("--journal", "--topic", "--log", "--blob"), err)) {
        return false;
    }
    if (!invocation_has(call, "--topic") &&
        (invocation_has(call, "--partition") || invocation_has(call, "--snapshot"))) {
        return error_set(err, ERR_INVALID, "--partition and --snapshot need --topic");
    }
    AUTO(visit) visit = {0};
    return visit_open(&visit, call, err) && check_finished(visit.image, err) &&
           data_inspect(call, visit.image, err);
}

static void print_totals(const struct image *image) {
    int64_t count = (int64_t)image->checked_blob_count;
    terminal_print("Checked the catalog, the checkpoint, the journal and %s blob%s (%s)%s",
                   COUNT_TEXT(count), plural(count), SIZE_TEXT((int64_t)image->checked_bytes),
                   image->damages.count == 0 ? ": no damage." : ".");
}

static bool verify(struct invocation *call, struct image *image, struct error *err) {
    if (!image_verify(image, err)) return false;
    int64_t count = (int64_t)image->unchecked_object_count;
    if (count > 0) {
        terminal_warn("%s object%s in the bucket went unchecked. Give the broker's settings with "
                      "--config or --set to check them.",
                      COUNT_TEXT(count), plural(count));
    }
    if (call->is_json) return true;
    data_report_print(image);
    print_totals(image);
    return true;
}

static bool run_verify(struct invocation *call, struct error *err) {
    AUTO(visit) visit = {0};
    if (!visit_open(&visit, call, err) || !check_finished(visit.image, err) ||
        !verify(call, visit.image, err)) {
        return false;
    }
    if (visit.image->damages.count > 0) call->status = EXIT_ANSWER_IS_NO;
    if (call->is_json) {
        AUTO_JSON json_t *report = data_report_json(visit.image);
        terminal_print_json(report);
    } else if (visit.image->damages.count > 0) {
        terminal_print("Restore a backup, or salvage the rest with `varve data repair`.");
    }
    return true;
}

/* New files are private to whoever makes them, and so would shut the broker out. */
static bool check_owner(const char *dir, struct error *err) {
    static const char *const names[] = {"lock", "checkpoint.db", "catalog.db"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = mem_format("%s/%s", dir, names[i]);
        struct stat status;
        if (stat(path, &status) != 0 || status.st_uid == geteuid()) continue;
        return error_set(err, ERR_DENIED,
                         "%s belongs to user %u. Repair it as that user, or the broker could not "
                         "read the new files: sudo -u '#%u' varve data repair ...",
                         path, status.st_uid, status.st_uid);
    }
    return true;
}

static void print_outcome(struct invocation *call, json_t *report, uint32_t number) {
    const char *dir = invocation_text(call, "DIR");
    if (call->is_json) {
        json_object_set_new(report, "repair", number == 0 ? json_null() : json_integer(number));
        terminal_print_json(report);
    } else if (number > 0) {
        terminal_print("Repaired %s, and the broker can start. What was replaced is kept there as "
                       "*.kept-%" PRIu32 ", and the report as repair-%" PRIu32 ".txt.",
                       dir, number, number);
    } else {
        terminal_print("Nothing was changed.");
    }
}

static bool run_repair(struct invocation *call, struct error *err) {
    bool is_dry_run = invocation_has(call, "--dry-run");
    AUTO(visit) visit = {0};
    if (!is_dry_run && !check_owner(invocation_text(call, "DIR"), err)) return false;
    if (!visit_open(&visit, call, err)) return false;
    struct image *image = visit.image;
    uint32_t number = 0;
    if (image->has_unfinished_repair) {
        if (is_dry_run) return check_finished(image, err);
        terminal_note("Finishing the repair that was interrupted. Its report says what is lost.");
        AUTO_JSON json_t *report = json_object();
        if (!image_finish_repair(image, &number, err)) return false;
        print_outcome(call, report, number);
        return true;
    }
    if (!verify(call, image, err)) return false;
    AUTO_JSON json_t *report = data_report_json(image);
    if (image->damages.count > 0 && !image_check_repairable(image, err)) return false;
    if (image->damages.count > 0 && !is_dry_run) {
        AUTO(writer) text = {0};
        data_report_write(image, &text);
        if (!terminal_confirm(call, "Repair the directory?", err) ||
            !image_repair(image, writer_result(&text), &number, err)) {
            return false;
        }
    }
    print_outcome(call, report, number);
    return true;
}

#define PARAMETER_DIR                                                                              \
    { "DIR", .help = "The data directory.", .completes = COMPLETE_DIRECTORY }
#define PARAMETER_BUCKET_LOST                                                                      \
    { "--bucket-lost", NULL, "The bucket is gone for good: count what is only there as lost." }

static const struct parameter inspect_parameters[] = {
    PARAMETER_DIR,
    {"--journal", NULL, "Show the journal's frames and records since the checkpoint."},
    {"--topic", "TOPIC", "Show a log of this topic: its extents, gaps, epochs and producers."},
    {"--partition", "N", "Which of its partitions. Default: 0.", 'p', VALUE_NUMBER, 0, INT32_MAX},
    {"--snapshot", "NAME", "The topic as this snapshot has it."},
    {"--log", "ID", "Show the log of this id.", .type = VALUE_NUMBER},
    {"--blob", "ID", "Show a blob's batches, and who refers to them. Its file's name will do."},
    {0},
};

static const struct command inspect_command = {
    "inspect",
    "Show the logs, or one log, one blob or the journal",
    .examples = "varve data inspect ./varve-data\n"
                "varve data inspect ./varve-data --topic orders --partition 3\n"
                "varve data inspect ./varve-data --blob 0000010000000002\n"
                "varve data inspect ./varve-data --journal\n",
    .parameters = inspect_parameters,
    .run = run_inspect,
};

static const struct parameter verify_parameters[] = {PARAMETER_DIR, PARAMETER_BUCKET_LOST, {0}};

static const struct command verify_command = {
    "verify",
    "Check every checksum, and say which offsets are lost",
    .details = "It changes nothing, and exits with 1 if it finds damage.",
    .examples = "varve data verify ./varve-data\n"
                "# Check the objects in the bucket too\n"
                "varve data verify /var/lib/varve --config /etc/varve.conf\n",
    .parameters = verify_parameters,
    .run = run_verify,
};

static const struct parameter repair_parameters[] = {
    PARAMETER_DIR, PARAMETER_BUCKET_LOST, PARAMETER_DRY_RUN, PARAMETER_YES, {0}};

static const struct command repair_command = {
    "repair",
    "Salvage what is readable, so that the broker can serve it",
    .details =
        "Lost offsets become holes, and all other records keep their offsets. The files that "
        "it replaces are kept. If it is interrupted, run it again.",
    .examples = "varve data repair ./varve-data\n"
                "# A damaged blob that has a sound copy in the bucket loses nothing\n"
                "varve data repair /var/lib/varve --config /etc/varve.conf --yes\n",
    .parameters = repair_parameters,
    .run = run_repair,
};

static const struct parameter parameters[] = {
    {"--config", "FILE", "The broker's config file, for its bucket.", .completes = COMPLETE_FILE},
    {"--set", "KEY=VALUE", "One of the broker's settings, such as bucket.url.",
     .is_repeated = true},
    {0},
};

const struct command data_command = {
    "data",
    "Inspect, verify and repair a stopped broker's data directory",
    .parameters = parameters,
    .children = COMMANDS(&inspect_command, &verify_command, &repair_command),
};
