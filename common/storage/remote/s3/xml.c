#include "common/storage/remote/s3/xml.h"

#include <ctype.h>
#include <expat.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"

enum {
    PATH_BYTES = 256
};

struct parse {
    XML_Parser parser;
    struct xml *xml;
    char path[PATH_BYTES]; /* with a slash before each name */
    struct bytes text;
};

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    struct parse *parse = context;
    size_t used = strlen(parse->path);
    parse->text.size = 0;
    if (!parse->xml->root)
        parse->xml->root = alloc_string(name);
    else if (snprintf(parse->path + used, PATH_BYTES - used, "/%s", name) >=
             (int)(PATH_BYTES - used))
        XML_StopParser(parse->parser, XML_FALSE);
}

static void on_text(void *context, const char *text, int size)
{
    bytes_append(&((struct parse *)context)->text, text, (size_t)size);
}

static void on_end(void *context, const char *name)
{
    (void)name;
    struct parse *parse = context;
    char *last = strrchr(parse->path, '/');
    if (!last)
        return;
    bytes_append(&parse->text, "", 1);
    string_list_add(&parse->xml->paths, parse->path + 1);
    string_list_add(&parse->xml->texts, (const char *)parse->text.data);
    parse->text.size = 0;
    *last = '\0';
}

static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    (void)name, (void)system, (void)public, (void)has_subset;
    XML_StopParser(((struct parse *)context)->parser, XML_FALSE);
}

bool xml_parse(struct span text, struct xml *out)
{
    /* S3 sends blanks to keep a slow request alive, even before the declaration. */
    while (text.size && isspace(text.data[0]))
        text = (struct span){text.data + 1, text.size - 1};

    *out = (struct xml){0};
    struct parse parse = {.parser = XML_ParserCreate(NULL), .xml = out};
    ASSERT(parse.parser && text.size <= INT_MAX);
    XML_SetUserData(parse.parser, &parse);
    XML_SetElementHandler(parse.parser, on_start, on_end);
    XML_SetCharacterDataHandler(parse.parser, on_text);
    XML_SetStartDoctypeDeclHandler(parse.parser, on_doctype);
    bool whole =
        XML_Parse(parse.parser, (const char *)text.data, (int)text.size, true) == XML_STATUS_OK;
    XML_ParserFree(parse.parser);
    bytes_free(&parse.text);
    if (!whole)
        xml_free(out);
    return whole;
}

void xml_free(struct xml *xml)
{
    free(xml->root);
    string_list_free(&xml->paths);
    string_list_free(&xml->texts);
    *xml = (struct xml){0};
}

bool xml_root_is(const struct xml *xml, const char *name)
{
    return xml->root && strcmp(xml->root, name) == 0;
}

const char *xml_text(const struct xml *xml, const char *path)
{
    for (size_t i = 0; i < xml->paths.count; i++)
        if (strcmp(xml->paths.items[i], path) == 0)
            return xml->texts.items[i];
    return "";
}

void xml_append_escaped(struct bytes *out, const char *text)
{
    for (; *text; text++) {
        const char *entity = *text == '&' ? "&amp;" : *text == '<' ? "&lt;" : NULL;
        bytes_append(out, entity ? entity : text, entity ? strlen(entity) : 1);
    }
}
