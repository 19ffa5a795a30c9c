#include "clean/sieve.h"

#include <stdlib.h>

struct batch_note batch_note_of(const struct batch_header *header) {
    return (struct batch_note){
        .offsets = {header->base_offset, batch_end_offset(header)},
        .producer_id = header->producer_id,
        .horizon_ms = header->base_timestamp,
        .attributes = header->attributes,
        .is_empty = header->record_count == 0,
    };
}

bool batch_note_matters(const struct batch_note *note) {
    return (note->attributes & (BATCH_TRANSACTIONAL | BATCH_CONTROL)) != 0 || note->has_tombstone ||
           note->has_null_key;
}

/* Sets `*index` to where `number` is, or belongs. */
static bool numbers_find(const struct numbers *numbers, int64_t number, size_t *index) {
    size_t low = 0;
    for (size_t high = numbers->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (numbers->items[middle] >= number) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    *index = low;
    return low < numbers->count && numbers->items[low] == number;
}

static bool numbers_have(const struct numbers *numbers, int64_t number) {
    size_t index = 0;
    return numbers_find(numbers, number, &index);
}

static int compare(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int compare_numbers(const void *left, const void *right) {
    return compare(*(const int64_t *)left, *(const int64_t *)right);
}

/* One producer's ranges never overlap, so two that do are the same. */
static int compare_ranges(const void *left, const void *right) {
    const struct aborted_range *a = left;
    const struct aborted_range *b = right;
    if (a->producer_id != b->producer_id) return compare(a->producer_id, b->producer_id);
    return (a->first_offset > b->marker_offset) - (a->marker_offset < b->first_offset);
}

struct sieve_rules sieve_rules_of(const struct view *view, int64_t end_offset,
                                  const struct producer_states *producers, int64_t wall_ms) {
    struct sieve_rules rules = {
        .offsets = {view->bounds.start, end_offset},
        .stable_offset = view->bounds.stable,
        .wall_ms = wall_ms,
    };
    view_aborted(view, rules.offsets, &rules.aborted);
    if (rules.aborted.count > 1) {
        qsort(rules.aborted.items, rules.aborted.count, sizeof(struct aborted_range),
              compare_ranges);
    }
    ARRAY_EACH(producer, producers) {
        size_t count = producer->batch_count;
        *ARRAY_PUSH(&rules.last_batches) =
            count > 0 ? producer->batches[count - 1].base_offset : producer->marker_offset;
    }
    if (rules.last_batches.count > 1) {
        qsort(rules.last_batches.items, rules.last_batches.count, sizeof(int64_t), compare_numbers);
    }
    return rules;
}

void sieve_rules_cleanup(struct sieve_rules *rules) {
    ARRAY_DEINIT(&rules->aborted);
    ARRAY_DEINIT(&rules->last_batches);
}

bool sieve_rules_is_aborted(const struct sieve_rules *rules, int64_t producer_id, int64_t offset) {
    struct aborted_range wanted = {producer_id, offset, offset};
    return rules->aborted.count > 0 && bsearch(&wanted, rules->aborted.items, rules->aborted.count,
                                               sizeof wanted, compare_ranges) != NULL;
}

struct sieve sieve_of(const struct sieve_rules *rules) {
    return (struct sieve){.rules = rules, .due_wall_ms = INT64_MAX};
}

struct sieve sieve_copy(const struct sieve *sieve) {
    struct sieve copy = {.rules = sieve->rules, .due_wall_ms = sieve->due_wall_ms};
    ARRAY_EACH(producer_id, &sieve->open) *ARRAY_PUSH(&copy.open) = *producer_id;
    return copy;
}

void sieve_cleanup(struct sieve *sieve) {
    ARRAY_DEINIT(&sieve->open);
}

static bool is_marker(const struct batch_note *note) {
    return (note->attributes & BATCH_CONTROL) != 0;
}

static bool is_in_txn(const struct batch_note *note) {
    return !is_marker(note) && (note->attributes & BATCH_TRANSACTIONAL) != 0;
}

static bool has_horizon(const struct batch_note *note) {
    return (note->attributes & BATCH_DELETE_HORIZON) != 0;
}

static bool is_trimmed(const struct sieve *sieve, const struct batch_note *note) {
    return note->offsets.end <= sieve->rules->offsets.start;
}

static bool is_last(const struct sieve *sieve, const struct batch_note *note) {
    return note->offsets.end == sieve->rules->stable_offset;
}

static bool holds_deletable(const struct batch_note *note) {
    return is_marker(note) ? !note->is_empty : note->has_tombstone;
}

enum batch_fate sieve_judge(const struct sieve *sieve, const struct batch_note *note) {
    if (is_trimmed(sieve, note)) return BATCH_EMPTIED;
    if (is_marker(note) && numbers_have(&sieve->open, note->producer_id)) return BATCH_UNTOUCHED;
    if (is_in_txn(note) &&
        sieve_rules_is_aborted(sieve->rules, note->producer_id, note->offsets.start)) {
        return BATCH_EMPTIED;
    }
    bool is_expired = has_horizon(note) && note->horizon_ms <= sieve->rules->wall_ms;
    return is_expired && !is_last(sieve, note) ? BATCH_EXPIRED : BATCH_FILTERED;
}

bool sieve_keeps_empty(const struct sieve *sieve, const struct batch_note *note) {
    if (is_trimmed(sieve, note)) return false;
    return is_last(sieve, note) || numbers_have(&sieve->rules->last_batches, note->offsets.start);
}

bool sieve_would_change(const struct sieve *sieve, const struct batch_note *note) {
    if (is_trimmed(sieve, note)) return false;
    /* An empty batch costs next to nothing, unless it keeps a marker from going. */
    if (note->is_empty) return is_in_txn(note) && !sieve_keeps_empty(sieve, note);
    switch (sieve_judge(sieve, note)) {
    case BATCH_UNTOUCHED: return false;
    case BATCH_FILTERED: return note->has_null_key || (holds_deletable(note) && !has_horizon(note));
    case BATCH_EXPIRED: return note->has_null_key || holds_deletable(note);
    case BATCH_EMPTIED: break;
    }
    return true;
}

void sieve_keep(struct sieve *sieve, const struct batch_note *note) {
    if (is_trimmed(sieve, note)) return;
    size_t index = 0;
    bool is_open = numbers_find(&sieve->open, note->producer_id, &index);
    if (is_marker(note) && is_open) {
        ARRAY_REMOVE(&sieve->open, index, 1);
        return;
    }
    if (is_in_txn(note) && !is_open) *ARRAY_INSERT(&sieve->open, index) = note->producer_id;
    if (holds_deletable(note) && has_horizon(note) && !is_last(sieve, note)) {
        sieve->due_wall_ms = MIN(sieve->due_wall_ms, note->horizon_ms);
    }
}
