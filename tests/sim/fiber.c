#undef _FORTIFY_SOURCE /* Its longjmp refuses to change stacks. */

#include "sim/fiber.h"

#include "base/list.h"
#include "base/mem.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 1024 * 1024, GUARD_BYTES = 64 * 1024 };

/* AddressSanitizer must be told which stack is in use. Without it these are NULL. */
__attribute__((weak)) void __sanitizer_start_switch_fiber(void **saved, const void *stack,
                                                          size_t size);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void *saved, const void **old_stack,
                                                           size_t *old_size);

struct side {
    ucontext_t registers;
    jmp_buf place; /* Used instead without AddressSanitizer, once the side has been left. */
    bool has_place;
    const void *stack;
    size_t stack_bytes;
};

struct fiber {
    void (*run)(void *context); /* NULL once it has ended. */
    void *context;
    struct side inner, outer;
    struct link link;
};

/* Fibers are reused, as a stack is costly to map. */
static struct list spares;
static struct fiber *resumed;

static void arrive(void *saved, struct side *from) {
    if (__sanitizer_finish_switch_fiber == NULL) return;
    __sanitizer_finish_switch_fiber(saved, &from->stack, &from->stack_bytes);
}

/* Not swapcontext, in which AddressSanitizer forgets all that it knows of the stack. */
static void switch_watched(struct side *from, struct side *to) {
    void *saved = NULL;
    volatile bool is_back = false;
    CHECK(getcontext(&from->registers) == 0);
    if (!is_back) {
        is_back = true;
        __sanitizer_start_switch_fiber(&saved, to->stack, to->stack_bytes);
        setcontext(&to->registers);
    }
    arrive(saved, to);
}

/* A jump makes no system call, where getcontext and setcontext would take two fifths of a run. */
static void switch_quickly(struct side *from, struct side *to) {
    from->has_place = true;
    if (_setjmp(from->place) != 0) return;
    if (to->has_place) _longjmp(to->place, 1);
    setcontext(&to->registers);
}

static void switch_side(struct side *from, struct side *to) {
    (__sanitizer_start_switch_fiber != NULL ? switch_watched : switch_quickly)(from, to);
}

static void serve(void) {
    struct fiber *fiber = resumed;
    arrive(NULL, &fiber->outer);
    for (;;) {
        fiber->run(fiber->context);
        fiber->run = NULL;
        fiber_pause(fiber);
    }
}

static void add_spare(void) {
    uint8_t *memory = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    CHECK(memory != MAP_FAILED && mprotect(memory, GUARD_BYTES, PROT_NONE) == 0);
    struct fiber *fiber = MEM_NEW(struct fiber);
    fiber->inner = (struct side){.stack = memory + GUARD_BYTES, .stack_bytes = STACK_BYTES};
    CHECK(getcontext(&fiber->inner.registers) == 0);
    fiber->inner.registers.uc_stack.ss_sp = memory + GUARD_BYTES;
    fiber->inner.registers.uc_stack.ss_size = STACK_BYTES;
    makecontext(&fiber->inner.registers, serve, 0);
    list_append(&spares, &fiber->link);
}

struct fiber *fiber_new(void (*run)(void *context), void *context) {
    if (spares.count == 0) add_spare();
    struct fiber *fiber = CONTAINER_OF(list_pop(&spares), struct fiber, link);
    fiber->run = run;
    fiber->context = context;
    return fiber;
}

bool fiber_resume(struct fiber *fiber) {
    resumed = fiber;
    switch_side(&fiber->outer, &fiber->inner);
    if (fiber->run != NULL) return true;
    list_insert(&spares, &fiber->link, spares.first);
    return false;
}

void fiber_pause(struct fiber *fiber) {
    switch_side(&fiber->inner, &fiber->outer);
}
