/* The records of __transaction_state, in Kafka's layout. The key is the transactional id, and the
 * value is its whole state. A null value removes the id. */
#pragma once

#include "base/error.h"
#include "base/writer.h"
#include "txn/txn.h"

void txn_record_write_key(struct bytes id, struct writer *out);
void txn_record_write_value(const struct txn *txn, struct writer *out);

/* Both fail with ERR_UNSUPPORTED for a newer layout, and otherwise with ERR_DAMAGED. The id borrows
 * from `key`. Release the state with txn_deinit. */
MUST_USE bool txn_record_read_key(struct bytes key, struct bytes *id, struct error *err);
MUST_USE bool txn_record_read_value(struct bytes value, struct txn *out, struct error *err);
