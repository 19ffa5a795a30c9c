/* Makes record values and checks them when they come back.
 * A value is a stamp (producer, sequence, time of sending) and then random bytes, or random text,
 * that the stamp and the partition select. So a reader detects a changed, lost, doubled, reordered
 * or misplaced record, and nothing is kept for each record.
 * One thread at a time may use a producer's number, and one a checklist. */
#pragma once

#include "load.h"

enum { LEDGER_RECORD_BYTES_MIN = 16, LEDGER_RECORD_BYTES_MAX = 512 * 1024 };

struct ledger;
struct checklist; /* What one reader has seen of a ledger. */

struct ledger *ledger_new(const struct load_shape *shape);
void ledger_free(struct ledger *ledger);

/* Fills `value`, of the shape's record size, with the producer's next record for the partition. */
void ledger_issue(struct ledger *ledger, uint32_t producer, uint32_t partition, uint8_t *value);

/* How many records have been issued. No producer may be running. */
uint64_t ledger_issued_count(const struct ledger *ledger);

struct checklist *ledger_checklist_new(const struct ledger *ledger);
void ledger_checklist_free(struct checklist *checklist);

/* Fails the program unless `value` is its producer's next record. Returns when it was issued. */
uint64_t ledger_check(struct checklist *checklist, uint32_t partition, const void *value,
                      size_t size);

/* Fails the program unless exactly the issued records have been checked. */
void ledger_check_complete(const struct checklist *checklist);
