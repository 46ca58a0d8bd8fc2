/* Mapping the rows of a column chunk to its pages. */
#pragma once

#include "footer.h"
#include "table.h"

typedef struct chunk_scan {
    hr_reader *reader;
    const column_descriptor *column;
    const chunk_metadata *metadata;
    size_t row_count;

    /* The results. */
    byte_buffer *page_groups; /* they are appended to it */
    chunk_descriptor *chunk;  /* all but its `offset` */
    uint64_t cells_size;      /* an estimate, for all rows */
} chunk_scan;

/* Reads the page headers, and the repetition levels of version 1 pages. */
hr_status find_page_groups(chunk_scan *scan, hr_worker *worker, hr_error *err);
