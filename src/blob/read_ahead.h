/* Notices who reads evicted blobs in order, and downloads ahead of them: the further, the longer
 * they have kept it up. Nothing here blocks. */
#pragma once

#include "blob/blob.h"
#include "log/view.h"

/* For a read at `offset`, in the view's extent of that index. Gives the bytes that were read in a
 * row up to there, or 0. */
uint64_t read_ahead_start(const struct view *view, size_t index, int64_t offset);

/* For one who reads the whole extent, and has come to `pos`. */
void read_ahead_extent(const struct extent *extent, uint64_t pos);

/* A run of `run_bytes` has come to `place` in that extent. */
void read_ahead_note(const struct view *view, size_t index, struct blob_place place,
                     uint64_t run_bytes);
