#include "trainer/setup/divisor.h"

#include <string.h>

#include "common/base/log.h"
#include "trainer/settings/recipe.h"

static bool meets_floats(const struct settings *settings, const struct binding *binding)
{
    return binding && binding->inputs[0].source ? binding->inputs[0].is_float
                                                : image_flags_hold_floats(&settings->image);
}

void divisor_settle(struct settings *settings, const struct binding *binding)
{
    struct image_flags *image = &settings->image;
    if (image->divisor_basis == DIVISOR_FIXED || settings->adopted)
        return;
    image_flags_pick_divisor(image, meets_floats(settings, binding));
    if (image->divisor != 1 && (settings->own_model.architecture || binding->is_table))
        log_info("dividing '%s' by %g; --divisor 1 takes it as it is", binding->inputs[0].name,
                 image->divisor);
}

enum status divisor_check(const struct settings *settings, const struct binding *binding,
                          struct error *err)
{
    enum divisor_basis basis = settings->image.divisor_basis;
    bool floats = meets_floats(settings, binding);
    if (basis == DIVISOR_FIXED || floats == (basis == DIVISOR_FOR_FLOATS))
        return STATUS_OK;
    return error_set(err, STATUS_BAD_DATA,
                     "its images are %s, but the run's others are %s; if they have the same "
                     "range, give --divisor %g",
                     floats ? "floats" : "integers",
                     floats ? "integers, which it divides by 255"
                            : "floats, which it takes as they are",
                     settings->image.divisor);
}

bool divisor_keep_stored(struct settings *settings, const json_t *recipe)
{
    struct image_flags *image = &settings->image;
    if (image->divisor_basis != DIVISOR_FOR_FLOATS ||
        recipe_divisor_basis(recipe) != DIVISOR_FIXED ||
        strcmp(recipe_value(recipe, "--divisor"), "255") != 0)
        return false;
    log_info("dividing the floats by 255, as the checkpoint's run did");
    image->divisor = UINT8_MAX;
    image->divisor_basis = DIVISOR_FIXED;
    image->job.fields[IMAGE_FIELD].divisor = UINT8_MAX;
    settings->scored.fields[IMAGE_FIELD].divisor = UINT8_MAX;
    return true;
}
