// Prints objring's version and, for each optional library, the version built for and the one found.
//
// It needs no GPU, NIC or server. It exits with 1 only if libobjring does not fit the header that this was built with,
// or if a library that it found lacks a required symbol.

#include <objring.h>
#include <stdio.h>

int main(void) {
    static char libraries[1 << 16];
    bool incomplete;
    if (OBJRING_CHECK_VERSION() || objring_describe_libraries(libraries, sizeof libraries, &incomplete)) {
        fprintf(stderr, "%s\n", objring_last_error());
        return 1;
    }
    printf("objring %s\n%s", objring_version(), libraries);
    return incomplete;
}
