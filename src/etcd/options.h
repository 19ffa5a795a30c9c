/* How to reach etcd. The texts are borrowed, and all but the first two may be NULL. */
#pragma once

#include "base/check.h"

struct etcd_options {
    const char *urls; /* With commas between them. */
    const char *prefix;
    const char *user, *password;
    const char *ca_file, *certificate_file, *key_file;
};
