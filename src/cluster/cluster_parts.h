/* What the files behind cluster.h share. */
#pragma once

#include "cluster/cluster.h"

void cluster_init_reach(struct cluster *cluster);
