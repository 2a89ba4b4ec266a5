#include "common/storage/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/storage/remote/remote.h"

/* Byte order marks turn up mid-file where lists were concatenated; no-break and zero-width spaces,
 * where paths were pasted. */
static const char *const blanks[] = {" ", "\t", "\x1a", "\xef\xbb\xbf", "\xc2\xa0", "\xe2\x80\x8b"};

static enum status too_large(const char *path, const char *kind, struct error *err)
{
    return error_set(err, STATUS_LIMIT, "%s %s: over %d MiB", kind, path, TEXT_FILE_MB_MAX);
}

static enum status read_remote(const char *url, const char *kind, struct bytes *text,
                               struct error *err)
{
    struct store_object object;
    if (remote_examine(url, &object, err) != STATUS_OK)
        return error_wrap(err, "open %s", kind);
    if (object.is_folder)
        return error_from_errno(err, EISDIR, "read %s %s", kind, url);
    if (object.size > (size_t)TEXT_FILE_MB_MAX << 20)
        return too_large(url, kind, err);
    return object.size
               ? remote_read(url, &object, 0, bytes_extend(text, object.size), object.size, err)
               : STATUS_OK;
}

static enum status read_local(const char *path, const char *kind, struct bytes *text,
                              struct error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_from_errno(err, errno, "open %s %s", kind, path);
    enum status st = STATUS_OK;
    while (st == STATUS_OK && !feof(file)) {
        char piece[BUFSIZ];
        bytes_append(text, piece, fread(piece, 1, sizeof piece, file));
        if (ferror(file))
            st = error_from_errno(err, errno, "read %s %s", kind, path);
        else if (text->size > (size_t)TEXT_FILE_MB_MAX << 20)
            st = too_large(path, kind, err);
    }
    fclose(file);
    return st;
}

/* What its byte order mark says, or NULL for UTF-8. */
static const char *marked_encoding(const struct bytes *text)
{
    static const struct {
        const char *encoding, *mark;
        size_t size;
    } marks[] = {{"UTF-32LE", "\xff\xfe\0\0", 4},
                 {"UTF-32BE", "\0\0\xfe\xff", 4},
                 {"UTF-16LE", "\xff\xfe", 2},
                 {"UTF-16BE", "\xfe\xff", 2}};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (text->size >= marks[i].size && memcmp(text->data, marks[i].mark, marks[i].size) == 0)
            return marks[i].encoding;
    return NULL;
}

static bool convert_to_utf8(struct bytes *text, const char *encoding)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    struct bytes utf8 = {0};
    size_t unread = text->size, room = 2 * text->size;
    char *in = (char *)text->data, *out = (char *)bytes_extend(&utf8, room);
    bool whole = iconv(converter, &in, &unread, &out, &room) != (size_t)-1;
    iconv_close(converter);
    utf8.size -= room;
    bytes_free(text);
    *text = utf8;
    return whole;
}

void text_plain_spaces(char *text)
{
    char *out = text;
    for (const char *in = text; *in; in++) {
        if (in[0] == '\xc2' && in[1] == '\xa0') {
            *out++ = ' ';
            in++;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
}

struct span text_trim(struct span text)
{
    for (size_t before = SIZE_MAX; text.size < before;) {
        before = text.size;
        for (size_t i = 0; i < COUNT_OF(blanks); i++) {
            size_t size = strlen(blanks[i]);
            if (text.size >= size && memcmp(text.data, blanks[i], size) == 0)
                text = (struct span){text.data + size, text.size - size};
            if (text.size >= size && memcmp(text.data + text.size - size, blanks[i], size) == 0)
                text.size -= size;
        }
    }
    return text;
}

static void split_lines(const char *text, struct string_list *lines)
{
    while (*text) {
        size_t length = strcspn(text, "\r\n");
        struct span line = text_trim((struct span){(const uint8_t *)text, length});
        string_list_adopt(lines, alloc_format("%.*s", (int)line.size, line.data));
        text += length;
        text += *text == '\r';
        text += *text == '\n';
    }
}

enum status text_file_read(const char *path, const char *kind, struct string_list *lines,
                           struct error *err)
{
    struct bytes text = {0};
    const char *local = remote_local_path(path);
    enum status st =
        local ? read_local(local, kind, &text, err) : read_remote(path, kind, &text, err);
    const char *encoding = marked_encoding(&text);
    if (st == STATUS_OK && text.size > 0) {
        if ((encoding && !convert_to_utf8(&text, encoding)) || memchr(text.data, 0, text.size)) {
            st = error_set(err, STATUS_BAD_DATA, "%s %s: not text%s", kind, path,
                           !encoding && memchr(text.data, 0, min_u64(text.size, 2))
                               ? ", or UTF-16 without its byte order mark"
                               : "");
        } else {
            bytes_append(&text, "", 1);
            split_lines((const char *)text.data, lines);
        }
    }
    bytes_free(&text);
    return st;
}
