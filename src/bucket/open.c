#include "bucket/open.h"

#include "bucket/file_bucket.h"
#include "bucket/s3/s3_bucket.h"

static const char FILE_SCHEME[] = "file://";
static const char S3_SCHEME[] = "s3://";

static bool open_dir(struct host host, const char *path, struct bucket **out, struct error *err) {
    size_t size = strlen(path);
    while (size > 0 && path[size - 1] == '/') size--;
    if (size == 0 || path[0] != '/') {
        return error_set(
            err, ERR_INVALID,
            "bucket.url must name a directory from the root, as in file:///var/bucket");
    }
    AUTO_FREE char *dir = mem_format("%.*s", (int)size, path);
    *out = file_bucket_new(host, dir);
    return true;
}

bool bucket_open(struct host host, const struct bucket_options *options, struct bucket **out,
                 struct error *err) {
    if (strncmp(options->url, FILE_SCHEME, strlen(FILE_SCHEME)) == 0) {
        return open_dir(host, options->url + strlen(FILE_SCHEME), out, err);
    }
    if (strncmp(options->url, S3_SCHEME, strlen(S3_SCHEME)) == 0) {
        return s3_bucket_open(host, options->url, options->s3, out, err);
    }
    return error_set(err, ERR_INVALID, "bucket.url must begin with file:// or s3://");
}
