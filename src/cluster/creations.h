/* Topics that a broker wants by itself, such as those that Metadata creates, are created by the
 * controller. Clients' own changes go there as whole requests. */
#pragma once

#include "cluster/peers.h"
#include "partition/topics.h"

void creations_serve(struct peers *peers, struct topics *topics);

/* As `forward` in topics_cluster. */
void creations_forward(struct peers *peers, struct topics *topics, struct topic_changes *changes);
