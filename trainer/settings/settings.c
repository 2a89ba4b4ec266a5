#include "trainer/settings/settings.h"

#include "common/base/log.h"
#include "common/base/minmax.h"
#include "common/storage/location.h"
#include "common/storage/stage.h"
#include "trainer/model/layer_list.h"
#include "trainer/ranks/all_reduce.h"

enum {
    THREADS_MAX = 1024,
    LOCAL_RANKS_MAX = 1024,
    EPOCHS_MAX = 1000000000,
    RANK_TIMEOUT_S_MAX = 1000000,
    /* With fewer examples than this each, more threads would mostly wait for each other. */
    EXAMPLES_PER_THREAD_MIN = 4,
};

static void declare_training(struct flags *flags, struct settings *settings)
{
    flags_section(flags, "Training");
    flags_list(flags, "validation", "DATA", &settings->validation,
               "records to score after each epoch; may be repeated");
    flags_string(flags, "validation_transform", "STEPS", &settings->validation_transform,
                 "takes the place of --transform when scoring. Either way random crops are then "
                 "centred, and other random steps left out");
    flags_warn_if_replaced(flags);
    flags_bool(flags, "check_file", &settings->check_file,
               "read every file through before training, and drop those that cannot be used");
    flags_bool(flags, "refresh_files", &settings->refresh_files,
               "list the data again as each epoch begins, and so take new files in");
    flags_string(flags, "service", "HOST:PORT", &settings->service,
                 "the dispatcher; without it, each host starts a private tier");
    flags_int(flags, "epochs", &settings->epochs, 1, EPOCHS_MAX,
              "passes over the training data, those of a resumed run included");
    flags_string(flags, "layers", "LIST", &settings->layers,
                 "the layers before the softmax, each " LAYER_LIST_FORMS
                 ". A window is N or HxW. conv and dense use ReLU unless :linear follows");
    model_flags_declare(&settings->own_model, flags);
    flags_choice(flags, "optimizer", &settings->optimizer_kind, optimizer_choices,
                 "the update rule, with Keras' constants");
    flags_double(flags, "learning_rate", &settings->optimizer.learning_rate, 0, 1e30,
                 "the optimizer's step size");
}

static void declare_hardware(struct flags *flags, struct settings *settings)
{
    flags_section(flags, "Devices and ranks");
    flags_choice(flags, "device", &settings->device_kind, device_names, "where to compute");
    flags_int(flags, "max_gpus", &settings->max_gpus, -1, LOCAL_RANKS_MAX,
              "use at most this many of a host's GPUs; 0 means the CPU, and -1 all");
    flags_bool(flags, "deterministic", &settings->device.deterministic,
               "on a GPU, use repeatable algorithms and no TF32");
    flags_int(flags, "threads", &settings->threads, 1, THREADS_MAX,
              "CPU threads in each rank (default its share of the host's cores, up to a quarter "
              "of the batch size)");
    flags_int(flags, "cluster_size", &settings->cluster_size, 1, LOCAL_RANKS_MAX,
              "start this many ranks on this host, as mpirun -n would");
    flags_choice(flags, "overlap", &settings->overlap, overlap_names,
                 "sum gradients over MPI during the backward pass; auto times both ways");
    flags_double(flags, "rank_timeout", &settings->rank_timeout_s, 0, RANK_TIMEOUT_S_MAX,
                 "end the job when a rank has been silent for this many seconds; 0 never does");
}

static void declare_outputs(struct flags *flags, struct settings *settings)
{
    flags_section(flags, "Checkpoints and outputs, by path or URL");
    flags_string(flags, "model_dir", "DIR", &settings->model_dir,
                 "gets the checkpoints and the history; a run resumes from the newest there");
    flags_int(flags, "checkpoint_steps", &settings->checkpoint_steps, 0, INT64_MAX,
              "also save every so many steps; 0 saves only after epochs and on stopping");
    flags_int(flags, "keep_checkpoints", &settings->keep_checkpoints, 0, INT32_MAX,
              "how many of the newest to keep; 0 keeps all");
    flags_bool(flags, "fresh", &settings->fresh,
               "start over, and delete the checkpoints and curves in --model_dir");
    flags_string(flags, "export_dir", "DIR", &settings->export_dir,
                 "gets the trained model, as a SavedModel and as model.keras. Another run's is "
                 "never replaced");
    flags_string(flags, "output_path", "DIR", &settings->output_path,
                 "gets model.tar.gz, with the export and the ranks' files");
    stage_declare_flag(flags, &settings->staging_dir);
    flags_bool(flags, "tensorboard", &settings->tensorboard,
               "run TensorBoard on --model_dir while training");
    log_declare_format(flags);
}

static void declare_scoring(struct flags *flags, struct settings *settings)
{
    flags_section(flags, "Using a checkpoint, on --validation or else on --images_labels");
    flags_bool(flags, "evaluate", &settings->evaluate, "print the loss and the accuracy");
    flags_string(flags, "predict", "FILE", &settings->predict,
                 "write a JSON line for each record; - is standard output");
    flags_string(flags, "checkpoint", "PREFIX", &settings->checkpoint,
                 "the one to use, or a folder for its newest (default --model_dir)");
    flags_warn_if_replaced(flags);
}

static enum status describe_scored(struct settings *settings, struct error *err)
{
    const struct image_flags *image = &settings->image;
    const char *steps =
        settings->validation_transform ? settings->validation_transform : image->transform;
    if (image_flags_describe(image, steps, &settings->scored, err) != STATUS_OK)
        return error_wrap(err, "--validation_transform");
    if (image->job.channels_first != settings->scored.channels_first ||
        (image->job.channels_first && !settings->own_model.architecture))
        return error_set(err, STATUS_INVALID, "%s",
                         settings->own_model.architecture
                             ? "only one of --transform and --validation_transform has a "
                               "channels_first step"
                             : "the model takes no channels_first images");
    struct image_shape a = image->job.shape, b = settings->scored.shape;
    if (a.height != b.height || a.width != b.width || a.channels != b.channels)
        return error_set(
            err, STATUS_INVALID,
            "--validation_transform gives %ux%ux%u images, but the model takes %ux%ux%u", b.height,
            b.width, b.channels, a.height, a.width, a.channels);
    if (image_steps_scale(steps) != image_steps_scale(image->transform))
        return error_set(
            err, STATUS_INVALID,
            "only one of --transform and --validation_transform has a scale or "
            "normalize step, so the model would be scored on other values than it learnt");
    return STATUS_OK;
}

static enum status build_from_layers(struct settings *settings, struct error *err)
{
    const struct image_flags *image = &settings->image;
    struct shape input = {image->job.shape.height, image->job.shape.width,
                          image->job.shape.channels};
    if (layer_list_parse(settings->layers, input, (size_t)image->classes, &settings->model, err) !=
        STATUS_OK)
        return error_wrap(err, "--layers");
    /* Its softmax suits every loss. */
    if (settings->own_model.loss != LOSS_COUNT)
        settings->model.loss = settings->own_model.loss;
    return STATUS_OK;
}

enum status settings_apply(struct settings *settings, struct error *err)
{
    struct image_flags *image = &settings->image;
    struct model_flags *own = &settings->own_model;
    bool shape_is_known = settings->adopted || flags_given(settings->flags, "image_shape");
    if (model_flags_check(own, err) != STATUS_OK ||
        (own->architecture &&
         model_flags_build(own, shape_is_known, image, &settings->model, err) != STATUS_OK))
        return error_status(err);
    if (image_flags_apply(image, &settings->reading, err) != STATUS_OK ||
        describe_scored(settings, err) != STATUS_OK)
        return error_status(err);
    image->job.fields[IMAGE_FIELD].keep_uint8 = true;
    settings->scored.fields[IMAGE_FIELD].keep_uint8 = true;
    settings->reading.service = settings->service;
    settings->reading.run = ""; /* the ranks compare themselves through MPI */
    settings->reading.epochs = (uint64_t)settings->epochs;
    settings->optimizer.kind = (enum optimizer_kind)settings->optimizer_kind;
    settings->device.device = settings->max_gpus == 0 ? DEVICE_CPU : settings->device_kind;
    settings->device.max_gpus = (size_t)max_i64(settings->max_gpus, 0);
    return own->architecture ? model_flags_fit(settings->flags, image, &settings->model, err)
                             : build_from_layers(settings, err);
}

static enum status parse_locations(struct settings *settings, struct error *err)
{
    const struct {
        const char *flag, **location;
        bool is_folder;
    } locations[] = {
        {"model_dir", &settings->model_dir, true},
        {"export_dir", &settings->export_dir, true},
        {"output_path", &settings->output_path, true},
        {"checkpoint", &settings->checkpoint, false},
        {"predict", &settings->predict, false},
        {"model", &settings->own_model.file, false},
        {"weights", &settings->own_model.weights, false},
    };
    for (size_t i = 0; i < COUNT_OF(locations); i++) {
        if (location_parse(locations[i].location, err) != STATUS_OK)
            return error_wrap(err, "--%s", locations[i].flag);
        if (locations[i].is_folder && *locations[i].location && !**locations[i].location)
            return error_set(err, STATUS_INVALID, "--%s takes a folder or a URL, not ''",
                             locations[i].flag);
    }
    return STATUS_OK;
}

/* NULL if nothing is wrong. */
static const char *find_conflict(const struct settings *settings)
{
    bool scoring = settings_score_only(settings);
    if (!settings->image.data.count && !(scoring && settings->validation.count))
        return "--images_labels is required";
    const struct model_flags *own = &settings->own_model;
    if (own->file && flags_given(settings->flags, "layers"))
        return "--layers and a Keras model both describe the model; give one";
    if (own->weights && scoring)
        return "--evaluate and --predict use a checkpoint's weights, not --weights";
    if (own->weights && !own->file)
        return "--weights goes with --model";
    const struct credential_settings *access = &settings->image.access;
    if (!settings->service && (access->token_file || access->tls_ca))
        return "--token_file and the TLS flags go with --service; a private tier has its own token";
    if (settings->checkpoint && !scoring)
        return "--checkpoint goes with --evaluate or --predict; training resumes from --model_dir";
    if (settings->fresh && scoring)
        return "--evaluate and --predict need a checkpoint, which --fresh would delete";
    if (settings->max_gpus == 0 && settings->device_kind == DEVICE_CUDA)
        return "--device cuda needs a GPU, and --max_gpus is 0";
    return NULL;
}

static enum status check(struct settings *settings, struct error *err)
{
    if (trial_apply(&settings->trial, settings->flags, err) != STATUS_OK)
        return error_status(err);
    const char *conflict = find_conflict(settings);
    if (conflict)
        return error_set(err, STATUS_INVALID, "%s", conflict);
    if (mode_check(&settings->mode, settings->flags, settings->validation.count > 0, err) !=
            STATUS_OK ||
        model_flags_check(&settings->own_model, err) != STATUS_OK ||
        parse_locations(settings, err) != STATUS_OK)
        return error_status(err);
    /* A checkpoint or a model file has yet to fill in the flags that describe the model. */
    return settings_score_only(settings) || settings->own_model.file
               ? STATUS_OK
               : settings_apply(settings, err);
}

bool settings_parse(struct settings *settings, int argc, char *const *argv, int *exit_code)
{
    struct flags *flags = flags_create(
        "millrace-trainer",
        "--images_labels DATA [--validation DATA] [OPTIONS]\n"
        "       millrace-trainer MODEL TRAIN_LIST VAL_LIST [OPTIONS]",
        "Trains a model on batches from a Millrace tier, alone or under mpirun. DATA is a\n"
        "file, a folder, a glob or @list. The second form is mpi_learn's: a Keras model, and\n"
        "two files that each list HDF5 files, one a line.");
    *settings = (struct settings){
        .flags = flags,
        .layers = LAYER_LIST_REFERENCE,
        .epochs = 3,
        .max_gpus = -1,
        .rank_timeout_s = 15,
        .model_dir = "mnist_model",
        .export_dir = "mnist_export",
        .keep_checkpoints = 5,
        .reading = MILLRACE_OPTIONS_INIT,
        .optimizer.learning_rate = 0.001,
    };
    image_flags_declare(&settings->image, flags);
    flags_waive(flags, "images_labels");
    declare_training(flags, settings);
    declare_hardware(flags, settings);
    mode_declare(&settings->mode, flags);
    declare_outputs(flags, settings);
    declare_scoring(flags, settings);
    trial_declare(&settings->trial, flags);

    if (!flags_parse(flags, argc, argv, exit_code))
        return false;
    struct error err;
    if (check(settings, &err) == STATUS_OK)
        return true;
    *exit_code = flags_usage_error(flags, "%s", err.message);
    return false;
}

void settings_free(struct settings *settings)
{
    flags_destroy(settings->flags);
    settings->flags = NULL;
    json_decref(settings->adopted);
    settings->adopted = NULL;
    model_flags_free(&settings->own_model);
    trial_free(&settings->trial);
    string_list_free(&settings->validation);
    image_flags_free(&settings->image);
}

const struct string_list *settings_scored_data(const struct settings *settings)
{
    return settings->validation.count ? &settings->validation : &settings->image.data;
}

struct millrace_options settings_scoring(const struct settings *settings)
{
    struct millrace_options options = settings->reading;
    image_flags_set_data(&options, settings_scored_data(settings));
    options.fields = settings->scored.fields;
    options.shuffle = false;
    options.no_augment = true;
    return options;
}

size_t settings_threads(const struct settings *settings, size_t cores)
{
    if (settings->threads)
        return (size_t)settings->threads;
    return min_u64(cores, max_u64(settings->reading.batch_size / EXAMPLES_PER_THREAD_MIN, 1));
}
