/* What a kernel sees of its team: its own rank, and the barrier. `workers.h` has the rest. */
#pragma once

#include <stddef.h>

#include "event.h"

#define OWN_LINE _Alignas(128) /* CPUs fetch cache lines in pairs */

typedef struct Team Team;
typedef struct Member Member;

/* Every member runs a task. The pieces of a loop go to whichever members come for them. */
typedef void (*Task)(void *context, Member *member);
typedef void (*Piece)(void *context, ptrdiff_t piece, int rank);

struct Member {
    OWN_LINE int rank, threads;
    Team *team;
    Chore chore;                   /* while it sleeps at a barrier */
    double slept;                  /* at barriers, during this task */
    double delayed;                /* for how long of this task it was ready but had no CPU */
    double phase_began, phase_seconds; /* CPU time, if the team is timed */
    OWN_LINE atomic_int posted;        /* a task awaits it; whoever clears this answers for it */
    Event wake;
    OWN_LINE _Atomic ptrdiff_t claimed; /* how many of its pieces of a loop are taken */
};

struct Team {
    Member **members;
    Task task;
    void *context;
    double patience; /* for how long a waiter spins */
    int timed, leaders_cpu;
    OWN_LINE atomic_int arrived;
    long phases; /* these two belong to the last to arrive */
    double span; /* if timed: the sum, over the phases, of the slowest member's CPU time */
    OWN_LINE Event released;
    atomic_int broken;
    OWN_LINE atomic_int working;
    Event finished;
};

static inline void close_phase(Team *team) {
    double slowest = 0;
    for (int rank = 0; team->timed && rank < team->members[0]->threads; rank++)
        if (team->members[rank]->phase_seconds > slowest)
            slowest = team->members[rank]->phase_seconds;
    team->span += slowest;
    team->phases++;
}

/* Returns once all members have called it, and makes their earlier writes visible.
 * A broken barrier holds nobody, so that a team that has lost a member still finishes. */
static inline void barrier_wait(Member *member) {
    if (member->threads == 1) return;
    Team *team = member->team;
    unsigned seen = atomic_load(&team->released.count);
    if (atomic_load(&team->broken)) return;
    if (team->timed) member->phase_seconds = cpu_seconds() - member->phase_began;
    if (atomic_fetch_add(&team->arrived, 1) == member->threads - 1) {
        atomic_store_explicit(&team->arrived, 0, memory_order_relaxed);
        close_phase(team);
        event_raise(&team->released);
    } else {
        member->slept += event_wait(&team->released, seen, team->patience, member->chore);
    }
    if (team->timed) member->phase_began = cpu_seconds();
}

static inline void barrier_break(Team *team) {
    atomic_store(&team->broken, 1);
    event_raise(&team->released);
}

/* Of the threads that count on one counter, each gets another number. */
static inline int count_off(atomic_int *counter) {
    return atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
}
