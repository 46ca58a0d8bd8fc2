/* The leading members of the private structs of libjpeg's modules, in which the custom decoder
 * replaces or calls a function. Version 3 of libjpeg-turbo installs no header for these structs. It
 * has added and moved other members, but these are the same in all releases from 2.0 to 3.2. */
#pragma once

#include "../jpeg/library.h"

constexpr int FIRST_UNKNOWN_VERSION = 4'000'000; /* as LIBJPEG_TURBO_VERSION_NUMBER */

typedef void unused_method(void);

/* jpeg_decompress_struct.coef */
typedef struct coefficient_module {
    unused_method *start_input_pass, *consume_data, *start_output_pass;
    int (*decompress_data)(j_decompress_ptr info, JSAMPIMAGE planes);
} coefficient_module;

/* jpeg_decompress_struct.entropy */
typedef struct entropy_module {
    unused_method *start_pass;
    boolean (*decode_mcu)(j_decompress_ptr info, JBLOCKROW *blocks);
} entropy_module;

/* jpeg_decompress_struct.idct */
typedef struct idct_module {
    unused_method *start_pass;
    void (*transform[MAX_COMPONENTS])(j_decompress_ptr info, jpeg_component_info *component,
                                      JCOEFPTR block, JSAMPARRAY rows, JDIMENSION column);
} idct_module;

/* jpeg_decompress_struct.post and jpeg_decompress_struct.upsample */
typedef struct row_group_module {
    unused_method *start_pass;
    void (*process)(j_decompress_ptr info, JSAMPIMAGE planes, JDIMENSION *group,
                    JDIMENSION group_count, JSAMPARRAY out, JDIMENSION *row, JDIMENSION row_count);
} row_group_module;
