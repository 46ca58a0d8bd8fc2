/* whole_epoch RECORDS RANKS BATCH: takes every rank's share of every step of an epoch, as the
 * loader's arithmetic deals them, and counts the records that come twice or never. */
#include "order/order.h"

#include <stdlib.h>

constexpr int RECORD_SIZE = 110000;

static bool check(const char *name, hr_choice shuffle, int64_t records, int64_t ranks,
                  int64_t batch)
{
    order o = order_make(shuffle, 1, records, get_version_1_geometry(RECORD_SIZE));
    uint64_t *seen = calloc((size_t)records / 64 + 1, sizeof *seen);
    int64_t *share = calloc((size_t)batch, sizeof *share), repeated = 0, missed = records;
    for (int64_t first = 0; seen && share && first < records - records % (ranks * batch);
         first += batch) {
        for (int64_t i = 0; i < batch; i++) {
            share[i] = order_get_position(&o, 3, first + i).sample;
            if (share[i] < 0 || share[i] >= records)
                abort();
            __builtin_prefetch(&seen[share[i] / 64]);
        }
        for (int64_t i = 0; i < batch; i++) {
            bool before = seen[share[i] / 64] >> share[i] % 64 & 1;
            seen[share[i] / 64] |= UINT64_C(1) << share[i] % 64;
            repeated += before;
            missed -= !before;
        }
    }
    printf("shuffle %s: %" PRId64 " repeated, %" PRId64 " left out; a step is %" PRId64 "\n", name,
           repeated, missed, ranks * batch);
    free(seen);
    free(share);
    return repeated == 0 && missed < ranks * batch;
}

int main(int count, char **words)
{
    if (count != 4)
        return 2;
    int64_t records = strtoll(words[1], nullptr, 10), ranks = strtoll(words[2], nullptr, 10),
            batch = strtoll(words[3], nullptr, 10);
    return !(check("full", SHUFFLE_FULL, records, ranks, batch) &&
             check("blocks", SHUFFLE_BLOCKS, records, ranks, batch));
}
