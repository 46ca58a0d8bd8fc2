/* libjpeg-turbo's accurate IDCT spreads one block over an AVX2 vector, and spends much of its time
 * on moving data between the vector's halves. This one has a block in each half. It has the same
 * results as the library's SIMD code, also where 16-bit sums overflow. */
#include "idct.h"

#include "library_modules.h"

/* Visits the blocks of a block_row. */
typedef struct block_iterator {
    JBLOCK *next;
    int column, mcu_width, gap; /* in blocks; `gap` is the rest of an MCU */
} block_iterator;

static inline JCOEF *take_block(block_iterator *it)
{
    JCOEF *block = *it->next++;
    if (++it->column == it->mcu_width) {
        it->column = 0;
        it->next += it->gap;
    }
    return block;
}

static void transform_with_library(j_decompress_ptr info, jpeg_component_info *component,
                                   JCOEF *block, JSAMPARRAY rows, uint32_t index)
{
    const idct_module *idct = (const idct_module *)info->idct;
    idct->transform[component->component_index](info, component, block, rows, index * DCTSIZE);
}

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define INLINE_AVX2 static inline __attribute__((always_inline, target("avx2")))
#define UNROLLED _Pragma("GCC unroll 8")

constexpr int FRACTION_BITS = 13; /* of the constants */
constexpr int PASS_BITS = 2;      /* the extra precision between the passes */

typedef int32_t int32x8 __attribute__((vector_size(32)));

/* Interleaves one half of the 16-bit elements of `a` and `b`. */
INLINE_AVX2 __m256i interleave(__m256i a, __m256i b, int half)
{
    return half ? _mm256_unpackhi_epi16(a, b) : _mm256_unpacklo_epi16(a, b);
}

INLINE_AVX2 int32x8 multiply_pairs(__m256i pairs, int16_t first, int16_t second)
{
    const uint32_t factors = (uint32_t)(uint16_t)second << 16 | (uint16_t)first;
    return (int32x8)_mm256_madd_epi16(pairs, _mm256_set1_epi32((int32_t)factors));
}

INLINE_AVX2 int32x8 add(int32x8 a, int32x8 b)
{
    return (int32x8)_mm256_add_epi32((__m256i)a, (__m256i)b);
}

INLINE_AVX2 int32x8 subtract(int32x8 a, int32x8 b)
{
    return (int32x8)_mm256_sub_epi32((__m256i)a, (__m256i)b);
}

/* Transforms the columns of `v` by the algorithm of Loeffler, Ligtenberg and Moschytz, and shifts
 * the results right by `shift` bits. */
INLINE_AVX2 void transform_columns(__m256i v[DCTSIZE], int shift)
{
    const __m256i sum04 = _mm256_add_epi16(v[0], v[4]), difference04 = _mm256_sub_epi16(v[0], v[4]);
    const __m256i sum37 = _mm256_add_epi16(v[3], v[7]), sum15 = _mm256_add_epi16(v[1], v[5]);
    /* Times 1 << 8, this is half of the result's unit. */
    const __m256i rounding = _mm256_set1_epi16((int16_t)(1 << (shift - 1 - 8)));
    int32x8 results[2][DCTSIZE];
    UNROLLED for (int half = 0; half < 2; half++)
    {
        constexpr int16_t one = 1 << FRACTION_BITS;
        const int32x8 e0 = multiply_pairs(interleave(sum04, rounding, half), one, 1 << 8);
        const int32x8 e1 = multiply_pairs(interleave(difference04, rounding, half), one, 1 << 8);
        const __m256i v26 = interleave(v[2], v[6], half);
        const int32x8 e2 = multiply_pairs(v26, 4433, 4433 - 15137);
        const int32x8 e3 = multiply_pairs(v26, 4433 + 6270, 4433);
        const int32x8 even[4] = {add(e0, e3), add(e1, e2), subtract(e1, e2), subtract(e0, e3)};

        const __m256i sums = interleave(sum37, sum15, half);
        const int32x8 z37 = multiply_pairs(sums, 9633 - 16069, 9633);
        const int32x8 z15 = multiply_pairs(sums, 9633, 9633 - 3196);
        const __m256i v71 = interleave(v[7], v[1], half), v53 = interleave(v[5], v[3], half);
        const int32x8 odd[4] = {add(multiply_pairs(v71, -7373, 12299 - 7373), z15),
                                add(multiply_pairs(v53, -20995, 25172 - 20995), z37),
                                add(multiply_pairs(v53, 16819 - 20995, -20995), z15),
                                add(multiply_pairs(v71, 2446 - 7373, -7373), z37)};
        UNROLLED for (int i = 0; i < 4; i++)
        {
            results[half][i] = add(even[i], odd[i]) >> shift;
            results[half][7 - i] = subtract(even[i], odd[i]) >> shift;
        }
    }
    UNROLLED for (int i = 0; i < DCTSIZE; i++)
    {
        v[i] = _mm256_packs_epi32((__m256i)results[0][i], (__m256i)results[1][i]);
    }
}

/* Three perfect shuffles transpose a block. */
INLINE_AVX2 void transpose(__m256i v[DCTSIZE])
{
    UNROLLED for (int round = 0; round < 3; round++)
    {
        __m256i shuffled[DCTSIZE];
        UNROLLED for (int i = 0; i < DCTSIZE; i++)
        {
            shuffled[i] = interleave(v[i / 2], v[i / 2 + 4], i % 2);
        }
        UNROLLED for (int i = 0; i < DCTSIZE; i++)
        {
            v[i] = shuffled[i];
        }
    }
}

/* Stores the columns `v` of two blocks as rows of samples. */
INLINE_AVX2 void store_samples(const __m256i v[DCTSIZE], JSAMPARRAY rows, size_t column)
{
    __m256i bytes[4];
    UNROLLED for (int i = 0; i < 4; i++)
    {
        bytes[i] = _mm256_xor_si256(_mm256_packs_epi16(v[2 * i], v[2 * i + 1]),
                                    _mm256_set1_epi8(-CENTERJSAMPLE));
    }
    UNROLLED for (int round = 0; round < 3; round++)
    {
        const __m256i a = bytes[0], b = bytes[1], c = bytes[2], d = bytes[3];
        bytes[0] = _mm256_unpacklo_epi8(a, c);
        bytes[1] = _mm256_unpackhi_epi8(a, c);
        bytes[2] = _mm256_unpacklo_epi8(b, d);
        bytes[3] = _mm256_unpackhi_epi8(b, d);
    }
    UNROLLED for (size_t i = 0; i < 4; i++)
    {
        const __m256i two_rows = _mm256_permute4x64_epi64(bytes[i], _MM_SHUFFLE(3, 1, 2, 0));
        _mm256_storeu2_m128i((void *)(rows[2 * i + 1] + column), (void *)(rows[2 * i] + column),
                             two_rows);
    }
}

AVX2 static void transform_pairs(j_decompress_ptr info, block_row blocks, block_iterator it,
                                 JSAMPARRAY rows)
{
    const UINT16 *steps = blocks.component->quant_table->quantval;
    for (uint32_t x = 0; x < blocks.count; x += 2) {
        JCOEF *left = take_block(&it), *right = x + 1 < blocks.count ? take_block(&it) : left;
        __m256i v[DCTSIZE];
        UNROLLED for (size_t y = 0; y < DCTSIZE; y++)
        {
            const __m128i row_steps = _mm_loadu_si128((const void *)(steps + y * DCTSIZE));
            v[y] = _mm256_mullo_epi16(_mm256_loadu2_m128i((const void *)(right + y * DCTSIZE),
                                                          (const void *)(left + y * DCTSIZE)),
                                      _mm256_broadcastsi128_si256(row_steps));
        }
        /* The library has a shortcut for a block with only a first row, which overflows differently
         * if a coefficient has over 14 bits. No encoder writes one. */
        if (!_mm256_testz_si256(_mm256_abs_epi16(v[0]), _mm256_set1_epi16(-8192))) {
            transform_with_library(info, blocks.component, left, rows, x);
            transform_with_library(info, blocks.component, right, rows, x + 1);
            continue;
        }
        transform_columns(v, FRACTION_BITS - PASS_BITS);
        transpose(v);
        transform_columns(v, FRACTION_BITS + PASS_BITS + 3);
        store_samples(v, rows, (size_t)x * DCTSIZE);
    }
}
#endif

void transform_block_row(j_decompress_ptr info, entropy_decoder decoder, block_row blocks,
                         JSAMPARRAY rows)
{
    const int mcu_width = blocks.component->MCU_width;
    block_iterator it = {blocks.first, 0, mcu_width, info->blocks_in_MCU - mcu_width};
#ifdef __x86_64__
    if (decoder == AVX2_DECODER && info->dct_method == JDCT_ISLOW) {
        transform_pairs(info, blocks, it, rows);
        return;
    }
#endif
    for (uint32_t x = 0; x < blocks.count; x++)
        transform_with_library(info, blocks.component, take_block(&it), rows, x);
}
