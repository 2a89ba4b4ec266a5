/* Lines of text, as TensorFlow's TextLineDataset cuts them. */
#include <string.h>

#include "common/format/record_reader.h"

/* TensorFlow drops every carriage return, wherever it stands. */
static struct span without_returns(struct span text, struct bytes *scratch)
{
    scratch->size = 0;
    for (const uint8_t *found; (found = memchr(text.data, '\r', text.size));) {
        bytes_append(scratch, text.data, (size_t)(found - text.data));
        text = (struct span){found + 1, text.size - (size_t)(found + 1 - text.data)};
    }
    if (scratch->size == 0)
        return text;
    bytes_append(scratch, text.data, text.size);
    return bytes_span(scratch);
}

static enum status next_line(struct record_input *input, struct record *record, bool *end,
                             struct error *err)
{
    struct span next;
    size_t size = 0;
    const uint8_t *line_end = NULL;
    for (bool has_more = true; has_more && !line_end;) {
        if (stream_peek(input->stream, size + 1, &next, err) != STATUS_OK)
            return error_status(err);
        has_more = next.size > size;
        line_end = memchr(next.data + size, '\n', next.size - size);
        size = line_end ? (size_t)(line_end - next.data) : next.size;
        if (size > input->record_bytes_max)
            return record_refuse_size(input, err);
    }
    record->payload = without_returns((struct span){next.data, size}, &input->scratch);
    record->stored_bytes = size + (line_end != NULL);
    *end = !line_end && record->payload.size == 0;
    return STATUS_OK;
}

const struct format lines_format = {.name = "text", .next_record = next_line};
