#include "tools/files/scan.h"

#include "common/format/data_set.h"
#include "common/storage/data_argument.h"

void scan_declare(struct scan_options *options, struct flags *flags)
{
    *options = (struct scan_options){.max_record_mb = RECORD_MB_MAX_DEFAULT};
    flags_operands(flags, "DATA", &options->data, 1, SIZE_MAX);
    flags_int(flags, "max_record_mb", &options->max_record_mb, 1, RECORD_MB_MAX_CEILING,
              "refuse a record larger than this many MiB");
}

enum status scan_expand(char *const *arguments, size_t count, struct manifest *out,
                        struct error *err)
{
    struct string_list patterns = {0};
    enum status st = STATUS_OK;
    for (size_t i = 0; i < count && st == STATUS_OK; i++)
        st = data_argument_patterns(arguments[i], &patterns, err);
    if (st == STATUS_OK)
        st = data_set_list(&patterns, NULL, out, err);
    string_list_free(&patterns);
    return st;
}

enum status scan_open(const struct scan_options *options, const char *path,
                      struct scan_input *input, struct error *err)
{
    *input = (struct scan_input){path, .options.format = formats[0],
                                 .record_bytes_max = (uint64_t)options->max_record_mb << 20};
    enum status st = file_open(path, NULL, &input->file, err);
    if (st == STATUS_OK)
        input->options = format_guess(input->file);
    return st;
}

enum status scan_records(const struct scan_input *input, scan_visitor *visit, void *context,
                         uint64_t *records, struct error *err)
{
    struct record_reader *reader = NULL;
    enum status st = record_reader_open(input->file, &input->options, NULL, input->record_bytes_max,
                                        &reader, err);
    while (st == STATUS_OK) {
        struct record record;
        bool end;
        st = record_reader_next(reader, &record, &end, err);
        if (st != STATUS_OK || end)
            break;
        if (visit(context, record.payload, err) == STATUS_OK)
            ++*records;
        else
            st = record_error_wrap(err, input->path, &record);
    }
    record_reader_close(reader);
    return st;
}
