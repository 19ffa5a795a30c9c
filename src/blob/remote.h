/* Reads of objects, in chunks, through a cache in memory. Any thread may call, under no lock.
 *
 * A read that lacks a chunk fails with ERR_PENDING. Its client is woken later, and reads again from
 * the start. Meanwhile a ticket keeps the reader's place in the queue and all that it has read.
 *
 * R1: A chunk is downloaded once for all who want it, and is checked before anyone sees it.
 * R2: Tickets are served oldest first, each with all that it lacks, so every read ends.
 * R3: The cache keeps to its limit, unless one read alone needs more. That one then runs alone.
 * R4: A ticket outlives its client for a moment. Whoever reads at the same place takes it over.
 * R5: A reader that leaves its chunks unread for a second loses them to those who wait. */
#pragma once

#include "base/list.h"
#include "blob/object.h"
#include "blob/read_mode.h"
#include "bucket/bucket.h"
#include "os/host.h"

struct remote;

struct remote_options {
    struct host host;
    struct bucket *bucket; /* Must outlive it. */
    struct uuid cluster_id;
    size_t cache_bytes;
};

struct remote *remote_new(const struct remote_options *options);

/* From now on reads fail with ERR_STOPPING. Cancel the bucket's requests too, to be prompt. */
void remote_interrupt(struct remote *remote);
void remote_stop(struct remote *remote, struct task *stopped);
void remote_free(struct remote *remote); /* Once stopped, and every client has left. */

/* Empties the cache of all that no reader is using. */
void remote_forget_idle(struct remote *remote);

void remote_write_metrics(struct remote *remote, struct writer *page);

/* A request that reads. Zero all but `wake`. One thread at a time may use it and its readers. */
struct remote_client {
    /* Says that a pending read can go on. It runs under the cache's lock, on any thread, and may
     * only take a lock of RANK_LEAF and post a task. */
    void (*wake)(struct remote_client *client);

    struct remote *remote; /* The rest is private. NULL until it meets a blob in the bucket. */
    struct list tickets;
};

/* One read of a client. A new reader with the same `place` goes on where an earlier one was. */
struct remote_reader {
    struct remote_client *client;
    int64_t place;                /* Such as the offset that is wanted. */
    struct remote_ticket *ticket; /* NULL until it meets a blob in the bucket. */
};

/* The read has its answer or its error, and needs its chunks no more. */
void remote_reader_finish(struct remote_reader *reader);

/* Call it before waiting to be woken. Ends the tickets that no reader has used since the last call.
 * After this and the next, the client's readers must not be used. */
void remote_client_rest(struct remote_client *client);

/* After this `wake` is not called. */
void remote_client_leave(struct remote_client *client);

/* `pos` is in the object's content. If `out` is NULL, it only gets the range into the cache, where
 * it stays for `mode.reader`. A missing, short or corrupt object is ERR_DAMAGED. */
MUST_USE bool remote_read(struct remote *remote, const struct blob_object *object, uint64_t pos,
                          uint8_t *out, size_t size, struct read_mode mode, struct error *err);

/* How many of the bytes from `pos` on are in the cache. They stay there for the reader. */
size_t remote_hold_cached(struct remote *remote, const struct blob_object *object, uint64_t pos,
                          size_t size, struct remote_reader *reader);

/* Starts downloads, as far as no one waits and there is room. False if it stopped short. */
bool remote_read_ahead(struct remote *remote, const struct blob_object *object, uint64_t pos,
                       uint64_t size);

/* How far to read ahead of one who has read `run_bytes` in a row. */
uint64_t remote_ahead_bytes(const struct remote *remote, uint64_t run_bytes);

/* A read-ahead of that length should end at a multiple of this, so that chunks share a GET. */
uint64_t remote_ahead_step_bytes(const struct remote *remote, uint64_t ahead_bytes);

/* Where a read ended. A fixed number are remembered. */
struct remote_trail {
    uint64_t blob_id;
    int64_t offset;
    uint64_t pos;
    uint64_t run_bytes;
    bool has_leapt; /* To the next extent. In another view `offset` may then lie elsewhere. */
};

void remote_add_trail(struct remote *remote, const struct remote_trail *trail);
bool remote_find_trail(struct remote *remote, uint64_t blob_id, int64_t offset,
                       struct remote_trail *out);

/* Fails with ERR_DAMAGED, naming the object. `cause` may be the text of `err`. */
MUST_USE bool remote_damaged(const struct remote *remote, const struct blob_object *object,
                             const char *cause, struct error *err);
