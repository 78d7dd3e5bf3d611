// Numbers on the command line.

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

// Takes only digits, since strtoull would also take a sign and ignore what follows.
static bool parse_number(const char *text, uint64_t *number) {
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && !errno;
}
