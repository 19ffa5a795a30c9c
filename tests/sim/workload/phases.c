#include "sim/workload/phases.h"

#include "sim/workload/ledger.h"

enum { PATIENCE_MS = 60000 };

static void audit_each_start(struct actor *auditor) {
    struct world *world = auditor->world;
    while (actor_retry(auditor)) {
        arena_deinit(&auditor->arena);
        bool is_done = world->is_audit_due;
        for (const struct feature *const *each = world->features; *each != NULL && is_done;
             each++) {
            is_done = (*each)->audit == NULL || (*each)->audit(auditor);
        }
        if (!is_done || (!world->plan.is_cluster && world->machines->access == ACCESS_NONE))
            continue;
        world->is_audit_due = false;
        if (!world->plan.is_cluster) world->machines->access = ACCESS_ALL;
        actors_wake(world);
    }
}

void features_start(struct world *world, const struct feature *const *features) {
    world->features = features;
    world->ledger = ledger_new(world);
    actor_start(world, "auditor", audit_each_start, NULL)->is_auditor = true;
    for (; *features != NULL; features++) {
        if ((*features)->start != NULL) (*features)->start(world);
    }
}

/* An actor that has yet to do what this phase asks, or NULL. */
static const struct actor *find_laggard(const struct world *world) {
    LIST_EACH(link, &world->actors) {
        const struct actor *actor = CONTAINER_OF(link, struct actor, link);
        if (actor->is_auditor && world->is_audit_due) return actor;
        if (actor->is_auditor) continue;
        if (world->phase == PHASE_CALM && actor->excused_until_ms > world_now_ms(world)) continue;
        if (world->phase != PHASE_CALM || actor->progress_count < 2) return actor;
    }
    return NULL;
}

void phase_begin(struct world *world, enum phase phase) {
    world_trace(world, "phase %d begins", phase);
    world->phase = phase;
    world->phase_began_ms = world_now_ms(world);
    LIST_EACH(link, &world->actors) CONTAINER_OF(link, struct actor, link)->progress_count = 0;
}

bool phase_goes_on(struct world *world) {
    const struct actor *laggard = find_laggard(world);
    if (laggard == NULL) return false;
    int64_t since_ms = MAX(world->phase_began_ms, laggard->excused_until_ms);
    EXPECT(world, world_now_ms(world) - since_ms < PATIENCE_MS, "%s makes no progress",
           laggard->name);
    return !world_has_failed(world);
}
