/* For LD_PRELOAD: every pread takes 2 ms longer, as on network storage. The count goes to stderr
 * at exit, so that a program that reads in another way cannot pass for a fast one. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static ssize_t (*real_pread)(int, void *, size_t, off64_t);
static atomic_long delayed;

__attribute__((constructor)) static void start(void)
{
    *(void **)&real_pread = dlsym(RTLD_NEXT, "pread64");
}

__attribute__((destructor)) static void finish(void)
{
    fprintf(stderr, "delayed reads: %ld\n", (long)delayed);
}

/* With 64-bit offsets, which Meson always asks for, pread is this function. */
ssize_t pread64(int fd, void *buf, size_t nbytes, off64_t offset)
{
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    delayed++;
    return real_pread(fd, buf, nbytes, offset);
}
