#include "tests/gpu/examples.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/base/random.h"

enum {
    IDX_UNSIGNED_BYTES = 0x800, /* plus the number of dimensions */
    ITEMS_MAX = 1 << 20,
    STROKES = 4,
    STROKE_PIXELS = 8,
};

/* One of the two files of a part. */
struct idx_file {
    const char *name;
    uint32_t dimensions;
    size_t item_bytes;
};

static const struct idx_file image_file = {"images-idx3", 3, EXAMPLE_PIXELS};
static const struct idx_file label_file = {"labels-idx1", 1, 1};

static char *idx_path(const char *folder, const char *part, const struct idx_file *idx)
{
    return alloc_format("%s/%s-%s-ubyte", folder, part, idx->name);
}

static enum status write_idx(const char *folder, const char *part, const struct idx_file *idx,
                             const uint8_t *items, uint32_t count, struct error *err)
{
    uint32_t header[] = {htonl(IDX_UNSIGNED_BYTES + idx->dimensions), htonl(count),
                         htonl(EXAMPLE_SIDE), htonl(EXAMPLE_SIDE)};
    char *path = idx_path(folder, part, idx);
    FILE *file = fopen(path, "wb");
    bool written = file && fwrite(header, sizeof(uint32_t) * (1 + idx->dimensions), 1, file) == 1 &&
                   fwrite(items, idx->item_bytes, count, file) == count;
    written = file && fclose(file) == 0 && written;
    enum status st = written ? STATUS_OK : error_from_errno(err, errno, "write %s", path);
    free(path);
    return st;
}

/* Each class has its own few strokes, which each example shifts and buries in noise. */
static void draw(uint8_t *image, uint8_t label, struct random *random)
{
    for (size_t i = 0; i < EXAMPLE_PIXELS; i++)
        image[i] = (uint8_t)random_below(random, 128);
    struct random shape = {label};
    size_t top = random_below(random, 7), left = random_below(random, 7);
    for (int stroke = 0; stroke < STROKES; stroke++) {
        size_t row = top + random_below(&shape, 14), column = left + random_below(&shape, 14);
        size_t direction = 1 + random_below(&shape, 3);
        for (int i = 0; i < STROKE_PIXELS; i++, row += direction / 2, column += direction % 2)
            image[row * EXAMPLE_SIDE + column] = (uint8_t)(128 + random_below(random, 128));
    }
}

static enum status generate_part(const char *folder, const char *part, uint32_t count,
                                 struct error *err)
{
    uint8_t *images = alloc_zeroed(count, EXAMPLE_PIXELS), *labels = alloc_zeroed(count, 1);
    struct random random = {count};
    for (size_t i = 0; i < count; i++) {
        labels[i] = (uint8_t)random_below(&random, EXAMPLE_CLASSES);
        draw(images + i * EXAMPLE_PIXELS, labels[i], &random);
    }
    enum status st = write_idx(folder, part, &image_file, images, count, err);
    if (st == STATUS_OK)
        st = write_idx(folder, part, &label_file, labels, count, err);
    free(labels);
    free(images);
    return st;
}

enum status examples_generate(const char *folder, struct error *err)
{
    if (generate_part(folder, "train", 60000, err) != STATUS_OK)
        return error_status(err);
    return generate_part(folder, "t10k", 10000, err);
}

static bool read_items(FILE *file, const struct idx_file *idx, uint8_t **items, size_t *count)
{
    uint32_t header[] = {0, 0, htonl(EXAMPLE_SIDE), htonl(EXAMPLE_SIDE)};
    if (fread(header, sizeof(uint32_t) * (1 + idx->dimensions), 1, file) != 1)
        return false;
    *count = ntohl(header[1]);
    if (ntohl(header[0]) != IDX_UNSIGNED_BYTES + idx->dimensions || *count == 0 ||
        *count > ITEMS_MAX || ntohl(header[2]) != EXAMPLE_SIDE || ntohl(header[3]) != EXAMPLE_SIDE)
        return false;
    *items = alloc_zeroed(*count, idx->item_bytes);
    return fread(*items, idx->item_bytes, *count, file) == *count;
}

static enum status read_idx(const char *folder, const char *part, const struct idx_file *idx,
                            uint8_t **items, size_t *count, struct error *err)
{
    char *path = idx_path(folder, part, idx);
    FILE *file = fopen(path, "rb");
    enum status st = file ? STATUS_OK : error_from_errno(err, errno, "open %s", path);
    if (file && !read_items(file, idx, items, count))
        st = error_set(err, STATUS_BAD_DATA, "%s is cut short, or not in MNIST's format", path);
    if (file)
        (void)fclose(file);
    free(path);
    return st;
}

enum status examples_read(const char *folder, const char *part, struct examples *out,
                          struct error *err)
{
    uint8_t *labels = NULL;
    size_t label_count = 0;
    enum status st = read_idx(folder, part, &image_file, &out->images, &out->count, err);
    if (st == STATUS_OK)
        st = read_idx(folder, part, &label_file, &labels, &label_count, err);
    if (st == STATUS_OK && label_count != out->count)
        st = error_set(err, STATUS_BAD_DATA, "%s has %zu %s images, but %zu labels", folder,
                       out->count, part, label_count);
    out->labels = ALLOC_ARRAY(int32_t, label_count);
    for (size_t i = 0; st == STATUS_OK && i < label_count; i++)
        out->labels[i] = labels[i];
    free(labels);
    return st;
}

void examples_free(struct examples *examples)
{
    free(examples->labels);
    free(examples->images);
}

struct batch examples_batch(const struct examples *examples, size_t first, size_t most)
{
    size_t count = min_u64(most, examples->count - first);
    const uint8_t *images = examples->images + first * EXAMPLE_PIXELS;
    return (struct batch){count, count,  DTYPE_UINT8,
                          255,   images, .labels = examples->labels + first};
}
