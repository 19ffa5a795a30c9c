/* The series of each topic, partition and group, under the names and labels of kafka_exporter, so
 * that dashboards made for it work. Their number is up to the clients, so it has a limit: a metric
 * that does not fit in metrics.max.series is left out whole, the least useful first. */
#pragma once

#include "api/services.h"
#include "base/writer.h"

/* On a worker. */
void offset_metrics_write(const struct services *services, struct writer *page);
