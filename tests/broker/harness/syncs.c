// Preloaded into the broker, so that a test can count, hold up and fail the syncs of partitions' segments.
// It is steered through files in the folder that SYNCS names.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int watched_sync(long call, int file) {
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t size = readlink(link, path, sizeof path - 1);
    if (size < 4 || strcmp(path + size - 4, ".log") != 0 || strstr(path, "/metadata/")) {
        return syscall(call, file);
    }

    int folder = open(getenv("SYNCS"), O_RDONLY | O_DIRECTORY);
    int begun = openat(folder, "begun", O_WRONLY | O_APPEND);
    dprintf(begun, "%s\n", path);
    close(begun);
    while (faccessat(folder, "hold", F_OK, 0) == 0) {
        usleep(1000);
    }
    int fails = faccessat(folder, "fail", F_OK, 0) == 0;
    close(folder);
    if (fails) {
        errno = EIO;
        return -1;
    }
    return syscall(call, file);
}

int fsync(int file) { return watched_sync(SYS_fsync, file); }
int fdatasync(int file) { return watched_sync(SYS_fdatasync, file); }
