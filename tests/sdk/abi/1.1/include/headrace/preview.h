/* Additions to `headrace preview`, which shows each sample as images and a caption: an hr_card.
 *
 * Images, masks, boxes and labels are drawn from their tags (see <headrace/vision.h>). To draw
 * more, register a service whose table is an hr_previewer, and give its id to a field:
 *
 *     binder->tag(binder, slot, HR_TAG_PREVIEW, "preview/1/flow", err);
 */
#ifndef HEADRACE_PREVIEW_H
#define HEADRACE_PREVIEW_H

#include <headrace/value.h>

#define HR_TAG_PREVIEW "preview"
/* On a vector with a weight for each class. The value is the name of the field of class numbers. */
#define HR_TAG_TARGETS "targets"

/* Rows of RGB pixels with no gaps, which a previewer may change. They are scaled to fit the grid.
 */
typedef struct hr_picture {
    uint8_t *rgb;
    int64_t height, width;
} hr_picture;

/* A rectangle that is drawn over an image after scaling, so that it stays sharp. */
typedef struct hr_outline {
    double left, top, right, bottom; /* in the image's pixels */
    int64_t color;                   /* any number, such as a class: equal numbers get one colour */
    bool faint;                      /* a thin line, under the others */
    const char *text;                /* copied; may be NULL */
} hr_outline;

/* One sample's preview. Its functions record an allocation failure, which fails the command. */
typedef struct hr_card hr_card;
struct hr_card {
    uint32_t struct_size;
    hr_worker *worker;

    /* Sets `value` to the sample's row of a field, without the padding that "<name>/lengths"
     * implies. Returns NULL if there is no such field. */
    const hr_field *(*find)(const hr_card *card, const char *name, hr_value *value);
    /* Returns an image field as it is displayed, from 0 to 255; NULL if it is not an image, or if
     * `frame` is not displayed. An image has only frame 0. */
    hr_picture *(*picture)(hr_card *card, const char *name, int64_t frame);
    /* Appends a black image and returns it, or NULL. */
    hr_picture *(*add_picture)(hr_card *card, const char *title, int64_t height, int64_t width);
    void (*outline)(hr_card *card, hr_picture *picture, const hr_outline *outline);
    /* Appends to the caption. */
    HR_PRINTF(2, 3) void (*caption)(hr_card *card, const char *format, ...);
};

typedef struct hr_previewer {
    uint32_t struct_size;
    /* [the thread that runs the command] Called for each sample and each field that has the tag,
     * after the standard fields are drawn. */
    hr_status (*draw)(hr_card *card, const hr_field *field, const hr_value *value, hr_error *err);
} hr_previewer;

#endif
