/* Which vector units the CPU has and the operating system has enabled. */
#pragma once

#if defined(__x86_64__)
#define CPU_HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define CPU_HAS_AVX512                                                                          \
    (CPU_HAS_AVX2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && \
     __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
#define CPU_HAS_BFLOAT16 (CPU_HAS_AVX512 && __builtin_cpu_supports("avx512bf16"))
#else
#define CPU_HAS_AVX2 0
#define CPU_HAS_AVX512 0
#define CPU_HAS_BFLOAT16 0
#endif

#if defined(__aarch64__)
#define CPU_HAS_NEON 1
#else
#define CPU_HAS_NEON 0
#endif
