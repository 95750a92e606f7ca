/* A team's life: parked workers, their waking, and the parallel loop. It needs no Python.
 *
 * The caller is rank 0 and each worker keeps its rank for good, so that from call to call it finds
 * its share of the data in its own cache. Teams are never freed, since their threads never end. */
#pragma once

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "team.h"

/* Idle workers spin for this share of the patience: the serial stretch between two calls is often
 * shorter than falling asleep and waking would be. */
#define IDLE_PATIENCE 0.5
#define SECONDS_PER_POLL 0.05

/* Linux may wake a worker on its waker's CPU, and leave the two there for a whole fit while
 * another CPU idles. `leave_cpu` moves this thread off `cpu` without pinning it. */
#if defined(__linux__)
static inline int current_cpu(void) { return sched_getcpu(); }
static inline void leave_cpu(int cpu) {
    cpu_set_t allowed, others;
    if (cpu < 0 || cpu != current_cpu() || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    others = allowed;
    CPU_CLR(cpu, &others);
    if (!sched_setaffinity(0, sizeof others, &others))
        sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
static inline int current_cpu(void) { return -1; }
static inline void leave_cpu(int cpu) { (void)cpu; }
#endif

static inline void *zeroed_lines(size_t size) {
    void *memory = aligned_alloc(128, size);
    return memory ? memset(memory, 0, size) : NULL;
}

static inline Team *team_new(void) {
    Team *team = zeroed_lines(sizeof(Team));
    if (team) event_init(&team->released), event_init(&team->finished);
    return team;
}

/* Adds the next rank to an idle team. */
static inline Member *team_enrol(Team *team, int rank) {
    Member **grown = realloc(team->members, (rank + 1) * sizeof(Member *));
    if (!grown) return NULL;
    team->members = grown;
    Member *member = grown[rank] = zeroed_lines(sizeof(Member));
    if (!member) return NULL;
    member->rank = rank, member->team = team;
    event_init(&member->wake);
    return member;
}

/* Waking goes down a binary tree, so that the last of T threads starts after log T wakes. */
static inline void take_part(Member *member) {
    Team *team = member->team;
    for (int child = 2 * member->rank + 1; child <= 2 * member->rank + 2; child++)
        if (child < member->threads) event_raise(&team->members[child]->wake);
    if (member->rank) leave_cpu(team->leaders_cpu);
    double began = wall_seconds(), used = member->phase_began = cpu_seconds();
    member->slept = 0;
    team->task(team->context, member);
    double now = cpu_seconds();
    member->phase_seconds = now - member->phase_began;
    member->delayed = wall_seconds() - began - (now - used) - member->slept;
}

/* What a worker's thread does for ever. */
static inline void serve(Member *member) {
    Team *team = member->team;
    for (double patience = 0;;) {
        unsigned seen = atomic_load(&member->wake.count);
        if (!atomic_exchange(&member->posted, 0)) {
            event_wait(&member->wake, seen, patience, (Chore){0});
            continue;
        }
        patience = IDLE_PATIENCE * team->patience;
        take_part(member);
        if (atomic_fetch_sub(&team->working, 1) == 1) event_raise(&team->finished);
    }
}

/* Runs `task` on the first `threads` members. If they are `optional`, those that have not begun
 * when the caller has finished are let off. */
static inline void team_run(Team *team, int threads, Task task, void *context, int optional) {
    team->task = task, team->context = context, team->leaders_cpu = current_cpu();
    team->phases = 0, team->span = 0;
    atomic_store(&team->arrived, 0), atomic_store(&team->broken, 0);
    atomic_store(&team->working, threads - 1);
    Member **members = team->members;
    for (int rank = 0; rank < threads; rank++) {
        members[rank]->threads = threads, members[rank]->delayed = 0;
        atomic_store_explicit(&members[rank]->claimed, 0, memory_order_relaxed);
    }
    /* Children first: a worker that happens to be awake begins at once, and wakes its own. */
    for (int rank = threads - 1; rank > 0; rank--) atomic_store(&members[rank]->posted, 1);

    take_part(members[0]);

    for (int rank = 1; optional && rank < threads; rank++)
        if (atomic_exchange(&members[rank]->posted, 0)) atomic_fetch_sub(&team->working, 1);
    for (;;) {
        unsigned seen = atomic_load(&team->finished.count);
        if (!atomic_load(&team->working)) break;
        event_wait(&team->finished, seen, team->patience, (Chore){0});
    }
    close_phase(team);
}

typedef struct {
    Piece piece;
    void *context;
    ptrdiff_t count;
    int (*poll)(void *); /* the caller asks it now and then whether to stop */
    void *poll_context;
    double polled_at;
} Loop;

/* Rank r owns the pieces r, r + T, r + 2T, ..., so pieces in order of falling cost balance well. */
static inline void take_pieces_of(Loop *loop, Member *member, int owner) {
    _Atomic ptrdiff_t *claimed = &member->team->members[owner]->claimed;
    while (!atomic_load_explicit(&member->team->broken, memory_order_relaxed)) {
        ptrdiff_t k = atomic_fetch_add_explicit(claimed, 1, memory_order_relaxed);
        ptrdiff_t piece = owner + k * member->threads;
        if (piece >= loop->count) return;
        loop->piece(loop->context, piece, member->rank);
        if (!member->rank && wall_seconds() - loop->polled_at > SECONDS_PER_POLL) {
            if (loop->poll(loop->poll_context)) barrier_break(member->team);
            loop->polled_at = wall_seconds();
        }
    }
}

/* The task of a `Loop`, for optional members. Each does its own pieces and then helps log T others.
 * The caller helps everyone, so that the loop ends even if no worker ever gets a CPU. */
static inline void take_pieces(void *context, Member *member) {
    for (int k = 0; k < member->threads; k = member->rank && k ? 2 * k : k + 1)
        take_pieces_of(context, member, (member->rank + k) % member->threads);
}
