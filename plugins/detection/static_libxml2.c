/* What the wheel needs to link the system's static libxml2 into this plugin. */
#include <libxml/xmlversion.h>
#include <stdio.h>

/* The archive is compiled for executables, so the standard streams must be defined in the same
 * module. The linker's --wrap redirects its references to these copies. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern FILE *__real_stdin, *__real_stdout, *__real_stderr;
FILE *__wrap_stdin, *__wrap_stdout, *__wrap_stderr;

[[gnu::constructor]] static void copy_standard_streams(void)
{
    __wrap_stdin = __real_stdin;
    __wrap_stdout = __real_stdout;
    __wrap_stderr = __real_stderr;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* libxml2 converts encodings with iconv, and tries ICU only for those that iconv lacks. These stubs
 * keep ICU's 31 MB out of the wheel. */
#ifdef LIBXML_ICU_ENABLED
#include <unicode/utypes.h>

/* utypes.h adds ICU's version to each name. No converter opens, so the others are never called. */
#define DEFINE_UNUSED_STUB(name)                                                                   \
    void name(void);                                                                               \
    void name(void)                                                                                \
    {                                                                                              \
        __builtin_trap();                                                                          \
    }

void *ucnv_open(const char *name, UErrorCode *status);
void *ucnv_open(const char *name, UErrorCode *status)
{
    *status = U_UNSUPPORTED_ERROR;
    return nullptr;
}

void ucnv_close(void *converter);
void ucnv_close(void *converter)
{
}

DEFINE_UNUSED_STUB(ucnv_convertEx)
DEFINE_UNUSED_STUB(ucnv_setFromUCallBack)
DEFINE_UNUSED_STUB(ucnv_setToUCallBack)
DEFINE_UNUSED_STUB(UCNV_FROM_U_CALLBACK_STOP)
DEFINE_UNUSED_STUB(UCNV_TO_U_CALLBACK_STOP)
#endif
