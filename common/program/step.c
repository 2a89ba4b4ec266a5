#include "common/program/step.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "common/base/minmax.h"

enum {
    SIDE_MAX = 1 << 16,
    DEPTH_MAX = 1 << 24,
};

enum form {
    FORM_WHOLE,
    FORM_NUMBER,
    FORM_WORD,
    FORM_LIST,   /* or one number */
    FORM_RANGE,  /* [low, high], or one number for both */
    FORM_SPREAD, /* [low, high], or how far they lie from `middle` */
    FORM_POINT,  /* one number, kept as a range */
};

struct parameter {
    const char *name;
    size_t offset; /* in struct step */
    enum form form;
    /* A literal, or the name of an earlier whole parameter. NULL if it must be given. */
    const char *otherwise;
    double least, most, middle;
    const char *const *words; /* ends with NULL */
};

#define PARAMETER(member, ...)                                                                     \
    {                                                                                              \
#member, offsetof(struct step, member), __VA_ARGS__                                        \
    }
#define NUMERIC(member, form_, default_, least_, most_)                                            \
    PARAMETER(member, .form = (form_), .otherwise = (default_), .least = (least_), .most = (most_))
#define WHOLE(member, default_, least, most) NUMERIC(member, FORM_WHOLE, default_, least, most)
#define ANY(member, form, default_) NUMERIC(member, form, default_, -FLT_MAX, FLT_MAX)
#define WORD(member, default_, ...)                                                                \
    PARAMETER(member, .form = FORM_WORD, .otherwise = (default_),                                  \
              .words = (const char *const[]){__VA_ARGS__, NULL})

#define SIZE WHOLE(height, NULL, 1, SIDE_MAX), WHOLE(width, NULL, 1, SIDE_MAX)
#define MARGIN(member, default_) WHOLE(member, default_, 0, SIDE_MAX)
#define KEY WHOLE(key, "0", 0, UINT32_MAX)
#define METHOD WORD(method, "bilinear", "bilinear", "nearest", "antialias")
#define AXIS WORD(axis, "horizontal", "horizontal", "vertical")
#define VALUE ANY(value, FORM_NUMBER, "0")
#define WARPING                                                                                    \
    WORD(fill, "reflect", "reflect", "constant", "nearest", "wrap"), VALUE,                        \
        WORD(method, "bilinear", "bilinear", "nearest")
#define DECODING                                                                                   \
    WHOLE(channels, "3", 1, 4), MARGIN(height, "0"), MARGIN(width, "0"),                           \
        WORD(dtype, "uint8", "uint8", "uint16"), WORD(dct, "fast", "fast", "accurate"),            \
        WORD(fancy_upscaling, "true", "false", "true"), WORD(reduce, "false", "false", "true"),    \
        KEY, WORD(palette, "auto", "auto", "indices", "grey")

static const struct signature {
    const char *name;
    enum step_kind kind;
    struct parameter parameters[SYNTAX_ARGUMENTS_MAX];
} signatures[] = {
    {"decode_image", STEP_DECODE, {DECODING}},
    {"decode_jpeg", STEP_DECODE, {DECODING}},
    {"decode_png", STEP_DECODE, {DECODING}},
    {"reshape",
     STEP_RESHAPE,
     {SIZE, WHOLE(channels, "1", 1, SYNTAX_LIST_MAX),
      WORD(dtype, "auto", "uint8", "uint16", "float32", "auto"), KEY}},
    {"resize", STEP_RESIZE, {SIZE, METHOD}},
    {"resize_shorter", STEP_RESIZE_SHORTER, {WHOLE(size, NULL, 1, SIDE_MAX), METHOD}},
    {"crop", STEP_CROP, {MARGIN(top, NULL), MARGIN(left, NULL), SIZE}},
    {"center_crop", STEP_CENTER_CROP, {SIZE}},
    {"random_crop", STEP_RANDOM_CROP, {SIZE, MARGIN(padding, "0"), VALUE}},
    {"random_resized_crop",
     STEP_RANDOM_RESIZED_CROP,
     {SIZE, NUMERIC(area, FORM_RANGE, "[0.08, 1]", 0.0001, 1),
      NUMERIC(ratio, FORM_RANGE, "[3/4, 4/3]", 0.001, 1000), METHOD}},
    {"flip", STEP_FLIP, {AXIS}},
    {"random_flip", STEP_RANDOM_FLIP, {AXIS, NUMERIC(probability, FORM_NUMBER, "0.5", 0, 1)}},
    {"pad",
     STEP_PAD,
     {MARGIN(top, NULL), MARGIN(left, "top"), MARGIN(bottom, "top"), MARGIN(right, "left"), VALUE}},
    {"rotate", STEP_ROTATE, {NUMERIC(degrees, FORM_POINT, NULL, -360, 360), WARPING}},
    {"random_rotate",
     STEP_RANDOM_ROTATE,
     {NUMERIC(degrees, FORM_SPREAD, NULL, -360, 360), WARPING}},
    {"zoom", STEP_ZOOM, {NUMERIC(factor, FORM_POINT, NULL, 0.01, 100), WARPING}},
    {"random_zoom",
     STEP_RANDOM_ZOOM,
     {PARAMETER(factor, .form = FORM_SPREAD, .least = 0.01, .most = 100, .middle = 1), WARPING}},
    {"scale", STEP_SCALE, {ANY(divisor, FORM_NUMBER, "255"), ANY(offset, FORM_NUMBER, "0")}},
    {"normalize", STEP_NORMALIZE, {ANY(mean, FORM_LIST, NULL), ANY(std, FORM_LIST, NULL)}},
    {.name = "to_float", .kind = STEP_TO_FLOAT},
    {.name = "channels_first", .kind = STEP_CHANNELS_FIRST},
    {"one_hot", STEP_ONE_HOT, {WHOLE(depth, NULL, 1, DEPTH_MAX)}},
};

static size_t parameter_count(const struct signature *signature)
{
    size_t count = 0;
    while (count < SYNTAX_ARGUMENTS_MAX && signature->parameters[count].name)
        count++;
    return count;
}

/* The number of parameters if none has the name. */
static size_t find_parameter(const struct signature *signature, const char *name)
{
    size_t at = 0, count = parameter_count(signature);
    while (at < count && strcmp(signature->parameters[at].name, name) != 0)
        at++;
    return at;
}

static enum status set_word(const struct parameter *parameter, const char *word, uint32_t *out,
                            struct error *err)
{
    for (*out = 0; parameter->words[*out]; ++*out)
        if (strcasecmp(parameter->words[*out], word) == 0)
            return STATUS_OK;
    error_format(err, STATUS_INVALID, "%s must be %s", parameter->name, parameter->words[0]);
    for (const char *const *each = parameter->words + 1; *each; each++)
        error_append(err, "%s%s", each[1] ? ", " : " or ", *each);
    return STATUS_INVALID;
}

static enum status take_range(const struct parameter *parameter, const struct literal *literal,
                              struct range *range, struct error *err)
{
    bool takes_two = parameter->form == FORM_RANGE || parameter->form == FORM_SPREAD;
    const struct numbers *numbers = &literal->numbers;
    if (literal->is_list ? !takes_two || numbers->count != 2 : numbers->count != 1)
        return error_set(err, STATUS_INVALID, "%s must be a number%s", parameter->name,
                         takes_two ? ", or [low, high]" : "");
    *range = (struct range){numbers->items[0], numbers->items[numbers->count - 1]};
    if (parameter->form == FORM_SPREAD && !literal->is_list)
        *range = (struct range){parameter->middle - range->low, parameter->middle + range->low};
    if (range->low > range->high)
        return error_set(err, STATUS_INVALID, "%s must run from low to high, not from %g to %g",
                         parameter->name, range->low, range->high);
    bool whole = parameter->form == FORM_WHOLE, too_low = range->low < parameter->least;
    if (too_low || range->high > parameter->most || (whole && range->low != floor(range->low)))
        return error_set(err, STATUS_INVALID, "%s must be %sfrom %.10g to %.10g, not %.10g",
                         parameter->name, whole ? "a whole number " : "", parameter->least,
                         parameter->most, too_low ? range->low : range->high);
    return STATUS_OK;
}

static enum status set_member(const struct parameter *parameter, const struct literal *literal,
                              struct step *step, struct error *err)
{
    void *member = (char *)step + parameter->offset;
    if (parameter->form == FORM_WORD)
        return set_word(parameter, literal->word, member, err);
    if (parameter->form == FORM_LIST) {
        if (literal->numbers.count == 0)
            return error_set(err, STATUS_INVALID, "%s must be a number or a list", parameter->name);
        *(struct numbers *)member = literal->numbers;
        return STATUS_OK;
    }
    struct range range;
    if (take_range(parameter, literal, &range, err) != STATUS_OK)
        return error_status(err);
    if (parameter->form == FORM_WHOLE)
        *(uint32_t *)member = (uint32_t)range.low;
    else if (parameter->form == FORM_NUMBER)
        *(double *)member = range.low;
    else
        *(struct range *)member = range;
    return STATUS_OK;
}

static enum status set_default(const struct signature *signature, const struct parameter *parameter,
                               struct step *step, struct error *err)
{
    const char *text = parameter->otherwise;
    if (!text)
        return error_set(err, STATUS_INVALID, "%s must be given", parameter->name);
    size_t like = find_parameter(signature, text);
    if (like < parameter_count(signature)) {
        memcpy((char *)step + parameter->offset, (char *)step + signature->parameters[like].offset,
               sizeof(uint32_t));
        return STATUS_OK;
    }
    struct literal literal;
    enum status st = syntax_take_literal(&text, &literal, err);
    return st == STATUS_OK ? set_member(parameter, &literal, step, err) : st;
}

static enum status refuse_argument(const struct signature *signature, const char *name,
                                   struct error *err)
{
    if (*name)
        error_format(err, STATUS_INVALID, "there is no argument '%s'; it takes", name);
    else
        error_format(err, STATUS_INVALID, "too many arguments; it takes");
    size_t count = parameter_count(signature);
    for (size_t i = 0; i < count; i++)
        error_append(err, "%s %s", i ? "," : "", signature->parameters[i].name);
    if (count == 0)
        error_append(err, " none");
    return STATUS_INVALID;
}

static enum status bind(const struct signature *signature, const struct call *call,
                        struct step *step, struct error *err)
{
    const struct literal *given[SYNTAX_ARGUMENTS_MAX] = {0};
    size_t count = parameter_count(signature);
    for (size_t i = 0; i < call->count; i++) {
        const char *name = call->arguments[i].name;
        size_t at = *name ? find_parameter(signature, name) : i;
        if (!*name && i > 0 && *call->arguments[i - 1].name)
            return error_set(err, STATUS_INVALID, "arguments without a name must come first");
        if (at >= count)
            return refuse_argument(signature, name, err);
        if (given[at])
            return error_set(err, STATUS_INVALID, "%s is given twice", name);
        given[at] = &call->arguments[i].value;
    }
    size_t dtype_at = find_parameter(signature, "dtype");
    step->dtype_is_given = dtype_at < count && given[dtype_at];
    enum status st = STATUS_OK;
    for (size_t at = 0; at < count && st == STATUS_OK; at++)
        st = given[at] ? set_member(&signature->parameters[at], given[at], step, err)
                       : set_default(signature, &signature->parameters[at], step, err);
    return st;
}

enum status step_from_call(const struct call *call, struct step *step, struct error *err)
{
    for (const struct signature *each = signatures; each < signatures + COUNT_OF(signatures);
         each++) {
        if (strcmp(each->name, call->name) != 0)
            continue;
        *step = (struct step){.kind = each->kind, .name = each->name};
        return bind(each, call, step, err) == STATUS_OK ? STATUS_OK
                                                        : error_wrap(err, "%s", each->name);
    }
    error_format(err, STATUS_INVALID, "there is no step '%s'; the steps are", call->name);
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        error_append(err, "%s %s", i ? "," : "", signatures[i].name);
    return STATUS_INVALID;
}

enum status step_check_fit(const struct step *step, uint32_t height, uint32_t width,
                           struct error *err)
{
    if (step->kind != STEP_CROP && step->kind != STEP_RANDOM_CROP)
        return STATUS_OK;
    int64_t least_height = (int64_t)step->top + step->height - 2 * (int64_t)step->padding;
    int64_t least_width = (int64_t)step->left + step->width - 2 * (int64_t)step->padding;
    if (height < least_height || width < least_width)
        return error_set(err, STATUS_INVALID,
                         "the image is %u x %u, and must be at least %" PRId64 " x %" PRId64,
                         height, width, max_i64(1, least_height), max_i64(1, least_width));
    return STATUS_OK;
}

uint32_t step_scaled_side(const struct step *step, uint32_t side, uint32_t other_side)
{
    return (uint32_t)min_u64((uint64_t)step->size * side / min_u64(side, other_side), INT32_MAX);
}
