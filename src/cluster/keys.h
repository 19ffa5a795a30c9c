/* The names and the plain values that a cluster keeps in etcd, and its names in the bucket. Numbers
 * in names have a fixed width, so that they sort. No I/O. docs/formats.md describes each. */
#pragma once

#include "base/bytes.h"

enum { CLUSTER_FORMAT = 1 }; /* The highest that this release can work in. */

#define KEY_FACTS "cluster"
#define KEY_FOUNDING "founding"
#define KEY_CLAIMED "claimed"
#define KEY_SESSIONS "sessions"
#define KEY_POINTS "points"
#define KEY_STEP "step/"
#define KEY_HEAD "head/"
#define KEY_TAIL "tail/"
#define KEY_MANIFEST "manifest/"
#define KEY_COMMIT "commit/"

/* Every broker watches these. */
#define KEY_WATCHED "w/"
#define KEY_FORMAT "w/format"
#define KEY_CATALOG "w/catalog"
#define KEY_BEAT "w/beat"
#define KEY_MEMBER "w/member/"
#define KEY_OPEN "w/open/"
#define KEY_ALIVE "w/alive/"
#define KEY_OWNER "w/owner/"

#define FRAME_FOLDER "wal/"
#define PACK_FOLDER "manifests/"

struct key {
    char text[64];
};

/* These last to the end of the enclosing block. The third is the end of a range that has all keys
 * in a folder. */
#define SESSION_KEY(folder, session) key_of_session(folder, session, &(struct key){{0}})
#define LOG_KEY(folder, log_id) key_of_number(folder, log_id, &(struct key){{0}})
#define FOLDER_END(folder) key_after_folder(folder, &(struct key){{0}})
#define NUMBER_TEXT(number) bytes_of(LOG_KEY("", number))

const char *key_of_session(const char *folder, uint32_t session, struct key *out);
const char *key_of_number(const char *folder, uint64_t number, struct key *out);
const char *key_after_folder(const char *folder, struct key *out);

/* False unless `text` is `folder` and then a number, as these write it. */
bool key_parse(const char *text, const char *folder, uint64_t *number);

/* Who leads a log. A session of 0, or one that is no longer a member, is nobody. */
struct owner {
    uint32_t session;
    int32_t epoch;
};

#define OWNER_TEXT(owner) bytes_of(owner_format(owner, &(struct key){{0}}))
const char *owner_format(struct owner owner, struct key *out);
bool owner_parse(const char *text, struct owner *out);

/* A frame of a stream, or a pack of manifests. */
struct object_name {
    uint32_t session;
    uint64_t number;
};

#define OBJECT_NAME(folder, name) object_name_format(folder, name, &(struct key){{0}})
const char *object_name_format(const char *folder, struct object_name name, struct key *out);
bool object_name_parse(const char *text, const char *folder, struct object_name *out);
int object_name_compare(const void *left, const void *right); /* Also for qsort. */
