/* Cursors: bytes that a caller hands back unchanged. They need no escaping in a URL. */
#pragma once

#include "admin/call.h"
#include "base/reader.h"

json_t *admin_cursor_json(struct bytes content);

/* The content of the field `cursor`, or null if it is absent or bad. */
struct bytes admin_cursor_read(struct input *in);

/* For content that makes no sense. Returns false. */
bool admin_cursor_refuse(struct admin_call *call);
