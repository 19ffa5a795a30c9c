/* The gateway's JSON. Numbers of 64 bits are strings, bytes are base64, and a field that has its
 * default is left out. No I/O. */
#pragma once

#include "base/writer.h"
#include "etcd/etcd.h"

const char *gateway_path(enum etcd_verb verb);
void gateway_write_request(const struct etcd_request *request, const char *prefix,
                           struct writer *out);

/* Fills in the outputs from a reply, or for a watch from one line of it. Fails as etcd.h says, also
 * if the reply tells of an error. ERR_DENIED may only mean that the token is stale. */
MUST_USE bool gateway_read_reply(struct etcd_request *request, const char *prefix, int status,
                                 struct bytes body, struct error *err);

void gateway_write_login(const char *user, const char *password, struct writer *out);

/* The token is for mem_free. It is empty if etcd asks for no login. */
MUST_USE bool gateway_read_login(int status, struct bytes body, char **token, struct error *err);
