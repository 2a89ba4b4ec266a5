/* Records of one size, between a header and a footer. */
#include <inttypes.h>

#include "common/base/minmax.h"
#include "common/format/record_reader.h"

static enum status next_record(struct record_input *input, struct record *record, bool *end,
                               struct error *err)
{
    uint64_t size = input->options.record_bytes, footer = input->options.footer_bytes;
    uint64_t header = record->index == 0 ? input->options.header_bytes : 0;
    struct span next;
    if (max_u64(size, max_u64(header, footer)) > input->record_bytes_max)
        return record_refuse_size(input, err);
    if (stream_peek(input->stream, header + size + footer, &next, err) != STATUS_OK)
        return error_status(err);
    *end = next.size == header + footer;
    if (*end)
        return STATUS_OK;
    if (next.size < header + size + footer)
        return error_set(err, STATUS_BAD_DATA,
                         "the file is no whole number of %" PRIu64
                         "-byte records, with its header and footer",
                         size);
    record->payload = (struct span){next.data + header, size};
    record->stored_bytes = header + size;
    return STATUS_OK;
}

const struct format fixed_length_format = {.name = "fixed-length", .next_record = next_record};
