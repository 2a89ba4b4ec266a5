#include "client/job/sample.h"

#include <search.h>
#include <string.h>

#include "common/array/axes.h"
#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/format/record_schema.h"

enum {
    ENOUGH_RECORDS = 1024,
    ENOUGH_TABLES = 16,
    ENOUGH_BYTES = 128 << 20,
    /* A data set of this size is looked at whole, which takes a fraction of a second. */
    SMALL_STORED_BYTES = 4 << 20,
    SMALL_FILES = 1024,
    SMALL_RECORDS = 100 * 1000,
};

_Static_assert((int)MILLRACE_CONTENT_IMAGES == SCHEMA_IMAGES &&
                   MILLRACE_RANK_MAX == SCHEMA_RANK_MAX,
               "the public constants are the internal ones");

/* Of entries with one name only a record's last counts, so the latest is kept apart. */
struct tally {
    char *name;
    bool is_list;
    char *unreadable; /* the first refusal */
    struct schema_form settled, latest;
    uint64_t settled_records;
    uint64_t lead;          /* of tables whose rows have the settled shape, over the others */
    uint64_t latest_record; /* from 1 */
};

struct sample {
    void *by_name; /* a tree of tallies */
    size_t tally_count;
    uint64_t records, unparsed_records, tables, bytes;
};

/* One allocation, which starts with what the caller sees. */
struct described {
    struct millrace_feature feature;
    struct millrace_field field;
    char text[]; /* its name, and why it is unreadable */
};

static int compare_tallies(const void *left, const void *right)
{
    const struct tally *a = left, *b = right;
    return a->is_list != b->is_list ? a->is_list - b->is_list : strcmp(a->name, b->name);
}

static void tally_destroy(void *tally)
{
    free(((struct tally *)tally)->name);
    free(((struct tally *)tally)->unreadable);
    free(tally);
}

struct sample *sample_create(void)
{
    return ALLOC(struct sample);
}

void sample_destroy(struct sample *sample)
{
    if (sample)
        tdestroy(sample->by_name, tally_destroy);
    free(sample);
}

/* Workers convert a table's column to any type, so files may differ in it. For the shape of a
 * row the majority wins, so that the read refuses the odd file, and names it. */
static void reconcile_columns(struct tally *tally)
{
    struct schema_form *settled = &tally->settled, *latest = &tally->latest;
    if (settled->source == FIELD_BYTES && settled->dtype != latest->dtype)
        settled->dtype = latest->dtype =
            dtype_is_real(settled->dtype) || dtype_is_real(latest->dtype) ? DTYPE_FLOAT64
                                                                          : DTYPE_INT64;
    if (latest->varying)
        return;
    if (tally->lead == 0) {
        settled->rank = latest->rank;
        memcpy(settled->shape, latest->shape, sizeof settled->shape);
    }
    if (axes_equal(latest->shape, latest->rank, settled->shape, settled->rank))
        tally->lead++;
    else
        tally->lead--;
    settled->has_shape = true;
    latest->has_shape = false;
}

/* A feature of no kind counts as missing, as it does in TensorFlow. */
static void settle(struct tally *tally)
{
    if (!tally->latest.source && !tally->is_list)
        return;
    if (tally->latest.source == FIELD_BYTES)
        reconcile_columns(tally);
    schema_form_merge(&tally->settled, &tally->latest);
    tally->settled_records++;
}

static void add_feature(struct sample *sample, const struct schema_feature *feature)
{
    char name[FEATURE_NAME_BYTES_MAX + 1];
    if (feature->name.size >= sizeof name || memchr(feature->name.data, 0, feature->name.size))
        return; /* No field can name it. */
    *(char *)mempcpy(name, feature->name.data, feature->name.size) = '\0';
    struct tally key = {.name = name,
                        .is_list = feature->is_list,
                        .settled = SCHEMA_FORM_INIT,
                        .latest_record = sample->records};
    struct tally *const *node = tfind(&key, &sample->by_name, compare_tallies);
    if (!node) {
        key.name = alloc_string(name);
        node = tsearch(alloc_copy(&key, sizeof key), &sample->by_name, compare_tallies);
        ASSERT(node);
        sample->tally_count++;
    }
    struct tally *tally = *node;
    if (tally->latest_record != sample->records)
        settle(tally);
    if (feature->refusal.size > 0 && !tally->unreadable)
        tally->unreadable = alloc_format("%.*s", (int)feature->refusal.size, feature->refusal.data);
    tally->latest = feature->form;
    tally->latest_record = sample->records;
}

static bool add_schema(struct sample *sample, struct span schema)
{
    uint64_t bytes;
    enum schema_subject subject;
    if (!record_schema_take_head(&schema, &bytes, &subject))
        return false;
    sample->records++;
    sample->unparsed_records += subject == SCHEMA_UNPARSED;
    sample->tables += subject == SCHEMA_OF_TABLE;
    sample->bytes += min_u64(bytes, ENOUGH_BYTES);
    for (struct schema_feature feature; schema.size > 0; add_feature(sample, &feature))
        if (!record_schema_take_feature(&schema, &feature))
            return false;
    return true;
}

enum status sample_add(struct sample *sample, const struct millrace_batch *batch, struct error *err)
{
    const uint8_t *data = batch->arrays[0]->data;
    const uint64_t *offsets = batch->arrays[0]->offsets;
    for (uint32_t i = 0; i < batch->count; i++)
        if (!add_schema(sample, (struct span){data + offsets[i], offsets[i + 1] - offsets[i]}))
            return error_set(err, STATUS_UNSUPPORTED, "a worker's schema of a record is malformed");
    return STATUS_OK;
}

static bool is_small(const struct manifest *files)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < files->count && i < SMALL_FILES; i++)
        bytes += min_u64(files->files[i].info.size, SMALL_STORED_BYTES + 1);
    return files->count <= SMALL_FILES && bytes <= SMALL_STORED_BYTES;
}

bool sample_is_enough(const struct sample *sample, const struct manifest *files)
{
    if (sample->bytes >= ENOUGH_BYTES || sample->records >= SMALL_RECORDS)
        return true;
    return (sample->records >= ENOUGH_RECORDS || sample->tables >= ENOUGH_TABLES) &&
           !(files && is_small(files));
}

static void describe_form(struct millrace_feature *feature, const struct schema_form *form)
{
    bool has_kind = form->source && form->source != FIELD_ENCODED;
    feature->source = has_kind ? (enum millrace_source)form->source : MILLRACE_ENCODED;
    feature->dtype = has_kind ? (enum millrace_dtype)form->dtype : MILLRACE_UINT8;
    if (!has_kind)
        return;
    if (form->content != SCHEMA_UNKNOWN)
        feature->content = (enum millrace_content)form->content;
    feature->varying = form->varying;
    feature->rank = form->varying ? 0 : form->rank;
    memcpy(feature->shape, form->shape, feature->rank * sizeof *form->shape);
}

static struct millrace_field field_for(const struct millrace_feature *feature)
{
    uint64_t elements = 1;
    for (uint32_t i = 0; i < feature->rank; i++)
        elements = min_u64(elements * min_u64(feature->shape[i], UINT32_MAX), UINT32_MAX);
    bool needs_empty_rows =
        feature->may_be_missing && !feature->feature_list && feature->source != MILLRACE_ENCODED;
    bool varying = feature->varying || elements == 0 || needs_empty_rows;
    struct millrace_field field = {
        .feature = feature->name,
        .source = feature->source,
        .raw_dtype = feature->source == MILLRACE_RAW_BYTES ? feature->dtype : 0,
        .elements = varying ? 1 : (uint32_t)elements,
        .dtype = feature->dtype,
        .varying = varying,
        .feature_list = feature->feature_list,
        .optional = feature->may_be_missing || (varying && !feature->feature_list),
        .guessed = true,
        .rank = varying ? 0 : feature->rank};
    memcpy(field.shape, feature->shape, field.rank * sizeof *field.shape);
    return field;
}

static void describe_tally(const void *node, VISIT visit, void *context)
{
    if (visit != postorder && visit != leaf)
        return;
    struct millrace_schema *schema = context;
    struct tally tally = **(struct tally *const *)node;
    settle(&tally);
    size_t name_bytes = strlen(tally.name) + 1;
    size_t refusal_bytes = tally.unreadable ? strlen(tally.unreadable) + 1 : 0;
    struct described *described = alloc_zeroed(1, sizeof *described + name_bytes + refusal_bytes);
    described->feature = (struct millrace_feature){
        .name = memcpy(described->text, tally.name, name_bytes),
        .unreadable = tally.unreadable
                          ? memcpy(described->text + name_bytes, tally.unreadable, refusal_bytes)
                          : NULL,
        .feature_list = tally.is_list,
        .may_be_missing = tally.settled_records < schema->records - schema->unparsed_records,
        .field = &described->field};
    describe_form(&described->feature, &tally.settled);
    described->field = field_for(&described->feature);
    ((const struct millrace_feature **)schema->features)[schema->feature_count++] =
        &described->feature;
}

struct millrace_schema *sample_schema(const struct sample *sample)
{
    struct millrace_schema *schema = ALLOC(struct millrace_schema);
    schema->features = ALLOC_ARRAY(const struct millrace_feature *, sample->tally_count);
    schema->records = sample->records;
    schema->unparsed_records = sample->unparsed_records;
    schema->hdf5_files = sample->tables;
    twalk_r(sample->by_name, describe_tally, schema);
    return schema;
}

void millrace_schema_free(struct millrace_schema *schema)
{
    if (!schema)
        return;
    for (size_t i = 0; i < schema->feature_count; i++)
        free((void *)schema->features[i]);
    free((void *)schema->features);
    free(schema);
}
