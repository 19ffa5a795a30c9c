/* The end of a purge: sees to it that blobs which no log needs any more, and all that the journal
 * has held so far, are gone from the disk and the bucket. A record in the catalog lets the next
 * start finish what a crash has cut short. Only history's job may call. These block. */
#pragma once

#include "history/internal.h"

struct erasure;

/* Before the purge changes anything. The caller has a reference, and so has history. */
MUST_USE bool erasure_open(struct history *history, struct erasure **out, struct error *err);

/* Once its changes are durable, or have failed. It waits for these blobs to fall out of use. */
void erasure_start(struct erasure *erasure, const struct blob_ids *ids);

/* CALL_WAITS fills `err` too, with what it waits for. After a failure it still goes on. */
enum call_status erasure_status(const struct erasure *erasure, struct error *err);

void erasure_unref(struct erasure *erasure);

/* Takes each erasure as far as it can go now. Returns when to call again, or INT64_MAX. */
int64_t erasures_advance(struct history *history);

/* For a stop. Their records stay. */
void erasures_abandon(struct history *history);
