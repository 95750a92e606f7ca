/* Drives the native runtime without Python, for ThreadSanitizer. The data are plain variables, so
 * any ordering that the runtime fails to give shows as a race. */
#define _GNU_SOURCE
#include <assert.h>

#include "workers.h"

enum { MOST = 64, PIECES = 200, PHASES = 6, ROUNDS = 12, CALLERS = 2 };

typedef struct {
    int slots[MOST], done[PIECES], by_rank[MOST];
} Data;

static void in_step(void *context, Member *member) {
    Data *data = context;
    for (int phase = 0; phase < PHASES; phase++) {
        data->slots[member->rank] = phase;
        barrier_wait(member);
        for (int rank = 0; rank < member->threads; rank++) assert(data->slots[rank] == phase);
        barrier_wait(member);
    }
}

static void deserted(void *context, Member *member) {
    if (member->rank == member->threads / 2) return barrier_break(member->team);
    for (int phase = 0; phase < PHASES; phase++) barrier_wait(member);
}

static void piece(void *context, ptrdiff_t number, int rank) {
    Data *data = context;
    data->done[number]++, data->by_rank[rank]++;
}

static int never(void *context) { return 0; }

static void *work(void *member) { return serve(member), NULL; }

static void *call(void *unused) {
    static const int sizes[] = {1, 2, 3, 17, MOST};
    Team *team = team_new();
    Data data = {0};
    pthread_t thread;
    int enrolled = 0, loops = 0;
    for (int round = 0; round < ROUNDS; round++)
        for (int k = 0; k < 5; k++) {
            for (; enrolled < sizes[k]; enrolled++) {
                Member *member = team_enrol(team, enrolled);
                if (enrolled) pthread_create(&thread, NULL, work, member), pthread_detach(thread);
            }
            team->patience = round % 2 * 2e-5, team->timed = round % 3 == 0;
            team_run(team, sizes[k], in_step, &data, 0);
            assert(team->phases == (sizes[k] > 1) * 2 * PHASES + 1);
            team_run(team, sizes[k], deserted, NULL, 0);
            for (int again = 0; again < 5; again++, loops++) {
                Loop loop = {piece, &data, PIECES, never};
                team_run(team, sizes[k], take_pieces, &loop, 1);
                for (int number = 0; number < PIECES; number++)
                    assert(data.done[number] == loops + 1);
            }
        }
    return NULL;
}

int main(void) {
    pthread_t callers[CALLERS];
    for (int k = 0; k < CALLERS; k++) pthread_create(&callers[k], NULL, call, NULL);
    for (int k = 0; k < CALLERS; k++) pthread_join(callers[k], NULL);
}
