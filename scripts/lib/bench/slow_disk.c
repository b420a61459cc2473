/* Preloaded, it makes every flush take 200 ms longer, as an SD card's can. Flushes at the same time overlap. */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <unistd.h>

static int slowly(long call, int descriptor) {
    usleep(200000);
    return syscall(call, descriptor);
}

int fsync(int descriptor) { return slowly(SYS_fsync, descriptor); }
int fdatasync(int descriptor) { return slowly(SYS_fdatasync, descriptor); }
int syncfs(int descriptor) { return slowly(SYS_syncfs, descriptor); }
