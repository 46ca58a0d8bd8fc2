#include "terminal.h"

#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

constexpr int EXIT_USAGE_ERROR = 2;
constexpr int BAR_WIDTH = 24;
constexpr int STOP_TIMEOUT_SECONDS = 3;
constexpr double BAR_DELAY_SECONDS = 0.3;
constexpr double REDRAW_SECONDS = 0.1;

static atomic_int stop_signal;
static struct {
    bool is_enabled, is_visible;
    double next_draw;
} bar;

double get_monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static bool is_terminal_control(wchar_t c)
{
    bool is_bidi_control = (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    bool is_invalid_in_yaml = c == 0xfeff || c == 0xfffe || c == 0xffff;
    return iswcntrl((wint_t)c) || is_bidi_control || is_invalid_in_yaml;
}

static void write_escaped(FILE *stream, const char *text, bool keeps_newlines)
{
    for (size_t remaining = strlen(text), size; remaining > 0; text += size, remaining -= size) {
        wchar_t c;
        size = mbrtowc(&c, text, remaining, &(mbstate_t){});
        if (size > remaining) {
            fprintf(stream, "\\x%02x", (unsigned char)*text);
            size = 1;
        } else if (is_terminal_control(c) && !(keeps_newlines && c == '\n')) {
            fprintf(stream, "\\u%04x", (unsigned)c);
        } else {
            fwrite(text, 1, size, stream);
        }
    }
}

void terminal_write(FILE *stream, const char *text)
{
    write_escaped(stream, text, true);
}

void terminal_erase_bar(void)
{
    if (bar.is_visible)
        fputs("\r\033[K", stderr);
    bar.is_visible = false;
}

static void draw_bar(const hr_progress *progress)
{
    char line[128];
    if (progress->total > 0) {
        double fraction = (double)HR_MIN(HR_MAX(progress->done, 0), progress->total);
        fraction /= (double)progress->total;
        char cells[BAR_WIDTH + 1] = "";
        memset(cells, '#', (size_t)(fraction * BAR_WIDTH));
        snprintf(line, sizeof line, "%.60s [%-*s] %d%%", progress->task, BAR_WIDTH, cells,
                 (int)(100 * fraction));
    } else {
        snprintf(line, sizeof line, "%.60s: %" PRId64, progress->task, progress->done);
    }
    struct winsize window = {}; /* a line that wrapped could not be erased */
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    if (window.ws_col > 0 && window.ws_col < sizeof line)
        line[window.ws_col - 1] = '\0';

    terminal_erase_bar();
    terminal_write(stderr, line);
    fflush(stderr);
    bar.is_visible = true;
}

static bool report_progress(void *user, const hr_progress *progress)
{
    if (bar.is_enabled && progress->task && get_monotonic_seconds() >= bar.next_draw) {
        draw_bar(progress);
        bar.next_draw = get_monotonic_seconds() + REDRAW_SECONDS;
    }
    return stop_signal == 0;
}

static void print_message(void *user, const char *message)
{
    terminal_erase_bar();
    fputs("headrace: ", stderr);
    write_escaped(stderr, message, false); /* a newline in a file name could forge a message */
    fputc('\n', stderr);
}

static void handle_signal(int number)
{
    /* The alarm terminates a process that cannot poll `stop_signal`, as when a read hangs. */
    if (atomic_exchange(&stop_signal, number) == 0)
        alarm(STOP_TIMEOUT_SECONDS);
}

const hr_hooks *terminal_open(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    setvbuf(stderr, nullptr, _IOLBF, 0);
    bar.is_enabled = isatty(STDERR_FILENO);
    bar.next_draw = get_monotonic_seconds() + BAR_DELAY_SECONDS;

    static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < HR_COUNT(stop_signals); i++) {
        struct sigaction inherited;
        sigaction(stop_signals[i], nullptr, &inherited);
        if (inherited.sa_handler != SIG_IGN) /* as under nohup */
            sigaction(stop_signals[i], &(struct sigaction){.sa_handler = handle_signal}, nullptr);
    }
    signal(SIGXFSZ, SIG_IGN); /* a write beyond the limit then fails, and is cleaned up */

    static const hr_hooks hooks = {sizeof hooks, .waiting = report_progress, .note = print_message};
    return &hooks;
}

int terminal_close(hr_status status, hr_error *err)
{
    terminal_erase_bar();
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == HR_OK)
        status = hr_fail(err, HR_ERR_IO, "cannot write the results: %s", strerror(errno));
    if (stop_signal) {
        fflush(stderr);
        signal(stop_signal, SIG_DFL);
        raise(stop_signal);
    }
    if (status == HR_OK)
        return EXIT_SUCCESS;
    print_message(nullptr, err->message);
    return status == HR_ERR_CONFIG ? EXIT_USAGE_ERROR : EXIT_FAILURE;
}
