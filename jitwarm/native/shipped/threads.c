/* The thread pool behind `prange` and parallel ufuncs.
 *
 * None of Numba's own will do: TBB is a further library, GNU OpenMP ends a forked child, and the work queue ends the
 * process on nested or concurrent calls. This pool divides the work as OpenMP does, so sums round alike: the caller is
 * thread 0, and a nested loop runs in the thread that reaches it.
 */

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

/* Loops often follow each other closely, and waking a thread takes longer than this many tries. */
#define TRIES_BEFORE_SLEEP 4000

typedef struct {
    void (*loop)(char **, size_t *, size_t *, void *);
    char **arrays;
    size_t *dimensions, *steps, inner_dimensions, array_count;
    void *data;
    int shares, callers_thread_count;
} Job;

typedef struct Worker {
    sem_t begin, end;
    const Job *job;
    int share;
    struct Worker *next_idle;
} Worker;

static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static Worker *idle;
static int default_count = 1, build_count = 1;
static _Thread_local int chosen_count, own_id, is_in_a_loop;

void set_thread_count(int count) { chosen_count = count; }
intptr_t thread_count(void) { return chosen_count ? chosen_count : default_count; }
intptr_t thread_count_within_build(void) { return thread_count() < build_count ? thread_count() : build_count; }
intptr_t thread_id(void) { return own_id; }

static void wait_for(sem_t *signal) {
    for (int tries = 0; tries < TRIES_BEFORE_SLEEP; tries++) {
        if (!sem_trywait(signal))
            return;
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
    while (sem_wait(signal)) { /* a signal handler has interrupted it */
    }
}

static void run_share(const Job *job, int share) {
    size_t each = job->dimensions[0] / job->shares, extra = job->dimensions[0] % job->shares;
    size_t first = share * each + ((size_t)share < extra ? (size_t)share : extra);
    size_t dimensions[job->inner_dimensions + 1];
    char *arrays[job->array_count + 1];

    memcpy(dimensions, job->dimensions, sizeof dimensions);
    dimensions[0] = each + ((size_t)share < extra);
    for (size_t n = 0; n < job->array_count; n++)
        arrays[n] = job->arrays[n] + (ptrdiff_t)job->steps[n] * (ptrdiff_t)first;

    int outer_id = own_id, outer_count = chosen_count, was_in_a_loop = is_in_a_loop;
    own_id = share, chosen_count = job->callers_thread_count, is_in_a_loop = 1;
    job->loop(arrays, dimensions, job->steps, job->data);
    own_id = outer_id, chosen_count = outer_count, is_in_a_loop = was_in_a_loop;
}

static void *work(void *argument) {
    Worker *self = argument;
    for (;;) {
        wait_for(&self->begin);
        run_share(self->job, self->share);
        sem_post(&self->end);
    }
    return NULL;
}

/* An idle worker or a new one, so callers in several threads do not wait for each other. NULL if none can start. */
static Worker *take_worker(void) {
    Worker *worker = idle;
    pthread_t thread;
    if (worker) {
        idle = worker->next_idle;
        return worker;
    }
    if (!(worker = malloc(sizeof *worker)))
        return NULL;
    sem_init(&worker->begin, 0, 0);
    sem_init(&worker->end, 0, 0);
    if (!pthread_create(&thread, NULL, work, worker))
        return worker;
    free(worker);
    return NULL;
}

void parallel_for(void *loop, char **arrays, size_t *dimensions, size_t *steps, void *data, size_t inner_dimensions,
                  size_t array_count, int threads) {
    if (!dimensions[0])
        return;
    int shares = is_in_a_loop ? 1 : dimensions[0] < (size_t)threads ? (int)dimensions[0] : threads;
    Job job = {loop, arrays, dimensions, steps, inner_dimensions, array_count, data, shares, (int)thread_count()};
    if (shares == 1) {
        run_share(&job, 0);
        return;
    }

    Worker *team[shares];
    team[0] = NULL;
    pthread_mutex_lock(&idle_lock);
    for (int share = 1; share < shares; share++) {
        if ((team[share] = take_worker())) {
            team[share]->job = &job, team[share]->share = share;
            sem_post(&team[share]->begin);
        }
    }
    pthread_mutex_unlock(&idle_lock);

    for (int share = 0; share < shares; share++) {
        if (!team[share])
            run_share(&job, share);
    }
    for (int share = 1; share < shares; share++) {
        if (team[share])
            wait_for(&team[share]->end);
    }

    /* In reverse, so that each worker gets the same share next time, with that data still in its cache. */
    pthread_mutex_lock(&idle_lock);
    for (int share = shares - 1; share > 0; share--) {
        if (team[share])
            team[share]->next_idle = idle, idle = team[share];
    }
    pthread_mutex_unlock(&idle_lock);
}

/* A forked child has none of its parent's threads, and starts its own. */
static void forget_workers(void) {
    idle = NULL;
    pthread_mutex_init(&idle_lock, NULL);
}

void start_threads(int count, int count_at_build) {
    default_count = count, build_count = count_at_build;
    pthread_atfork(NULL, NULL, forget_workers);
}
