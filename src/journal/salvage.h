/* Reads a journal whatever state it is in, for a stopped broker. It needs neither the list of files
 * nor an unbroken chain of frames, and it writes nothing. The functions block. */
#pragma once

#include "journal/frame.h"

struct found_frame {
    size_t file_number;
    uint64_t pos;
    struct frame_header header;
    bool is_intact;     /* Its payload matches its CRC. */
    uint64_t first_seq; /* Of its first fragment, if it is intact. */
};

/* In the order in which they were written. */
struct found_frames {
    ARRAY_FIELDS(struct found_frame);
};

struct salvaged_record {
    uint64_t seq;
    struct bytes bytes;
    bool is_certain; /* If not, no frame's CRC covers it: it may be wrong anywhere, or cut short. */
};

/* By ascending sequence number, perhaps with gaps. */
struct salvaged_records {
    ARRAY_FIELDS(struct salvaged_record);
    struct arena arena;
};

void found_frames_cleanup(struct found_frames *frames);
void salvaged_records_cleanup(struct salvaged_records *records);

/* Every frame with an intact header, but for those that a recovery has passed over as torn. */
MUST_USE bool journal_find_frames(struct disk *disk, const char *dir, uint32_t secret,
                                  struct found_frames *out, struct error *err);

/* All that is left of the records after `seq`. */
MUST_USE bool journal_find_records(struct disk *disk, const char *dir,
                                   const struct found_frames *frames, uint64_t seq,
                                   struct salvaged_records *out, struct error *err);

/* Works the secret out from the frames, for a checkpoint that has lost it. Leaves `*secret` alone
 * if there is no frame. */
MUST_USE bool journal_find_secret(struct disk *disk, const char *dir, uint32_t *secret,
                                  struct error *err);
