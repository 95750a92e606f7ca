/* This thread's treatment of denormal numbers. */
#pragma once

#include <stdint.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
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
