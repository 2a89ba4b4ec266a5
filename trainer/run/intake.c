#include "trainer/run/intake.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "trainer/model/inputs.h"
#include "trainer/run/divisor.h"
#include "trainer/run/rig.h"
#include "trainer/run/survey.h"

enum {
    SETS_MAX = 2
};

struct data_set {
    const char *flag;
    const struct image_job *replaces;
    struct survey survey; /* the other ranks get its binding, and its files if any were dropped */
    struct bound_job bound;
};

struct intake {
    struct data_set sets[SETS_MAX];
    size_t count;
};

void intake_destroy(struct intake *intake)
{
    for (size_t i = 0; intake && i < intake->count; i++)
        survey_free(&intake->sets[i].survey);
    free(intake);
}

static void add_set(struct intake *intake, const struct settings *settings, bool is_validation)
{
    bool scored = is_validation || settings_score_only(settings);
    struct data_set *set = &intake->sets[intake->count++];
    set->flag = is_validation ? "--validation" : "--images_labels";
    if (settings->trial.operands.count > 0)
        set->flag = is_validation ? "the validation data" : "the training data";
    set->replaces = scored ? &settings->scored : &settings->image.job;
    set->survey.data = is_validation ? &settings->validation : &settings->image.data;
    set->survey.steps = scored && settings->validation_transform ? settings->validation_transform
                                                                 : settings->image.transform;
    set->survey.labelled = !settings_score_only(settings) || settings->evaluate;
}

static struct intake *create(const struct settings *settings)
{
    struct intake *intake = ALLOC(struct intake);
    if (!settings_score_only(settings) || !settings->validation.count)
        add_set(intake, settings, false);
    if (settings->validation.count)
        add_set(intake, settings, true);
    return intake;
}

static bool is_needed(const struct intake *intake, const struct settings *settings)
{
    bool needed = settings->own_model.architecture || settings->check_file;
    for (size_t i = 0; i < intake->count && !needed; i++)
        needed = survey_suspects_hdf5(intake->sets[i].survey.data->items[0]);
    return needed;
}

static void spread_files(const struct ranks *ranks, struct survey *survey)
{
    struct bytes names = {0};
    for (size_t i = 0; ranks->rank == 0 && survey->dropped && i < survey->files.count; i++)
        bytes_append(&names, survey->files.items[i], strlen(survey->files.items[i]) + 1);
    ranks_broadcast(ranks, &names);
    if (ranks->rank != 0) {
        string_list_free(&survey->files);
        for (size_t at = 0; at < names.size; at += strlen((const char *)names.data + at) + 1)
            string_list_add(&survey->files, (const char *)names.data + at);
        survey->dropped = names.size > 0;
    }
    bytes_free(&names);
}

static void spread_binding(const struct ranks *ranks, struct binding *binding)
{
    struct bytes shared = {0};
    bytes_append(&shared, binding, sizeof *binding);
    ranks_broadcast(ranks, &shared);
    ASSERT(shared.size == sizeof *binding);
    memcpy(binding, shared.data, sizeof *binding);
    bytes_free(&shared);
}

static enum status agree_on_set(const struct rig *rig, struct data_set *set, enum status mine,
                                struct error *err)
{
    if (ranks_agree(rig->ranks, mine, err) != STATUS_OK)
        return err->status == STATUS_STOPPED ? STATUS_STOPPED : error_wrap(err, "%s", set->flag);
    spread_files(rig->ranks, &set->survey);
    return STATUS_OK;
}

static enum status list_and_reach_tier(struct rig *rig, struct error *err)
{
    struct string_list data = {0};
    enum status st = STATUS_OK;
    for (size_t i = 0; i < rig->intake->count && st == STATUS_OK; i++) {
        struct data_set *set = &rig->intake->sets[i];
        struct survey *survey = &set->survey;
        st = rig->ranks->rank == 0 ? survey_list(survey, rig->settings, err) : STATUS_OK;
        st = agree_on_set(rig, set, st, err);
        string_list_add_all(&data, survey->dropped ? &survey->files : survey->data);
    }
    if (st == STATUS_OK)
        st = rig_reach_tier(rig, &data, err);
    string_list_free(&data);
    return st;
}

static enum status check(const struct rig *rig, struct data_set *set, struct error *err)
{
    struct survey *survey = &set->survey;
    struct millrace_options tier = rig->settings->reading;
    tier.service = (const char *)rig->service.data;
    tier.token = (const char *)rig->token.data;
    tier.no_augment = true;
    tier.more_data_count = 0; /* the survey names its own files */
    enum status st =
        rig->ranks->rank == 0 ? survey_check(survey, rig->settings, &tier, err) : STATUS_OK;
    if (agree_on_set(rig, set, st, err) != STATUS_OK)
        return error_status(err);
    spread_binding(rig->ranks, &survey->binding);
    if (rig->settings->check_file)
        log_info("%s: kept %zu of %zu files", set->flag, survey->files.count,
                 survey->files.count + survey->dropped);
    return STATUS_OK;
}

/* Inputs of one shape could be swapped with no other sign. */
static void announce_inputs(const struct model *model, const struct binding *binding)
{
    for (size_t i = 0; binding->input_count > 1 && i < binding->input_count; i++)
        log_info("input '%s' takes '%s'", model_input(model, i).name, binding->inputs[i].name);
}

enum status intake_prepare(struct rig *rig, struct settings *settings, struct error *err)
{
    struct intake *intake = rig->intake = create(settings);
    int64_t needed = rig->ranks->rank == 0 && is_needed(intake, settings);
    if (ranks_agree_on_maxima(rig->ranks, STATUS_OK, &needed, 1, err) != STATUS_OK)
        return error_status(err);
    if (!needed) {
        enum status st = divisor_check(settings, NULL, err);
        st = st == STATUS_OK ? st : error_wrap(err, "%s", intake->sets[0].flag);
        intake_destroy(intake);
        rig->intake = NULL;
        return st;
    }
    enum status st = list_and_reach_tier(rig, err);
    for (size_t i = 0; i < intake->count && st == STATUS_OK; i++)
        st = check(rig, &intake->sets[i], err);
    if (st != STATUS_OK)
        return st;
    announce_inputs(&settings->model, &intake->sets[0].survey.binding);
    divisor_settle(settings, &intake->sets[0].survey.binding);
    return ranks_agree(rig->ranks, intake_describe(intake, settings, err), err);
}

enum status intake_describe(struct intake *intake, const struct settings *settings,
                            struct error *err)
{
    for (size_t i = 0; intake && i < intake->count; i++) {
        struct data_set *set = &intake->sets[i];
        const struct binding *binding = &set->survey.binding;
        if (divisor_check(settings, binding, err) != STATUS_OK)
            return error_wrap(err, "%s", set->flag);
        if (binding_describe(binding, settings, set->survey.steps, &set->bound, err) != STATUS_OK)
            return error_status(err);
    }
    return STATUS_OK;
}

const struct image_job *intake_adjust(const struct intake *intake, const struct image_job *job,
                                      struct millrace_options *options)
{
    for (size_t i = 0; intake && i < intake->count; i++) {
        const struct data_set *set = &intake->sets[i];
        if (set->replaces != job)
            continue;
        options->fields = set->bound.fields;
        options->field_count = set->bound.field_count;
        if (set->survey.dropped)
            image_flags_set_data(options, &set->survey.files);
        return &set->bound.job;
    }
    return job;
}
