/* A counter that threads wait on: by spinning at first, and then asleep. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#define SPIN_PAUSE() _mm_pause()
#elif defined(__aarch64__)
#define SPIN_PAUSE() __asm__ volatile("isb")
#else
#define SPIN_PAUSE()
#endif

enum { SPINS_PER_CLOCK = 64 }; /* most waits end before the clock is first read */

typedef struct {
    atomic_uint count;
    atomic_int sleepers;
    double raised_at; /* under `lock`, and kept only while there are sleepers */
    pthread_mutex_t lock;
    pthread_cond_t raised;
} Event;

/* What a sleeper does every 50 ms, if `call` is not NULL. */
typedef struct {
    void (*call)(void *context);
    void *context;
} Chore;

static inline double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
static inline double wall_seconds(void) { return seconds_on(CLOCK_MONOTONIC); }
static inline double cpu_seconds(void) { return seconds_on(CLOCK_THREAD_CPUTIME_ID); }

static inline void event_init(Event *event) {
    pthread_mutex_init(&event->lock, NULL);
    pthread_cond_init(&event->raised, NULL);
}

/* The raiser counts and then looks for sleepers; a waiter enlists and then looks at the count. All
 * four are sequentially consistent, so at least one of the two sees the other. */
static inline void event_raise(Event *event) {
    atomic_fetch_add(&event->count, 1);
    if (!atomic_load(&event->sleepers)) return;
    pthread_mutex_lock(&event->lock);
    event->raised_at = wall_seconds();
    pthread_mutex_unlock(&event->lock);
    pthread_cond_broadcast(&event->raised);
}

/* Entered and left with the lock. */
static inline void doze(Event *event, Chore chore) {
    const double until = seconds_on(CLOCK_REALTIME) + 0.05;
    const struct timespec limit = {(time_t)until, (long)(1e9 * (until - (double)(time_t)until))};
    if (!pthread_cond_timedwait(&event->raised, &event->lock, &limit)) return;
    pthread_mutex_unlock(&event->lock);
    chore.call(chore.context);
    pthread_mutex_lock(&event->lock);
}

/* Returns once the count is no longer `seen`, with the seconds that it slept before the raise. */
static inline double event_wait(Event *event, unsigned seen, double patience, Chore chore) {
    double since = 0, now;
    do {
        for (int spin = 0; spin < SPINS_PER_CLOCK; spin++) {
            if (atomic_load(&event->count) != seen) return 0;
            SPIN_PAUSE();
        }
        now = wall_seconds();
        if (!since) since = now;
    } while (now - since < patience);

    pthread_mutex_lock(&event->lock);
    atomic_fetch_add(&event->sleepers, 1);
    while (atomic_load(&event->count) == seen) {
        if (chore.call) doze(event, chore);
        else pthread_cond_wait(&event->raised, &event->lock);
    }
    atomic_fetch_sub(&event->sleepers, 1);
    double slept = event->raised_at - now;
    pthread_mutex_unlock(&event->lock);
    return slept > 0 ? slept : 0;
}
