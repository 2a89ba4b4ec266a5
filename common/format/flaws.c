#include "common/format/flaws.h"

#include "common/base/alloc.h"

void flaws_add(struct flaws *flaws, uint32_t row, const char *cause)
{
    ASSERT(flaws->count == 0 || flaws->items[flaws->count - 1].row < row);
    flaws->items =
        alloc_grow(flaws->items, &flaws->capacity, flaws->count + 1, sizeof *flaws->items);
    flaws->items[flaws->count++] = (struct flaw){row, alloc_string(cause)};
}

void flaws_free(struct flaws *flaws)
{
    for (size_t i = 0; i < flaws->count; i++)
        free(flaws->items[i].cause);
    free(flaws->items);
    *flaws = (struct flaws){0};
}
