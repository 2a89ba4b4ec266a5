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

enum status scan_file(const struct scan_options *options, const char *path, scan_visitor *visit,
                      void *context, struct scan_result *result, struct error *err)
{
    struct file *file = NULL;
    struct record_reader *reader = NULL;
    enum status st = file_open(path, NULL, &file, err);
    if (st == STATUS_OK)
        st = record_reader_open(file, NULL, (uint64_t)options->max_record_mb << 20, &reader, err);
    *result = (struct scan_result){.opened = st == STATUS_OK};
    if (result->opened)
        result->compression = record_reader_compression(reader);
    while (st == STATUS_OK) {
        struct record record;
        bool end;
        st = record_reader_next(reader, &record, &end, err);
        if (st != STATUS_OK || end)
            break;
        if (visit(context, record.payload, err) == STATUS_OK)
            result->records++;
        else
            st = record_error_wrap(err, path, &record);
    }
    record_reader_close(reader);
    file_close(file);
    return st;
}
