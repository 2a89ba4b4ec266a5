#include "trainer/run/ownership.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "common/storage/place.h"
#include "trainer/checkpoint/store.h"
#include "trainer/output.h"

#define FIRST_LINE "millrace exports 1"
#define WRITING "writing "
#define DIGEST "digest "

static bool has(const struct string_list *lines, const char *line)
{
    for (size_t i = 0; i < lines->count; i++)
        if (strcmp(lines->items[i], line) == 0)
            return true;
    return false;
}

/* A file that is missing or empty holds nothing to lose. */
static enum status examine(struct ownership *ownership, const char *place, bool is_ours,
                           struct error *err)
{
    uint64_t digest;
    enum status st = output_digest(place, &digest, err);
    if (st == STATUS_DENIED && place_is_remote(place)) {
        log_warning("cannot tell whether another run has written there: %s", err->message);
        return STATUS_OK;
    }
    if (st != STATUS_OK)
        return st == STATUS_NOT_FOUND ? STATUS_OK : st;
    char *line = alloc_format(DIGEST "%016" PRIx64, digest);
    bool known = has(&ownership->digests, line);
    if (!known && is_ours)
        string_list_add(&ownership->digests, line);
    free(line);
    return known || is_ours ? STATUS_OK
                            : error_set(err, STATUS_CHANGED,
                                        "%s is not from the run in this --model_dir, and would be "
                                        "overwritten. Remove it, or give this run its own "
                                        "--export_dir, --output_path or --trial_name",
                                        place);
}

static enum status read_lines(const char *model_dir, struct string_list *lines, struct error *err)
{
    struct bytes text = {0};
    char *place = alloc_format("%s/" OWNERSHIP_FILE, model_dir);
    enum status st = place_read(place, &text, err);
    bytes_append(&text, "", 1);
    for (char *rest = (char *)text.data, *line; st == STATUS_OK && (line = strsep(&rest, "\n"));)
        string_list_add(lines, line);
    if (st == STATUS_OK && !has(lines, FIRST_LINE))
        st = error_set(err, STATUS_INVALID, "%s is not from this release of Millrace; move it away",
                       place);
    free(place);
    bytes_free(&text);
    return st;
}

enum status ownership_open(struct ownership *ownership, const char *model_dir, struct error *err)
{
    struct string_list lines = {0}, unrecorded = {0};
    enum status st = read_lines(model_dir, &lines, err);
    /* Stored runs from before this record keep the outputs that they name. */
    if (st == STATUS_NOT_FOUND)
        st = store_list(model_dir, &unrecorded, err);
    for (size_t i = 0; i < lines.count; i++)
        if (strncmp(lines.items[i], DIGEST, strlen(DIGEST)) == 0)
            string_list_add(&ownership->digests, lines.items[i]);
    for (size_t i = 0; i < ownership->places.count && st == STATUS_OK; i++) {
        const char *place = ownership->places.items[i];
        char *interrupted = alloc_format(WRITING "%s", place);
        st = examine(ownership, place, unrecorded.count > 0 || has(&lines, interrupted), err);
        free(interrupted);
    }
    string_list_free(&unrecorded);
    string_list_free(&lines);
    return st;
}

void ownership_close(struct ownership *ownership)
{
    string_list_free(&ownership->digests);
    string_list_free(&ownership->places);
}

static enum status save(const struct ownership *ownership, bool writing, const char *folder,
                        struct error *err)
{
    struct string_list lines = {0};
    string_list_add(&lines, FIRST_LINE);
    string_list_add_all(&lines, &ownership->digests);
    for (size_t i = 0; writing && i < ownership->places.count; i++)
        string_list_adopt(&lines, alloc_format(WRITING "%s", ownership->places.items[i]));
    char *text = string_list_join(&lines, "\n");
    enum status st = output_write_line(folder, OWNERSHIP_FILE, text, err);
    free(text);
    string_list_free(&lines);
    return st;
}

enum status ownership_save(const struct ownership *ownership, const char *folder, struct error *err)
{
    return save(ownership, false, folder, err);
}

enum status ownership_begin(struct ownership *ownership, const char *folder, struct error *err)
{
    for (size_t i = 0; i < ownership->places.count; i++) {
        const char *place = ownership->places.items[i];
        enum status st = examine(ownership, place, false, err);
        if (st == STATUS_CHANGED)
            error_append(err, "; the same command then exports the weights that it has saved");
        /* A store that is down fails the upload, which leaves a local copy. */
        if (st == STATUS_CHANGED || (st != STATUS_OK && !place_is_remote(place)))
            return st;
        if (st != STATUS_OK)
            break;
    }
    return save(ownership, true, folder, err);
}

enum status ownership_end(struct ownership *ownership, const struct string_list *written,
                          const char *folder, struct error *err)
{
    for (size_t i = 0; i < written->count; i++)
        if (examine(ownership, written->items[i], true, err) != STATUS_OK)
            return error_status(err);
    return save(ownership, false, folder, err);
}
