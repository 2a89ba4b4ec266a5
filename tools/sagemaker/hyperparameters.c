#include "tools/sagemaker/hyperparameters.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/base/flags.h"
#include "tools/cluster/host_list.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define SAGEMAKER_PREFIX "sagemaker_"

enum {
    VALUE_BYTES_MAX = 65536 /* SageMaker allows 2,500, and Linux 128 KiB in one argument */
};

/* Each list has a space on both sides of every name. The SDK adds the ignored ones by itself. */
static const char ignored[] = " model_dir _tuning_objective_metric ";
static const char refused[] = " service cluster_size export_dir ";
static const char for_the_tier[] = " data_root cache_mb window_mb max_record_mb ";
static const char ours[] =
    " sagemaker_mpi_enabled sagemaker_distributed_dataparallel_enabled"
    " sagemaker_mpi_num_of_processes_per_host sagemaker_mpi_num_processes"
    " sagemaker_network_interface_name sagemaker_mpi_custom_mpi_options"
    " sagemaker_distributed_dataparallel_custom_mpi_options"
    " num_of_data_workers num_of_trainer_workers tf_data_mode images_labels validation ";

static bool is_in(const char *list, const char *name)
{
    char *word = alloc_format(" %s ", name);
    bool found = strstr(list, word) != NULL;
    free(word);
    return found;
}

/* As flags, so that values are read and refused as on a command line. */
static struct flags *declare(struct hyperparameters *out)
{
    static const char *const modes[] = {"service", "local", NULL};
    const int64_t most = HOST_LIST_PROCESSES_MAX;
    struct flags *flags = flags_create("", "", "");
    flags_bool(flags, "sagemaker_mpi_enabled", &out->mpi, "");
    flags_bool(flags, "sagemaker_distributed_dataparallel_enabled", &out->dataparallel, "");
    flags_int(flags, "sagemaker_mpi_num_of_processes_per_host", &out->processes_per_host, 1, most,
              "");
    flags_int(flags, "sagemaker_mpi_num_processes", &out->processes, 1, INT32_MAX, "");
    flags_string(flags, "sagemaker_network_interface_name", "NAME", &out->interface, "");
    flags_string(flags, "sagemaker_mpi_custom_mpi_options", "TEXT", &out->mpi_options, "");
    flags_string(flags, "sagemaker_distributed_dataparallel_custom_mpi_options", "TEXT",
                 &out->dataparallel_options, "");
    flags_int(flags, "num_of_data_workers", &out->data_workers, 1, most, "");
    flags_int(flags, "num_of_trainer_workers", &out->trainer_workers, 0, most, "");
    flags_choice(flags, "tf_data_mode", &out->local_data, modes, "");
    flags_string(flags, "images_labels", "DATA", &out->training, "");
    flags_string(flags, "validation", "DATA", &out->validation, "");
    return flags;
}

/* The SDK writes each value as JSON inside a string, and other clients write it bare. A number
 * keeps the digits that it was given. NULL stands for None. The caller frees the text. */
static char *value_text(const json_t *value)
{
    const char *raw = json_string_value(value);
    json_t *inner = raw ? json_loads(raw, JSON_DECODE_ANY, NULL) : NULL;
    const json_t *meant = inner ? inner : value;
    char *text = NULL;
    if (json_is_boolean(meant))
        text = alloc_string(json_is_true(meant) ? "True" : "False");
    else if (json_is_string(meant))
        text = alloc_string(json_string_value(meant));
    else if (!json_is_null(meant))
        text = raw ? alloc_string(raw) : json_dumps(meant, JSON_ENCODE_ANY | JSON_COMPACT);
    json_decref(inner);
    return text;
}

static enum status place(const char *name, const char *text, struct flags *flags,
                         struct hyperparameters *out, struct error *err)
{
    bool is_sagemakers = strncmp(name, SAGEMAKER_PREFIX, strlen(SAGEMAKER_PREFIX)) == 0;
    if (is_sagemakers && (!*text || !is_in(ours, name)))
        return STATUS_OK;
    if (!*name || name[strspn(name, NAME_CHARACTERS)])
        return error_set(err, STATUS_INVALID, "a name has only letters, digits, _ and -");
    if (strlen(text) > VALUE_BYTES_MAX)
        return error_set(err, STATUS_LIMIT, "its value is over %d bytes", VALUE_BYTES_MAX);
    if (is_in(ours, name))
        return flags_assume(flags, name, text, err);
    if (is_in(refused, name))
        return error_set(err, STATUS_INVALID, "leave it out: it follows from the job's layout");
    if (!is_in(ignored, name))
        string_list_adopt(is_in(for_the_tier, name) ? &out->serve_flags : &out->trainer_flags,
                          alloc_format("--%s=%s", name, text));
    return STATUS_OK;
}

static enum status take(const char *key, const json_t *value, struct flags *flags,
                        struct hyperparameters *out, struct error *err)
{
    char *text = value_text(value);
    if (!text)
        return STATUS_OK;
    string_list_adopt(&out->texts, text);
    char *name = alloc_string(key);
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    enum status st = place(name, text, flags, out, err);
    free(name);
    return st == STATUS_OK ? st : error_wrap(err, "hyperparameter '%.200s'", key);
}

enum status hyperparameters_sort(json_t *object, struct hyperparameters *out, struct error *err)
{
    *out = (struct hyperparameters){.data_workers = 1, .trainer_workers = -1};
    struct flags *flags = declare(out);
    enum status st = STATUS_OK;
    for (void *at = json_object_iter(object); at && st == STATUS_OK;
         at = json_object_iter_next(object, at))
        st = take(json_object_iter_key(at), json_object_iter_value(at), flags, out, err);
    flags_destroy(flags);
    if (out->trainer_workers < 0)
        out->trainer_workers = out->data_workers;
    return st;
}

void hyperparameters_free(struct hyperparameters *values)
{
    string_list_free(&values->serve_flags);
    string_list_free(&values->trainer_flags);
    string_list_free(&values->texts);
}
