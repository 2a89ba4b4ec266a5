#include "tools/sagemaker/channels.h"

#include <ctype.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/storage/data_argument.h"
#include "common/storage/path.h"
#include "common/storage/remote/remote.h"

/* The first of each that the job has is used. */
static const char *const training_names[] = {"train", "training", NULL};
static const char *const validation_names[] = {"validation", "val",  "test",
                                               "testing",    "eval", NULL};

char *channels_folder(const struct tree *tree, const char *name)
{
    char *variable = alloc_format("SM_CHANNEL_%s", name);
    for (char *at = variable; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    const char *chosen = tree_variable(variable);
    free(variable);
    char *folder = chosen ? alloc_string(chosen) : path_join(tree->data, name, strlen(name));
    if (chosen || json_object_get(tree->channels, name) || path_exists(folder))
        return folder;
    free(folder);
    return NULL;
}

static bool is_set_to(const json_t *channel, const char *key, const char *value)
{
    const char *found = json_string_value(json_object_get(channel, key));
    return found && strcmp(found, value) == 0;
}

static enum status check_modes(const struct tree *tree, const struct roles *roles,
                               struct error *err)
{
    const char *name;
    json_t *channel;
    json_object_foreach(tree->channels, name, channel)
    {
        if (is_set_to(channel, "TrainingInputMode", "Pipe"))
            return error_set(err, STATUS_UNSUPPORTED,
                             "channel '%s' is in Pipe mode, which cannot be read out of order; "
                             "use File or FastFile",
                             name);
        if (!roles_alone(roles) && is_set_to(channel, "S3DistributionType", "ShardedByS3Key"))
            return error_set(err, STATUS_UNSUPPORTED,
                             "channel '%s' is ShardedByS3Key, but any worker may be asked for any "
                             "file; use FullyReplicated",
                             name);
    }
    return STATUS_OK;
}

static void add_root(const struct tree *tree, const char *name, struct string_list *flags)
{
    char *folder = channels_folder(tree, name);
    if (folder && strcmp(name, CHANNEL_SSH) != 0 && path_exists(folder))
        string_list_adopt(flags, alloc_format("--data_root=%s", folder));
    free(folder);
}

/* Data that cannot be named here gets no root, and the trainer then says what is wrong with it. */
static void add_url_roots(const char *data, struct string_list *flags)
{
    struct string_list roots = {0};
    struct error unused;
    if (data_argument_roots(data, &roots, &unused) == STATUS_OK)
        for (size_t i = 0; i < roots.count; i++)
            if (remote_is_url(roots.items[i]))
                string_list_adopt(flags, alloc_format("--data_root=%s", roots.items[i]));
    string_list_free(&roots);
}

/* What a hyperparameter gives, which may start with a channel's name, or else a usual channel. */
static char *find_data(const struct tree *tree, const char *given, const char *const *names,
                       struct string_list *serve_flags)
{
    if (given && (*given == '@' || remote_is_url(given)))
        add_url_roots(given, serve_flags);
    if (given && (*given == '/' || *given == '@' || strstr(given, "://")))
        return alloc_string(given);
    if (given)
        return path_join(tree->data, given, strlen(given));
    for (; *names; names++) {
        char *folder = channels_folder(tree, *names);
        if (folder && !json_object_get(tree->channels, *names))
            add_root(tree, *names, serve_flags);
        if (folder)
            return folder;
    }
    return NULL;
}

static enum status add_data(const struct tree *tree, const struct roles *roles,
                            struct hyperparameters *values, struct error *err)
{
    struct string_list *roots = &values->serve_flags;
    char *training = find_data(tree, values->training, training_names, roots);
    char *validation = find_data(tree, values->validation, validation_names, roots);
    enum status st = STATUS_OK;
    if (!training)
        st = error_set(err, STATUS_INVALID,
                       "no channel is named train or training; name one so, or give the "
                       "hyperparameter images_labels");
    else if (roles->has_workers && !values->training && !path_exists(training))
        st = error_set(err, STATUS_NOT_FOUND,
                       "%s is missing on %s, which runs workers; if only data_group gets the "
                       "channels, set the hyperparameter num_of_trainer_workers to 0",
                       training, roles->here);
    else
        string_list_adopt(&values->trainer_flags, alloc_format("--images_labels=%s", training));
    if (validation)
        string_list_adopt(&values->trainer_flags, alloc_format("--validation=%s", validation));
    free(training);
    free(validation);
    return st;
}

enum status channels_add_flags(const struct tree *tree, const struct roles *roles,
                               struct hyperparameters *values, struct error *err)
{
    if (check_modes(tree, roles, err) != STATUS_OK)
        return error_status(err);
    for (void *at = json_object_iter(tree->channels); at;
         at = json_object_iter_next(tree->channels, at))
        add_root(tree, json_object_iter_key(at), &values->serve_flags);
    return add_data(tree, roles, values, err);
}
