/* The three products of a depthwise convolution. Each channel has a filter of its own, so they are
 * elementwise, with channels along the vector. A few patches at a time share each load of a weight.
 */
#pragma once

#include "tile.h"

enum { PATCHES_AT_ONCE = 4 };

typedef struct {
    ptrdiff_t patches, channels, tap_count;
    /* Tap k of patch i is the channels from image + origins[i] + taps[k] on. */
    real *image;
    const ptrdiff_t *origins, *taps;
    real *filters; /* (tap_count, channels), in panels */
    real *outputs; /* (patches, stride) */
    ptrdiff_t stride;
} Channelwise;

/* Which of the three is computed from the other two. The last two are added to. */
enum { TO_OUTPUTS, TO_FILTERS, TO_IMAGE };

INLINE void few_patches(const Channelwise *p, ptrdiff_t first, const int count, const int result) {
    for (ptrdiff_t c = 0; c < p->channels; c += LANES) {
        real *filter = p->filters + c / PANEL * p->tap_count * PANEL + c % PANEL;
        real *output = p->outputs + first * p->stride + c, *patch[PATCHES_AT_ONCE];
        vec y[PATCHES_AT_ONCE];
        UNROLLED for (int i = 0; i < count; i++) {
            patch[i] = p->image + p->origins[first + i] + c;
            y[i] = result == TO_OUTPUTS ? splat(0) : load(output + i * p->stride);
        }
        /* Backwards, a pixel meets its patches in their order, however many are taken at once. */
        for (ptrdiff_t k = p->tap_count - 1; k >= 0; k--) {
            vec w = load(filter + k * PANEL);
            const ptrdiff_t tap = p->taps[k];
            UNROLLED for (int i = 0; i < count; i++) {
                const vec x = load(patch[i] + tap);
                if (result == TO_OUTPUTS) y[i] = vfma(x, w, y[i]);
                if (result == TO_FILTERS) w = vfma(x, y[i], w);
                if (result == TO_IMAGE) store(patch[i] + tap, vfma(w, y[i], x));
            }
            if (result == TO_FILTERS) store(filter + k * PANEL, w);
        }
        if (result == TO_OUTPUTS)
            UNROLLED for (int i = 0; i < count; i++) store(output + i * p->stride, y[i]);
    }
}

INLINE void all_patches(const Channelwise p, const int result) {
    ptrdiff_t i = 0;
    for (; i + PATCHES_AT_ONCE <= p.patches; i += PATCHES_AT_ONCE)
        few_patches(&p, i, PATCHES_AT_ONCE, result);
    for (; i < p.patches; i++) few_patches(&p, i, 1, result);
}

static __attribute__((noinline, unused)) void channelwise(const Channelwise *p, int result) {
    if (result == TO_OUTPUTS) all_patches(*p, TO_OUTPUTS);
    else if (result == TO_FILTERS) all_patches(*p, TO_FILTERS);
    else all_patches(*p, TO_IMAGE);
}
