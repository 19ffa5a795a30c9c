/* A broker's journal in a cluster: frames in the bucket, and their count in etcd.
 *
 * J1: A commit puts a frame, then raises the tail in a transaction that holds only while the
 *     session is open, and only then completes its entries. So whoever seals the session and then
 *     reads the tail finds all that was ever acknowledged.
 * J2: A frame is never put with two contents, and the tail never falls.
 * J3: Frames are deleted only below the head, which manifests have passed. */
#pragma once

#include "cluster/session.h"
#include "journal/journal.h"

/* Posts nothing before journal_start. The session must have joined by then, and outlive it. */
struct journal *stream_new(struct session *session);

/* Whether a record has waited for seconds. Under any lock. */
bool stream_is_stalled(struct journal *journal);

/* Once it has stopped: whether manifests cover all of it. */
bool stream_is_empty(struct journal *journal);

/* Moves the head to `position`, which manifests now cover, and deletes the frames before it. One
 * thread at a time may call. Blocks. */
MUST_USE bool stream_trim(struct journal *journal, struct journal_position position,
                          struct error *err);
