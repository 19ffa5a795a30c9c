/* etcd 3.4 and later, through its JSON gateway. It stays with one endpoint until that fails, and
 * logs in again whenever its token has expired. */
#pragma once

#include "etcd/etcd.h"
#include "etcd/options.h"
#include "os/host.h"

/* Checks the options, and contacts nothing. A request that moves no byte for `stall_ms` fails. */
MUST_USE bool etcd_gateway_open(struct host host, const struct etcd_options *options,
                                int64_t stall_ms, struct etcd **out, struct error *err);
