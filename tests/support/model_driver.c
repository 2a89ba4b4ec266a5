#include "tests/support/model_driver.h"

#include <stdlib.h>

#include "common/base/log.h"

void model_driver_check(enum status st, const struct error *err)
{
    if (st == STATUS_OK)
        return;
    log_error("%s", err->message);
    exit(EXIT_FAILURE);
}

void model_driver_parse(struct flags *flags, int argc, char **argv, struct model *model)
{
    const char *layers = LAYER_LIST_REFERENCE;
    int64_t height = 28, width = 28, channels = 1;
    int exit_code;
    flags_string(flags, "layers", "LIST", &layers, "as for millrace-trainer");
    flags_int(flags, "height", &height, 1, 256, "of an image");
    flags_int(flags, "width", &width, 1, 256, "of an image");
    flags_int(flags, "channels", &channels, 1, 256, "of an image");
    bool proceed = flags_parse(flags, argc, argv, &exit_code);
    flags_destroy(flags);
    if (!proceed)
        exit(exit_code);

    struct shape input = {(size_t)height, (size_t)width, (size_t)channels};
    struct error err;
    model_driver_check(layer_list_parse(layers, input, MODEL_DRIVER_CLASSES, model, &err), &err);
}
