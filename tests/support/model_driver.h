/* model_driver.h: what the programs share that a Python test runs on a model of its choice. */
#pragma once

#include "common/base/flags.h"
#include "trainer/model/layer_list.h"

enum {
    MODEL_DRIVER_CLASSES = 10
};

/* Ends the program with the error's message, unless `st` is STATUS_OK. */
void model_driver_check(enum status st, const struct error *err);

/* Adds flags for the layers and the image's shape, parses the command line, and destroys `flags`.
 * Ends the program if there is no model to run. */
void model_driver_parse(struct flags *flags, int argc, char **argv, struct model *model);
