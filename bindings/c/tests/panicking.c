// A panic must unwind, in both libraries, and stop at the boundary. No argument causes one, so the clock fails instead.
#include "harness.h"
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>

static _Thread_local bool clock_fails;

int clock_gettime(clockid_t clock, struct timespec *time) {
    return clock_fails ? (errno = EINVAL, -1) : syscall(SYS_clock_gettime, clock, time);
}

TEST(panic, a_panic_is_an_error_code_and_the_queue_goes_on) {
    objring_client *client = CLIENT();
    objring_queue *queue = queue_of(client, 1);
    objring_completion done = OBJRING_COMPLETION_INIT;
    OK(objring_submit(queue, &ON(OBJRING_HEAD, "missing"), 1));
    clock_fails = true;
    objring_status status = objring_reap(queue, &done, 1, 1, 1000, &(size_t){0});
    clock_fails = false;
    REFUSED(OBJRING_ERROR_INTERNAL, "panicked", status);
    EXPECT(OBJRING_ERROR_NOT_FOUND, reap_one(queue).status);
    OK(objring_queue_free(queue));
    OK(objring_client_free(client));
}
