#include "auth/audit.h"

#include "auth/audit_line.h"
#include "base/map.h"
#include "base/metrics.h"
#include "os/job.h"

enum {
    WAITING_BYTES_MAX = 4 * MIB, /* For each file. */
    PERIOD_MS = 10000,
    PERIOD_DENIAL_COUNT_MAX = 1000,
    REQUESTER_DENIAL_COUNT_MAX = 100,
    REQUESTER_SLOT_COUNT = 512, /* Requesters that hash alike share a rate. */
};

enum trail { TRAIL_CHANGES, TRAIL_DENIALS, TRAIL_COUNT };

struct audit {
    const struct host *host;
    const struct broker_settings *settings;
    struct job job;
    struct task last_flush, *stopped;
    atomic_uint_fast64_t change_total, denial_total, unwritten_total;

    struct mutex mutex; /* RANK_LEAF. Guards the fields below. */
    struct writer waiting[TRAIL_COUNT];
    int64_t period_end_ms;
    int denial_count; /* Written in this period, in all and by requester. */
    uint8_t denial_counts[REQUESTER_SLOT_COUNT];
    uint64_t skipped_count; /* That no line has told of yet. */
};

static void divert(struct bytes lines) {
    while (lines.size > 0) {
        size_t size = (size_t)((const uint8_t *)memchr(lines.data, '\n', lines.size) - lines.data);
        logger_write_unlimited(LOGGER_WARN, "audit %.*s", (int)size, (const char *)lines.data);
        lines = bytes_from(lines, size + 1);
    }
}

/* Opens the file that `added_bytes` more should go to. Each flush opens it anew, so that another
 * program may move it away. */
static bool open_trail(const struct audit *audit, const char *dir, enum trail trail,
                       size_t added_bytes, struct file **out, uint64_t *size, struct error *err) {
    struct disk *disk = audit->host->disk;
    AUTO_FREE char *path =
        mem_format("%s/%s.jsonl", dir, trail == TRAIL_CHANGES ? "changes" : "denials");
    AUTO(file) *file = NULL;
    if (!disk_open(disk, path, FILE_CREATE, &file, err) &&
        (!disk_make_dir(disk, dir, err) || !disk_open(disk, path, FILE_CREATE, &file, err))) {
        return false;
    }
    if (!file_size(file, size, err)) return false;
    if (*size > 0 && *size + added_bytes > (uint64_t)audit->settings->audit_bytes) {
        AUTO_FREE char *old_path = mem_format("%s.1", path);
        file_close(TAKE(file));
        *size = 0;
        if (!disk_rename(disk, path, old_path, err) ||
            !disk_open(disk, path, FILE_CREATE, &file, err)) {
            return false;
        }
    }
    *out = TAKE(file);
    return true;
}

static bool append(const struct audit *audit, enum trail trail, struct bytes lines,
                   struct error *err) {
    AUTO_FREE char *dir = mem_format("%s/audit", audit->settings->data_dir);
    AUTO(file) *file = NULL;
    uint64_t size = 0;
    if (!open_trail(audit, dir, trail, lines.size, &file, &size, err)) return false;
    char last = '\n';
    size_t read_bytes = 0;
    if (size > 0 && !file_read(file, size - 1, &last, 1, &read_bytes, err)) return false;
    /* A line that a crash or a full disk has torn must not spoil the next. */
    struct iovec pieces[] = {{"\n", last != '\n'}, {(void *)lines.data, lines.size}};
    if (!file_write_pieces(file, size, pieces, COUNT_OF(pieces), err)) return false;
    if (trail == TRAIL_DENIALS) return true;
    return file_sync(file, err) && (size > 0 || disk_sync_dir(audit->host->disk, dir, err));
}

static void report_skipped_locked(struct audit *audit) {
    if (audit->skipped_count == 0) return;
    audit_line_of_skipped(clock_wall_ms(audit->host->clock), TAKE(audit->skipped_count),
                          &audit->waiting[TRAIL_DENIALS]);
}

static void flush(void *context) {
    struct audit *audit = context;
    struct writer taken[TRAIL_COUNT];
    int64_t due_ms = 0;
    {
        LOCK_SCOPE(&audit->mutex);
        if (audit->stopped != NULL || clock_now_ms(audit->host->clock) >= audit->period_end_ms) {
            report_skipped_locked(audit);
        }
        if (audit->skipped_count > 0) due_ms = audit->period_end_ms;
        for (int trail = 0; trail < TRAIL_COUNT; trail++) {
            taken[trail] = TAKE(audit->waiting[trail]);
        }
    }
    if (due_ms != 0) job_request_at(&audit->job, due_ms * 1000);
    for (int trail = 0; trail < TRAIL_COUNT; trail++) {
        AUTO(writer) lines = taken[trail];
        struct error err;
        if (lines.size == 0) continue;
        if (audit->settings->audit_target == AUDIT_TO_FILE) {
            if (append(audit, trail, writer_result(&lines), &err)) continue;
            logger_warn("cannot write the audit log, so its lines follow here: %s", err.text);
        }
        divert(writer_result(&lines));
    }
}

struct audit *audit_new(const struct host *host, const struct broker_settings *settings) {
    struct audit *audit = MEM_NEW(struct audit);
    audit->host = host;
    audit->settings = settings;
    mutex_init(&audit->mutex, RANK_LEAF);
    job_init(&audit->job, &(struct job_options){host->executor, host->clock, TASK_ON_WORKER,
                                                .run = flush, .context = audit});
    return audit;
}

static void finish_stop(struct task *task) {
    struct audit *audit = CONTAINER_OF(task, struct audit, last_flush);
    flush(audit);
    executor_post(audit->host->executor, audit->stopped);
}

void audit_stop(struct audit *audit, struct task *stopped) {
    {
        LOCK_SCOPE(&audit->mutex);
        audit->stopped = stopped;
    }
    audit->last_flush = task_on(TASK_ON_WORKER, finish_stop);
    job_stop(&audit->job, &audit->last_flush);
}

void audit_free(struct audit *audit) {
    if (audit == NULL) return;
    for (int trail = 0; trail < TRAIL_COUNT; trail++) writer_deinit(&audit->waiting[trail]);
    job_deinit(&audit->job);
    mutex_deinit(&audit->mutex);
    mem_free(audit);
}

static bool enqueue(struct audit *audit, enum trail trail, struct bytes line) {
    {
        LOCK_SCOPE(&audit->mutex);
        if (audit->waiting[trail].size > WAITING_BYTES_MAX) return false;
        writer_bytes(&audit->waiting[trail], line);
    }
    job_request(&audit->job);
    return true;
}

void audit_change(struct audit *audit, const struct requester *requester,
                  struct audit_event event) {
    audit->change_total++;
    if (audit->settings->audit_target == AUDIT_OFF) return;
    AUTO(writer) line = {0};
    audit_line_of_event(clock_wall_ms(audit->host->clock), "change", requester, &event, &line);
    if (!enqueue(audit, TRAIL_CHANGES, writer_result(&line))) divert(writer_result(&line));
}

enum admission { ADMITTED, SKIPPED_FIRST, SKIPPED };

static enum admission admit_denial(struct audit *audit, const struct requester *requester) {
    struct bytes principal = bytes_of(requester->principal ?: "");
    struct bytes host = bytes_of(requester->host ?: "");
    size_t slot = (map_hash(principal.data, principal.size) + map_hash(host.data, host.size)) %
                  REQUESTER_SLOT_COUNT;
    int64_t now_ms = clock_now_ms(audit->host->clock);
    LOCK_SCOPE(&audit->mutex);
    if (now_ms >= audit->period_end_ms) {
        report_skipped_locked(audit);
        audit->period_end_ms = now_ms + PERIOD_MS;
        audit->denial_count = 0;
        memset(audit->denial_counts, 0, sizeof audit->denial_counts);
    }
    if (audit->denial_count == PERIOD_DENIAL_COUNT_MAX ||
        audit->denial_counts[slot] == REQUESTER_DENIAL_COUNT_MAX ||
        audit->waiting[TRAIL_DENIALS].size > WAITING_BYTES_MAX) {
        return audit->skipped_count++ == 0 ? SKIPPED_FIRST : SKIPPED;
    }
    audit->denial_count++;
    audit->denial_counts[slot]++;
    return ADMITTED;
}

void audit_denial(struct audit *audit, const struct requester *requester,
                  struct audit_event event) {
    audit->denial_total++;
    if (audit->settings->audit_target == AUDIT_OFF) return;
    enum admission admission = admit_denial(audit, requester);
    if (admission == SKIPPED_FIRST) job_request(&audit->job); /* It sets the time of the report. */
    if (admission == ADMITTED) {
        AUTO(writer) line = {0};
        audit_line_of_event(clock_wall_ms(audit->host->clock), "denial", requester, &event, &line);
        if (enqueue(audit, TRAIL_DENIALS, writer_result(&line))) return;
    }
    audit->unwritten_total++;
}

void audit_write_metrics(struct audit *audit, struct writer *page) {
    metrics_counter(page, "varve_audit_changes_total", "Changes that were audited.",
                    (double)audit->change_total);
    metrics_counter(page, "varve_audit_denials_total", "Operations that were denied.",
                    (double)audit->denial_total);
    metrics_counter(page, "varve_audit_skipped_denials_total",
                    "Denials that came too fast to get a line in the audit log.",
                    (double)audit->unwritten_total);
}
