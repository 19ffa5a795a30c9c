#include "cluster/stream.h"

#include "base/logger.h"
#include "base/metrics.h"
#include "bucket/memory_source.h"
#include "cluster/frame.h"
#include "cluster/transfers.h"

enum {
    GATHER_US = 1000, /* So that the batches of one request share a frame. */
    FRAME_BYTES = 8 * MIB,
    OPEN_FRAME_COUNT_MAX = 4,
    STALL_MS = 5000,
    /* A takeover reads the frames since the last checkpoint, so these bound its time. */
    CHECKPOINT_FRAME_COUNT = 512,
    CHECKPOINT_SHARE_OF_JOURNAL = 4,
};

enum frame_step { FRAME_DUE, FRAME_PUTTING, FRAME_PUT };

/* A request whose end wakes the job. */
struct errand {
    struct task done;
    struct job *job;
    atomic_bool has_ended;
};

struct frame {
    struct link link;
    uint64_t number;
    struct list entries;
    enum frame_step step;
    int64_t began_us, put_us, retry_us;
    struct writer content;
    struct memory_source memory;
    struct key key;
    struct bucket_request request;
    struct errand errand;
};

struct stream {
    struct journal journal;
    struct session *session;
    struct job job;
    struct job *checkpoint;
    atomic_int_fast64_t waiting_since_us; /* Of the oldest record that is not durable, or 0. */
    atomic_uint_fast64_t head, deleted_end;
    atomic_uint_fast64_t put_count, put_bytes, failure_count;
    struct histogram put_duration, commit_duration;

    struct list frames; /* This group is the job's. */
    uint64_t tail, asked_tail;
    struct etcd_plan raising;
    struct errand raised;
    int64_t last_frame_us, raise_retry_us;
    bool is_bucket_failing;

    struct mutex mutex; /* RANK_JOURNAL. Guards the fields below. */
    struct list queue;
    size_t queued_bytes;
    int64_t queued_since_us; /* Of its first record, or 0 if it has none. */
    uint64_t last_seq, frame_count;
    uint64_t cut_seq, cut_frame_count; /* The latest position, and the frames wholly before it. */
    uint64_t uncut_bytes;
    uint64_t framed_seq;
};

static struct stream *self(struct journal *journal) {
    return CONTAINER_OF(journal, struct stream, journal);
}

static struct journal_entry *entry_of(struct link *link) {
    return CONTAINER_OF(link, struct journal_entry, link);
}

static struct frame *frame_of(struct link *link) {
    return link == NULL ? NULL : CONTAINER_OF(link, struct frame, link);
}

static int64_t now_us(const struct stream *stream) {
    return clock_now_us(stream->session->host.clock);
}

static void end_errand(struct task *task) {
    struct errand *errand = CONTAINER_OF(task, struct errand, done);
    job_signal(errand->job, &errand->has_ended);
}

static struct task *begin_errand(struct stream *stream, struct errand *errand) {
    *errand = (struct errand){task_on(0, end_errand), &stream->job};
    return &errand->done;
}

static uint64_t submit(struct journal *journal, struct journal_entry *entry) {
    struct stream *stream = self(journal);
    bool is_record = entry->head_bytes > 0;
    size_t size = entry->head_bytes + entry->body_bytes;
    LOCK_SCOPE(&stream->mutex);
    entry->seq = stream->last_seq += is_record;
    list_append(&stream->queue, &entry->link);
    bool is_filled =
        stream->queued_bytes < FRAME_BYTES && stream->queued_bytes + size >= FRAME_BYTES;
    stream->queued_bytes += size;
    if (stream->queued_since_us == 0 || is_filled) job_request(&stream->job);
    if (stream->queued_since_us == 0 && is_record) stream->queued_since_us = now_us(stream);
    return entry->seq;
}

/* A wait that has no record before it in the queue goes with the last frame, or is over. */
static void pass_waits_locked(struct stream *stream, struct list *over) {
    struct frame *last = frame_of(stream->frames.last);
    while (stream->queue.first != NULL && entry_of(stream->queue.first)->head_bytes == 0) {
        list_append(last == NULL ? over : &last->entries, list_pop(&stream->queue));
    }
}

static int64_t frame_due_us_locked(const struct stream *stream) {
    if (stream->queue.count == 0 || stream->frames.count == OPEN_FRAME_COUNT_MAX) return INT64_MAX;
    if (stream->queued_bytes >= FRAME_BYTES || stream->session->is_lost) return 0;
    int64_t interval_us = (int64_t)stream->session->settings->cluster_commit_interval_ms * 1000;
    return MAX(stream->last_frame_us + interval_us,
               stream->queued_since_us + MIN(GATHER_US, interval_us));
}

static struct frame *take_frame_locked(struct stream *stream) {
    struct frame *frame = MEM_NEW(struct frame);
    frame->number = stream->frame_count++;
    frame->began_us = stream->queued_since_us;
    bool is_before_cut = stream->framed_seq < stream->cut_seq;
    size_t size = 0;
    while (stream->queue.count > 0) {
        struct journal_entry *entry = entry_of(stream->queue.first);
        if (entry->head_bytes > 0 && size >= FRAME_BYTES) break;
        size += entry->head_bytes + entry->body_bytes;
        stream->framed_seq = entry->seq;
        list_append(&frame->entries, list_pop(&stream->queue));
    }
    if (is_before_cut) {
        stream->cut_frame_count = frame->number + (stream->framed_seq <= stream->cut_seq);
    }
    stream->queued_bytes -= size;
    stream->uncut_bytes += size;
    if (stream->queue.count == 0) stream->queued_since_us = 0;
    list_append(&stream->frames, &frame->link);
    return frame;
}

static bool wants_checkpoint_locked(const struct stream *stream) {
    uint64_t bytes_max =
        (uint64_t)stream->session->settings->journal_bytes / CHECKPOINT_SHARE_OF_JOURNAL;
    return stream->frame_count - stream->cut_frame_count >= CHECKPOINT_FRAME_COUNT ||
           stream->uncut_bytes >= bytes_max;
}

/* Returns when the next is due. */
static int64_t make_frames(struct stream *stream, struct list *over) {
    for (;;) {
        mutex_lock(&stream->mutex);
        pass_waits_locked(stream, over);
        int64_t due_us = frame_due_us_locked(stream);
        struct frame *frame = due_us <= now_us(stream) ? take_frame_locked(stream) : NULL;
        if (frame != NULL && wants_checkpoint_locked(stream)) job_request(stream->checkpoint);
        const struct frame *oldest = frame_of(stream->frames.first);
        stream->waiting_since_us = oldest != NULL ? oldest->began_us : stream->queued_since_us;
        mutex_unlock(&stream->mutex);
        if (frame == NULL) return due_us;
        stream->last_frame_us = now_us(stream);
        struct object_name name = {stream->session->number, frame->number};
        object_name_format(FRAME_FOLDER, name, &frame->key);
        stream_frame_encode(name, &frame->entries, &frame->content);
        frame->memory = memory_source_of(writer_result(&frame->content));
    }
}

static void note_put(struct stream *stream, struct frame *frame) {
    const struct error *outcome = &frame->request.error;
    bool has_failed = outcome->code != ERR_NONE;
    if (has_failed && !stream->is_bucket_failing) {
        logger_warn("writes wait for the bucket: %s", outcome->text);
    }
    if (!has_failed && stream->is_bucket_failing) logger_info("the bucket takes writes again");
    stream->is_bucket_failing = has_failed;
    stream->failure_count += has_failed;
    frame->step = has_failed ? FRAME_DUE : FRAME_PUT;
    frame->retry_us = now_us(stream) + SESSION_RETRY_MS * 1000;
    if (has_failed) return;
    histogram_add(&stream->put_duration, now_us(stream) - frame->put_us);
    stream->put_count++;
    stream->put_bytes += frame->content.size;
    writer_deinit(&frame->content);
}

/* Returns when to try one again. */
static int64_t put_frames(struct stream *stream) {
    int64_t due_us = INT64_MAX;
    LIST_EACH(link, &stream->frames) {
        struct frame *frame = frame_of(link);
        if (frame->step == FRAME_PUTTING && frame->errand.has_ended) note_put(stream, frame);
        if (frame->step != FRAME_DUE) continue;
        if (stream->session->is_lost) {
            frame->step = FRAME_PUT;
        } else if (frame->retry_us > now_us(stream)) {
            due_us = MIN(due_us, frame->retry_us);
        } else {
            frame->step = FRAME_PUTTING;
            frame->put_us = now_us(stream);
            frame->request = (struct bucket_request){BUCKET_PUT, frame->key.text,
                                                     begin_errand(stream, &frame->errand),
                                                     .put.source = &frame->memory.source};
            bucket_submit(stream->session->urgent_bucket, &frame->request);
        }
    }
    return due_us;
}

/* If it was refused and the session is open, an earlier try has worked. */
static void note_raise(struct stream *stream) {
    const struct etcd_plan *plan = &stream->raising;
    session_note_etcd(stream->session, &plan->request.error);
    if (plan->request.error.code != ERR_NONE) {
        stream->raise_retry_us = now_us(stream) + SESSION_RETRY_MS * 1000;
    } else if (plan->txn.has_succeeded || operation_text(&plan->otherwise.items[0]) != NULL) {
        stream->tail = stream->asked_tail;
    } else {
        session_note_sealed(stream->session);
    }
    stream->asked_tail = 0;
    etcd_plan_cleanup(&stream->raising);
}

/* Returns when to try again. */
static int64_t raise_tail(struct stream *stream) {
    struct session *session = stream->session;
    if (stream->asked_tail != 0 && !stream->raised.has_ended) return INT64_MAX;
    if (stream->asked_tail != 0) note_raise(stream);
    uint64_t end = stream->tail;
    LIST_EACH(link, &stream->frames) {
        if (frame_of(link)->step != FRAME_PUT) break;
        end = frame_of(link)->number + 1;
    }
    if (session->is_lost) stream->tail = end;
    if (end == stream->tail) return INT64_MAX;
    if (stream->raise_retry_us > now_us(stream)) return stream->raise_retry_us;

    struct etcd_plan *plan = &stream->raising;
    plan_require(plan, ETCD_EXISTS, SESSION_KEY(KEY_OPEN, session->number), PLAN_NO_VALUE);
    plan_require(plan, ETCD_IS_BELOW, SESSION_KEY(KEY_TAIL, session->number), NUMBER_TEXT(end));
    plan_put(plan, SESSION_KEY(KEY_TAIL, session->number), NUMBER_TEXT(end));
    plan_get_otherwise(plan, SESSION_KEY(KEY_OPEN, session->number));
    stream->asked_tail = end;
    plan_request(plan)->done = begin_errand(stream, &stream->raised);
    etcd_submit(session->etcd, &plan->request);
    return INT64_MAX;
}

static void complete(struct stream *stream, struct list *entries) {
    struct list wake = {0};
    for (struct link *link; (link = list_pop(entries)) != NULL;) {
        entry_of(link)->complete(entry_of(link), &wake);
    }
    executor_post_all(stream->session->host.executor, &wake);
}

static bool complete_frames(struct stream *stream) {
    bool has_any = false;
    while (stream->frames.count > 0 && frame_of(stream->frames.first)->number < stream->tail) {
        AUTO_FREE struct frame *frame = frame_of(list_pop(&stream->frames));
        histogram_add(&stream->commit_duration, now_us(stream) - frame->began_us);
        writer_deinit(&frame->content);
        complete(stream, &frame->entries);
        has_any = true;
    }
    return has_any;
}

static void run(void *context) {
    struct stream *stream = context;
    int64_t due_us = 0;
    do {
        struct list over = {0};
        int64_t frame_us = make_frames(stream, &over);
        complete(stream, &over);
        int64_t put_us = put_frames(stream);
        int64_t raise_us = raise_tail(stream);
        due_us = MIN(frame_us, MIN(put_us, raise_us));
    } while (complete_frames(stream));
    if (due_us != INT64_MAX) job_request_at(&stream->job, due_us);
}

bool stream_is_stalled(struct journal *journal) {
    int64_t since_us = self(journal)->waiting_since_us;
    return since_us != 0 && now_us(self(journal)) - since_us > (int64_t)STALL_MS * 1000;
}

bool stream_is_empty(struct journal *journal) {
    return self(journal)->head == self(journal)->tail;
}

static struct journal_position position(struct journal *journal) {
    struct stream *stream = self(journal);
    LOCK_SCOPE(&stream->mutex);
    stream->cut_seq = stream->last_seq;
    stream->cut_frame_count = stream->frame_count;
    stream->uncut_bytes = 0;
    return (struct journal_position){stream->cut_seq};
}

static bool delete_frames(struct stream *stream, struct error *err) {
    struct session *session = stream->session;
    AUTO(arena) arena = {0};
    uint64_t end = stream->head;
    struct bucket_keys keys = {ARENA_ARRAY(&arena, const char *, end - stream->deleted_end)};
    for (struct object_name name = {session->number, stream->deleted_end}; name.number < end;
         name.number++) {
        keys.items[keys.count++] = arena_format(&arena, "%s", OBJECT_NAME(FRAME_FOLDER, name));
    }
    if (!transfers_delete((struct transfers){session->host, session->urgent_bucket}, keys, err)) {
        return false;
    }
    stream->deleted_end = end;
    return true;
}

bool stream_trim(struct journal *journal, struct journal_position cut, struct error *err) {
    struct stream *stream = self(journal);
    mutex_lock(&stream->mutex);
    CHECK(cut.seq == stream->cut_seq && cut.seq <= stream->framed_seq);
    uint64_t head = stream->cut_frame_count;
    mutex_unlock(&stream->mutex);
    if (head > stream->head) {
        AUTO(etcd_plan) plan = {0};
        plan_put(&plan, SESSION_KEY(KEY_HEAD, stream->session->number), NUMBER_TEXT(head));
        if (!session_commit(stream->session, &plan, err)) return false;
        stream->head = head;
    }
    return delete_frames(stream, err);
}

static void start(struct journal *journal, struct job *checkpoint) {
    self(journal)->checkpoint = checkpoint;
}

static void do_nothing(struct journal *journal) {
}

static void release(struct journal *journal, struct journal_position position) {
}

static uint64_t begin_wipe(struct journal *journal) {
    LOCK_SCOPE(&self(journal)->mutex);
    return self(journal)->frame_count;
}

static bool has_wiped(struct journal *journal, uint64_t ticket) {
    return self(journal)->deleted_end >= ticket;
}

static void stop(struct journal *journal, struct task *stopped) {
    job_stop(&self(journal)->job, stopped);
}

static void close_stream(struct journal *journal) {
    struct stream *stream = self(journal);
    CHECK(stream->queue.count == 0 && stream->frames.count == 0);
    job_deinit(&stream->job);
    mutex_deinit(&stream->mutex);
    mem_free(stream);
}

static void write_metrics(struct journal *journal, struct writer *page) {
    struct stream *stream = self(journal);
    metrics_counter(page, "varve_stream_puts_total", "Frames of the journal put in the bucket.",
                    (double)stream->put_count);
    metrics_counter(page, "varve_stream_put_bytes_total", "Their bytes.",
                    (double)stream->put_bytes);
    metrics_counter(page, "varve_stream_put_failures_total", "PUTs of frames that have failed.",
                    (double)stream->failure_count);
    metrics_gauge(page, "varve_stream_stalled",
                  "1 while writes have waited for seconds, and are refused.",
                  stream_is_stalled(journal));
    const char *name = "varve_stream_put_seconds";
    metrics_describe(page, name, METRIC_HISTOGRAM, "How long the PUT of a frame takes.");
    metrics_histogram(page, name, METRIC_NO_LABELS, &stream->put_duration);
    name = "varve_stream_commit_seconds";
    metrics_describe(page, name, METRIC_HISTOGRAM,
                     "How long the first record of a frame waits in all.");
    metrics_histogram(page, name, METRIC_NO_LABELS, &stream->commit_duration);
}

struct journal *stream_new(struct session *session) {
    static const struct journal_functions functions = {
        start,      submit,    do_nothing, do_nothing,   position,      release,
        begin_wipe, has_wiped, stop,       close_stream, write_metrics,
    };
    struct stream *stream = MEM_NEW(struct stream);
    stream->journal.functions = &functions;
    stream->session = session;
    mutex_init(&stream->mutex, RANK_JOURNAL);
    job_init_on_worker(&stream->job, session->host, run, stream);
    return &stream->journal;
}
