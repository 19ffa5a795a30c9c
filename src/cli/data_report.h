/* What verify and repair say of a directory. */
#pragma once

#include "repair/image.h"

#include <jansson.h>

/* The damage, the lost offsets and the notes, in lines. Nothing if it is sound. */
void data_report_write(struct image *image, struct writer *out);

/* The same, and what was checked. A new reference. */
json_t *data_report_json(struct image *image);

/* Prints the lines, if there are any. */
void data_report_print(struct image *image);

/* A new object with the log's topic, partition and snapshot. */
json_t *data_log_json(const struct image_log *log);
