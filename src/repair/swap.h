/* Replaces some of a data directory's files as one step. New files are first written as
 * NAME.staged, which the broker ignores. Then a marker file lists those that must make way. From
 * then on the broker refuses the directory, and the rest is renames that can be run again. */
#pragma once

#include "repair/image.h"

#define STAGED_SUFFIX ".staged"

struct swap {
    struct image *image;
    uint32_t number;
    ARRAY(const char *) kept_names; /* Paths within the directory. */
};

/* Removes what an earlier one had staged, and takes the next number. */
MUST_USE bool swap_begin(struct swap *swap, struct image *image, struct error *err);
void swap_cleanup(struct swap *swap);

/* The file, if it exists, is to become NAME.kept-N. */
MUST_USE bool swap_set_aside(struct swap *swap, const char *name, struct error *err);

/* Writes NAME.staged, and syncs it. */
MUST_USE bool swap_stage(struct swap *swap, const char *name, struct bytes content,
                         struct error *err);

/* All staged files must be synced. */
MUST_USE bool swap_commit(struct swap *swap, struct error *err);
