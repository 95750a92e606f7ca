/* What the threads of a team share: a barrier, placement, and the floating-point mode. */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#define SPIN_PAUSE() _mm_pause()
#elif defined(__aarch64__)
#define SPIN_PAUSE() __asm__ volatile("isb")
#else
#define SPIN_PAUSE()
#endif

/* A few microseconds: longer than balanced phases differ by, and short enough that little is
 * lost when the thread being waited for needs this very core. */
enum { SPINS_BEFORE_YIELD = 256 };

typedef struct {
    atomic_int arrived, round, broken;
    int parties;
} Barrier;

/* Returns once all parties have called it, and makes their earlier writes visible.
 * A broken barrier holds nobody, so that a team that has lost a member still finishes. */
static inline void barrier_wait(Barrier *barrier) {
    int round = atomic_load(&barrier->round);
    if (atomic_fetch_add(&barrier->arrived, 1) == barrier->parties - 1) {
        atomic_store_explicit(&barrier->arrived, 0, memory_order_relaxed);
        atomic_store_explicit(&barrier->round, (round + 1) & 0xffff, memory_order_release);
        return;
    }
    int spins = SPINS_BEFORE_YIELD;
    while (atomic_load(&barrier->round) == round && !atomic_load(&barrier->broken)) {
        if (spins > 0) {
            spins--;
            SPIN_PAUSE();
        } else {
            sched_yield();
        }
    }
}

static inline void barrier_break(Barrier *barrier) { atomic_store(&barrier->broken, 1); }

/* Of the threads that count on one counter, each gets another number. */
static inline int count_off(atomic_int *counter) {
    return atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
}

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

/* Optimiser moments decay into denormals, which are slow on many CPUs. `flush_denormals` makes
 * this thread treat them as zero and returns the mode to hand back to `restore_float_mode`. */
#if defined(__x86_64__)
static inline void restore_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
static inline uint64_t flush_denormals(void) {
    uint64_t mode = _mm_getcsr();
    restore_float_mode(mode | 0x8040); /* flush-to-zero and denormals-are-zero */
    return mode;
}
#elif defined(__aarch64__)
static inline void restore_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
static inline uint64_t flush_denormals(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    restore_float_mode(mode | 1 << 24); /* flush-to-zero */
    return mode;
}
#else
static inline void restore_float_mode(uint64_t mode) { (void)mode; }
static inline uint64_t flush_denormals(void) { return 0; }
#endif
