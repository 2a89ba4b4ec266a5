#include "common/format/format.h"

#include <string.h>
#include <strings.h>

#include "common/base/minmax.h"
#include "common/format/stream.h"

static enum status recognize_compressed(const struct format *format, struct file *file,
                                        enum compression compression, bool *found,
                                        struct error *err)
{
    /* The first row gets the file anyway, so nothing is inflated on its account. */
    if (format == formats[0] || format->table)
        return STATUS_OK;
    struct stream *stream = stream_open_as(file, compression);
    struct span head;
    enum status st = stream_peek(stream, SNIFF_BYTES, &head, err);
    head.size = min_u64(head.size, SNIFF_BYTES);
    if (st == STATUS_OK || st == STATUS_BAD_DATA) /* reading the file will say where */
        st = format->recognize(file, head, found, err);
    stream_close(stream);
    return st;
}

enum status format_recognize(struct file *file, struct format_options *out, struct error *err)
{
    uint8_t bytes[SNIFF_BYTES];
    struct span head = {bytes, 0};
    enum status st = file_read_at(file, 0, bytes, sizeof bytes, &head.size, err);
    *out = (struct format_options){formats[0], .compression = sniff_compression(head)};
    bool found = false;
    for (const struct format *const *row = formats; *row && !found && st == STATUS_OK; row++) {
        if (!(*row)->recognize)
            continue;
        st = out->compression == COMPRESSION_NONE
                 ? (*row)->recognize(file, head, &found, err)
                 : recognize_compressed(*row, file, out->compression, &found, err);
        out->format = found ? *row : formats[0];
    }
    return st;
}

struct format_options format_guess(struct file *file)
{
    struct format_options found;
    struct error ignored;
    return format_recognize(file, &found, &ignored) == STATUS_OK
               ? found
               : (struct format_options){.format = formats[0]};
}

const struct format *format_of_name(const char *path)
{
    const char *ending = strrchr(path, '.');
    for (const struct format *const *row = formats; ending && *row; row++)
        for (const char *const *known = (*row)->endings; *known; known++)
            if (strcasecmp(ending, *known) == 0)
                return *row;
    return formats[0];
}
