/* Injects slow and short reads, and the absence of io_uring. */
#include "fixtures.h"

#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

atomic_bool reads_are_slow;
atomic_int max_concurrent_reads;
static atomic_int concurrent_read_count;

/* The library's reads come here first. */
ssize_t pread64(int fd, void *buf, size_t nbytes, off64_t offset)
{
    if (reads_are_slow) {
        int waiting = ++concurrent_read_count;
        if (waiting > max_concurrent_reads)
            max_concurrent_reads = waiting;
        usleep(500);
        concurrent_read_count--;
    }
    /* They may come short, too. */
    struct iovec chunk = {buf, reads_are_slow && nbytes > 1000 ? nbytes - 100 : nbytes};
    return preadv(fd, &chunk, 1, offset);
}

void forbid_uring(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    ck_assert_int_eq(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ck_assert_int_eq(
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){HR_COUNT(rules), rules}),
        0);
}

bool is_uring_usable(void)
{
    struct io_uring ring;
    if (io_uring_queue_init(1, &ring, 0) != 0)
        return false;
    io_uring_queue_exit(&ring);
    write_test_text("cached", "x");
    int file = open("cached", O_RDONLY | O_CLOEXEC);
    bool need_not_wait = preadv2(file, &(struct iovec){(char[1]){0}, 1}, 1, 0, RWF_NOWAIT) == 1;
    close(file);
    return need_not_wait;
}
