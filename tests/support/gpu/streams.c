/* Streams. Each has a thread, which reads a copy's source only when the copy is due. */
#include "core.h"
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

/* The handles 0, 1 and 2 name a default stream. */
enum { LAST_DEFAULT = 2, NON_BLOCKING = 1 };
#define SECOND 1000000000L

/* `tells` is whether the callback is given the stream's error, which under HIP it never is. */
struct work { struct copy copy; callback_fn *callback; void *argument; bool tells; struct stream *handle; long due; struct work *next; };
/* Never freed, so that a use after its end is seen. */
struct stream { struct context *context; struct work *first, *last; pthread_cond_t fed; int error; bool destroyed; };

static struct { struct stream *default_stream; long busy_until, pending; } engines[DEVICES_MAX];

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void sleep_until(long time) {
    struct timespec until = {time / SECOND, time % SECOND};
    while (now() < time) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

void wait_while_stuck(int device) {
    while (stuck >> device & 1 && engines[device].pending) pthread_cond_wait(&changed, &mutex);
}

/* Called with the lock, which it lets go of meanwhile. */
static void perform(struct stream *stream, struct work *work) {
    int device = stream->context->device;
    struct copy *copy = &work->copy;
    wait_while_stuck(device);
    if (!stream->error && faulty >> device & 1) stream->error = device_error;
    long start = work->due, end = start, rate = copy_rate, *busy_until = &engines[device].busy_until;
    if (rate && !work->callback) {
        if (start < *busy_until) start = *busy_until;
        end = *busy_until = start + (double)copy->len / rate * SECOND;
    }
    pthread_mutex_unlock(&mutex);
    sleep_until(start);
    if (work->callback && !(stream->error && skip_callbacks)) {
        in_callback = true;
        work->callback(work->handle, work->tells ? stream->error : SUCCESS, work->argument);
        in_callback = false;
    } else if (!work->callback && !stream->error) {
        memcpy(copy->to, copy->from, copy->len);
        sleep_until(end);
        *(copy->to_device ? &bytes_to_device : &bytes_to_host) += copy->len;
    }
    pthread_mutex_lock(&mutex);
    if (!work->callback) end_copy(copy), copies_pending--;
    engines[device].pending--;
}

static void *serve(void *argument) {
    struct stream *stream = argument;
    prctl(PR_SET_NAME, "gpu-stream");
    LOCK;
    for (;;) {
        while (!stream->first && !stream->destroyed) pthread_cond_wait(&stream->fed, &mutex);
        struct work *work = stream->first;
        if (!work) return NULL;
        perform(stream, work);
        if (!(stream->first = work->next)) pthread_cond_broadcast(&changed);
        free(work);
    }
}

static struct stream *start_stream(struct context *context) {
    struct stream *stream = malloc(sizeof *stream);
    *stream = (struct stream){context, .fed = PTHREAD_COND_INITIALIZER};
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, stream) || pthread_detach(thread)) abort();
    return stream;
}

static int resolve(struct context *current, struct stream **stream) {
    if ((uintptr_t)*stream <= LAST_DEFAULT) {
        struct stream **made = &engines[current->device].default_stream;
        *stream = *made = *made ? *made : start_stream(current);
        return SUCCESS;
    }
    if ((*stream)->destroyed) return bad_handles++, INVALID_HANDLE;
    return (*stream)->context == current ? SUCCESS : (context_errors++, INVALID_CONTEXT);
}

static void enqueue(struct stream *stream, struct work work) {
    work.due = now() + latency_us * 1000;
    struct work *made = memcpy(malloc(sizeof work), &work, sizeof work);
    *(stream->first ? &stream->last->next : &stream->first) = made;
    stream->last = made;
    engines[stream->context->device].pending++;
    pthread_cond_signal(&stream->fed);
}

struct context *stream_context(struct stream *stream, struct context *otherwise) {
    return (uintptr_t)stream <= LAST_DEFAULT ? otherwise : stream->context;
}

int stream_create(struct context *current, struct stream **made, unsigned flags) {
    if (flags > NON_BLOCKING) return INVALID_VALUE;
    *made = start_stream(current);
    return streams++, SUCCESS;
}

int stream_destroy(struct context *current, struct stream *stream) {
    LOCK;
    if ((uintptr_t)stream <= LAST_DEFAULT) return bad_handles++, INVALID_HANDLE;
    TRY(resolve(current, &stream));
    stream->destroyed = true;
    pthread_cond_signal(&stream->fed);
    return streams--, SUCCESS;
}

int stream_copy(struct context *current, struct stream *stream, uintptr_t device, void *host, size_t len, bool to_device) {
    LOCK;
    struct work work = {0};
    TRY(resolve(current, &stream));
    if (!len) return SUCCESS;
    TRY(plan_copy(&work.copy, current, device, host, len, to_device));
    enqueue(stream, work);
    return copies_pending++, SUCCESS;
}

int stream_callback(struct context *current, struct stream *stream, callback_fn *callback, void *argument, unsigned flags, bool tells) {
    LOCK;
    struct work work = {.callback = callback, .argument = argument, .tells = tells, .handle = stream};
    if (flags || !callback) return INVALID_VALUE;
    TRY(resolve(current, &stream));
    enqueue(stream, work);
    return SUCCESS;
}

int stream_status(struct context *current, struct stream *stream, bool waits) {
    LOCK;
    TRY(resolve(current, &stream));
    while (waits && stream->first) pthread_cond_wait(&changed, &mutex);
    return stream->error ? stream->error : stream->first ? NOT_READY : SUCCESS;
}
