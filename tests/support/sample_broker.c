#include "support/sample_broker.h"

#include "blob/log_read.h"
#include "blob/log_search.h"
#include "history/history.h"
#include "partition/partition.h"
#include "wire/batch_builder.h"

enum { PRODUCER_ID = 77, VALUE_BYTES_MAX = 3000, DAMAGE_BYTES_MAX = 4096 };

struct sample_broker *sample_broker_new(uint64_t seed, struct sim_volume *volume) {
    logger_set_level(LOGGER_OFF);
    struct sample_broker *sample = MEM_NEW(struct sample_broker);
    sample->sim = sim_host_new(seed, 1);
    if (volume != NULL) {
        sim_volume_free(sample->sim->disk.volume);
        sample->sim->disk.volume = sim_volume_copy(volume);
    }
    struct broker_settings *settings = &sample->settings;
    broker_settings_init(settings);
    assert_ok(broker_settings_finish(settings, &err));
    settings->data_dir = SAMPLE_DIR;
    settings->memory_bytes = 4 * MIB;
    settings->journal_bytes = MIB;
    settings->journal_bypass_bytes = 3000;
    settings->disk_reserve_bytes = 64 * KIB;
    settings->partition_count_max = 64;
    settings->inflated_batch_bytes_max = MIB;
    settings->offsets_topic_partition_count = settings->transaction_topic_partition_count = 1;
    settings->group_initial_rebalance_delay_ms = 0;
    settings->checkpoint_interval_ms = 3600 * 1000;
    return sample;
}

void sample_broker_cleanup(struct sample_broker **sample) {
    sample_broker_stop(*sample);
    broker_settings_deinit(&(*sample)->settings);
    sim_host_free((*sample)->sim);
    mem_free(*sample);
}

bool sample_broker_start(struct sample_broker *sample, struct error *err) {
    sample->broker = broker_new(&(struct broker_options){
        .host = sample->sim->host, .settings = &sample->settings, .open_files_max = 16});
    struct sim_signal started;
    broker_start(sample->broker, sim_signal_task(&started, 0));
    SIM_RUN_UNTIL(sample->sim, started.has_run);
    if (broker_check_started(sample->broker, err)) return true;
    sample_broker_stop(sample);
    return false;
}

void sample_broker_stop(struct sample_broker *sample) {
    if (sample->broker == NULL) return;
    struct sim_signal stopped;
    broker_stop(sample->broker, sim_signal_task(&stopped, 0));
    SIM_RUN_UNTIL(sample->sim, stopped.has_run);
    sim_host_run_until_idle(sample->sim);
    broker_free(TAKE(sample->broker));
}

struct sim_volume *sample_broker_kill(struct sample_broker *sample) {
    sim_host_crash(sample->sim);
    sample_broker_stop(sample);
    sim_host_reboot(sample->sim, SIM_PROCESS_KILL);
    return sim_volume_copy(sample->sim->disk.volume);
}

void sample_broker_create_topic(struct sample_broker *sample, const char *name,
                                int32_t partition_count) {
    struct sim_signal done;
    struct topic_change change = {TOPIC_CREATE, bytes_of(name), .partition_count = partition_count,
                                  .replication_factor = -1};
    struct topic_changes changes = {&change, 1, .done = sim_signal_task(&done, 0)};
    topics_change(broker_services(sample->broker)->topics, &changes);
    SIM_RUN_UNTIL(sample->sim, done.has_run);
    require(change.error == KAFKA_NONE);
    topic_changes_deinit(&changes);
}

static void submit(struct sample_broker *sample, const char *name, int32_t index,
                   struct bytes batch) {
    const struct services *services = broker_services(sample->broker);
    AUTO(topic) *topic = topics_find(services->topics, bytes_of(name));
    require(topic_partition(topic, index) != NULL);
    AUTO(chunk) *chunk = chunk_copy(store_tails(services->store), batch);
    struct append append = {chunk, APPEND_BROKER, SEQUENCE_NONE, 40 * KIB, INT64_MAX, INT64_MAX};
    struct appended appended;
    require(partition_append(topic_partition(topic, index), &append, NULL, &appended) ==
            KAFKA_NONE);
}

static void submit_records(struct sample_broker *sample, const char *name, int32_t index,
                           struct batch_header header) {
    struct prng *prng = &sample->sim->prng;
    AUTO(writer) out = {0};
    AUTO(batch_builder) builder = {0};
    batch_builder_init(&builder, &header, &out);
    for (int64_t left = prng_between(prng, 1, 3); left > 0; left--) {
        uint8_t value[VALUE_BYTES_MAX];
        size_t size = 8 + prng_index(prng, prng_chance(prng, 50) ? 50 : sizeof value - 8);
        prng_fill(prng, value, size);
        batch_builder_append(&builder, clock_wall_ms(sample->sim->host.clock), bytes_at(value, 1),
                             bytes_at(value, size));
    }
    batch_builder_finish(&builder);
    submit(sample, name, index, writer_result(&out));
}

static void settle(struct sample_broker *sample) {
    struct sim_signal durable;
    store_await(broker_services(sample->broker)->store, sim_signal_task(&durable, 0));
    SIM_RUN_UNTIL(sample->sim, durable.has_run);
}

void sample_broker_append(struct sample_broker *sample, const char *topic, int32_t partition) {
    submit_records(sample, topic, partition, batch_header_plain(CODEC_NONE));
    settle(sample);
}

static void submit_transaction(struct sample_broker *sample, enum marker_kind kind) {
    struct batch_header header = batch_header_plain(CODEC_LZ4);
    header.attributes |= BATCH_TRANSACTIONAL;
    header.producer_id = PRODUCER_ID;
    header.producer_epoch = 0;
    submit_records(sample, "mixed", 0, header);
    AUTO(writer) marker = {0};
    batch_marker_write(
        &(struct marker){kind, PRODUCER_ID, .timestamp = clock_wall_ms(sample->sim->host.clock)},
        &marker);
    submit(sample, "mixed", 0, writer_result(&marker));
}

static void add_rounds(struct sample_broker *sample, int count) {
    for (int round = 0; round < count; round++) {
        for (int32_t i = 0; i < 4; i++) {
            submit_records(sample, "plain", i % 2, batch_header_plain(CODEC_NONE));
        }
        submit_transaction(sample, round % 2 == 0 ? MARKER_ABORT : MARKER_COMMIT);
        settle(sample);
        sim_host_run_for(sample->sim, 300);
    }
}

static void call_history(struct sample_broker *sample, struct history_call call) {
    struct sim_signal done;
    call.done = sim_signal_task(&done, 0);
    history_submit(broker_services(sample->broker)->history, &call);
    SIM_RUN_UNTIL(sample->sim, done.has_run);
    if (call.outcome.code != ERR_NONE) test_fail("%s", call.outcome.text);
    history_call_deinit(&call);
}

void sample_broker_fill(struct sample_broker *sample) {
    assert_ok(sample_broker_start(sample, &err));
    sample_broker_create_topic(sample, "plain", 2);
    sample_broker_create_topic(sample, "mixed", 1);
    add_rounds(sample, 12);
    call_history(sample, (struct history_call){HISTORY_SNAPSHOT, .name = bytes_of("early")});
    add_rounds(sample, 4);
    call_history(sample, (struct history_call){HISTORY_FORK, .topic_name = bytes_of("plain"),
                                               .name = bytes_of("fork")});
    call_history(sample, (struct history_call){HISTORY_CUT, .topic_name = bytes_of("plain"),
                                               .offsets = {5, 12}});
    sample_broker_append(sample, "fork", 0);
    add_rounds(sample, 2);
    sample_broker_stop(sample);

    assert_ok(sample_broker_start(sample, &err));
    add_rounds(sample, 5);
    call_history(sample, (struct history_call){HISTORY_SNAPSHOT, .name = bytes_of("late")});
    add_rounds(sample, 5);
    sample_broker_create_topic(sample, "scratch", 1);
    for (int i = 0; i < 4; i++) sample_broker_append(sample, "scratch", 0);
}

static bool check_seek(const struct view *view, const struct batch_header *header,
                       struct error *err) {
    struct offset_range rest = {batch_end_offset(header) - 1, view->bounds.end};
    AUTO(log_scan) scan = log_scan_of(view, (struct offset_range){rest.start, rest.start + 1});
    if (!log_scan_next(&scan, err)) {
        require(scan.has_failed);
        return false;
    }
    require(scan.header.base_offset == header->base_offset);
    return true;
}

static bool read_log(struct partition *partition, struct sample_log *out, struct error *err) {
    AUTO(view) view = partition_view(partition);
    struct offset_range offsets = {view.bounds.start, view.bounds.end};
    AUTO(log_scan) scan = log_scan_of(&view, offsets);
    int64_t latest = -1;
    out->end = offsets.start;
    while (log_scan_next(&scan, err)) {
        const struct batch_header *header = &scan.header;
        if (!check_seek(&view, header, err)) return false;
        out->end = batch_end_offset(header);
        if (header->record_count > 0) latest = MAX(latest, header->max_timestamp);
        if (header->record_count == 0 || (header->attributes & BATCH_CONTROL)) continue;
        *ARRAY_PUSH(out) = (struct sample_batch){header->base_offset, out->end, header->crc};
    }
    struct found_record found;
    if (scan.has_failed || !log_search_latest(&view, offsets, READ_BLOCKING, &found, err)) {
        return false;
    }
    return (out->end == offsets.end && found.timestamp == latest) ||
           error_set(err, ERR_DAMAGED,
                     "%s-%d is read only to offset %" PRId64 ", or has the wrong "
                     "latest time",
                     out->topic, out->partition, out->end);
}

static bool read_topic(const struct topic *topic, const char *snapshot, struct sample_logs *out,
                       struct error *err) {
    for (int32_t i = 0; i < topic->partition_count; i++) {
        struct sample_log *log = ARRAY_PUSH(out);
        *log = (struct sample_log){arena_format(&out->arena, "%s", topic->name),
                                   arena_format(&out->arena, "%s", snapshot), i};
        if (!read_log(topic->partitions[i], log, err)) return false;
    }
    return true;
}

bool sample_broker_read(struct sample_broker *sample, struct sample_logs *out, struct error *err) {
    struct topics *registry = broker_services(sample->broker)->topics;
    AUTO(topic_list) topics = topics_list(registry);
    AUTO(snapshot_list) snapshots = topics_list_snapshots(registry);
    ARRAY_EACH(topic, &topics) {
        if (!read_topic(*topic, "", out, err)) return false;
    }
    ARRAY_EACH(snapshot, &snapshots) {
        ARRAY_EACH(each, &(*snapshot)->topics) {
            if (!read_topic(each->topic, (*snapshot)->name, out, err)) return false;
        }
    }
    return true;
}

void sample_logs_cleanup(struct sample_logs *logs) {
    ARRAY_EACH(log, logs) ARRAY_DEINIT(log);
    ARRAY_DEINIT(logs);
    arena_deinit(&logs->arena);
}

const char *sample_broker_damage(struct sample_broker *sample, size_t file_index, unsigned kind,
                                 uint32_t pos, uint32_t size) {
    struct sim_disk *disk = &sample->sim->disk;
    size_t count = sim_disk_file_count(disk, SAMPLE_DIR "/");
    if (count == 0) return "";
    const char *path = arena_format(&sample->settings.arena, "%s",
                                    sim_disk_path(disk, SAMPLE_DIR "/", file_index % count));
    struct sim_content *content = &sim_volume_find(disk->volume, path)->content;
    uint8_t bytes[DAMAGE_BYTES_MAX] = {0};
    pos %= MAX(content->cached.size, 1);
    size = MIN(1 + size % sizeof bytes, content->cached.size - pos);
    switch (kind % 8) {
    case 0: sim_volume_move(disk->volume, path, NULL); return path;
    case 1: sim_content_resize(content, pos); break;
    case 2: prng_fill(&sample->sim->prng, bytes, size); /* Falls through. */
    case 3: sim_content_write(content, pos, bytes_at(bytes, size)); break;
    default:
        if (sim_content_read(content, pos, bytes, 1) == 0) break;
        bytes[0] ^= kind % 8 == 4 ? 0xff : 1 << size % 8;
        sim_content_write(content, pos, bytes_at(bytes, 1));
    }
    sim_content_sync(content);
    return path;
}
