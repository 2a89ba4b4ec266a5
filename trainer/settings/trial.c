#include "trainer/settings/trial.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/format/format.h"
#include "common/storage/location.h"
#include "common/storage/path.h"

enum {
    MODEL,
    TRAIN_LIST,
    VAL_LIST,
    OPERANDS
};

enum {
    /* Leaves room in a file's name for the ending, and for what a draft adds. */
    STEM_BYTES_MAX = 200
};

static const char *const operand_flags[OPERANDS] = {"model", "images_labels", "validation"};

void trial_declare(struct trial *trial, struct flags *flags)
{
    *trial = (struct trial){.name = "train"};
    flags_operands(flags, "MODEL TRAIN_LIST VAL_LIST", &trial->operands, 0, OPERANDS);
    flags_section(flags, "mpi_learn's flags");
    flags_string(flags, "trial_name", "NAME", &trial->name,
                 "the run writes MODEL_NAME_history.json, and by default uses the folders "
                 "MODEL_NAME_model and MODEL_NAME_export");
    flags_alias(flags, "features_name", "image_feature");
    flags_alias(flags, "labels_name", "label_feature");
    flags_alias(flags, "batch", "batch_size");
    flags_alias(flags, "epoch", "epochs");
    flags_bool(flags, "tf", &trial->tf, "has no effect: no framework is used");
    flags_bool(flags, "master_gpu", &trial->master_gpu,
               "has no effect: rank 0 gets a GPU as the other ranks do");
}

void trial_free(struct trial *trial)
{
    string_list_free(&trial->operands);
    string_list_free(&trial->texts);
}

/* Takes over `text`. */
static const char *keep(struct trial *trial, char *text)
{
    string_list_adopt(&trial->texts, text);
    return text;
}

/* An operand is a list, unless it is plainly the data itself. */
static const char *as_data(struct trial *trial, const char *operand)
{
    bool is_local = !location_is_remote(operand);
    bool is_data = operand[0] == '@' || format_of_name(operand)->table ||
                   (is_local && location_is_folder(operand)) ||
                   (strpbrk(operand, "*?[") && !(is_local && path_exists(operand)));
    return is_data ? operand : keep(trial, alloc_format("@%s", operand));
}

static enum status take_operands(struct trial *trial, struct flags *flags, struct error *err)
{
    const struct string_list *operands = &trial->operands;
    bool has_data = flags_given(flags, "images_labels");
    if (has_data || operands->count == 1)
        return error_set(err, STATUS_INVALID, "unexpected argument '%s'%s", operands->items[0],
                         has_data && strchr(operands->items[0], '/')
                             ? "; quote a pattern to keep it from the shell"
                             : "; give MODEL TRAIN_LIST VAL_LIST, or --images_labels and --model");
    for (size_t i = 0; i < operands->count && i < OPERANDS; i++) {
        const char *operand = operands->items[i];
        if (flags_given(flags, operand_flags[i]))
            return error_set(err, STATUS_INVALID, "'%s' takes the place of --%s; give one", operand,
                             operand_flags[i]);
        if (flags_assume(flags, operand_flags[i], i == MODEL ? operand : as_data(trial, operand),
                         err) != STATUS_OK)
            return error_status(err);
    }
    return STATUS_OK;
}

static enum status assume_defaults(struct trial *trial, struct flags *flags, struct error *err)
{
    static const char *const defaults[][2] = {
        {"image_feature", "features"}, {"label_feature", "labels"},
        {"batch_size", "100"},         {"epochs", "1"},
        {"optimizer", "adam"},         {"divisor", "1"},
    };
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        if (flags_assume(flags, defaults[i][0], defaults[i][1], err) != STATUS_OK)
            return error_status(err);
    const char *optimizer = keep(trial, flags_text(flags, "optimizer"));
    const char *rate = strcmp(optimizer, "sgd") == 0        ? "0.01"
                       : strcmp(optimizer, "adadelta") == 0 ? "1"
                                                            : "0.001";
    return flags_assume(flags, "learning_rate", rate, err);
}

/* The file's name without its folder, and without the ending of a model file. */
static char *model_name(const char *path)
{
    static const char *const endings[] = {".json", ".keras", ".h5", ".hdf5"};
    char *name = alloc_string(basename(path)), *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < COUNT_OF(endings); i++)
        if (strcasecmp(dot, endings[i]) == 0)
            *dot = '\0';
    return name;
}

static enum status name_outputs(struct trial *trial, struct flags *flags, struct error *err)
{
    const char *model = keep(trial, flags_text(flags, "model"));
    if (!*model)
        return error_set(err, STATUS_INVALID, "--trial_name goes with --model");
    if (strchr(trial->name, '/'))
        return error_set(err, STATUS_INVALID,
                         "--trial_name is part of a file's name, so it cannot hold a /");
    const char *stem =
        keep(trial, alloc_format("%s_%s", keep(trial, model_name(model)), trial->name));
    if (strlen(stem) > STEM_BYTES_MAX)
        return error_set(err, STATUS_INVALID,
                         "the model's name and --trial_name may have %d bytes together",
                         STEM_BYTES_MAX - 1);
    trial->history_file = keep(trial, alloc_format("%s_history.json", stem));
    if (flags_assume(flags, "model_dir", keep(trial, alloc_format("%s_model", stem)), err) !=
        STATUS_OK)
        return error_status(err);
    return flags_assume(flags, "export_dir", keep(trial, alloc_format("%s_export", stem)), err);
}

enum status trial_apply(struct trial *trial, struct flags *flags, struct error *err)
{
    if (trial->operands.count == 0)
        return flags_given(flags, "trial_name") ? name_outputs(trial, flags, err) : STATUS_OK;
    if (take_operands(trial, flags, err) != STATUS_OK ||
        assume_defaults(trial, flags, err) != STATUS_OK)
        return error_status(err);
    return name_outputs(trial, flags, err);
}
