/* Stages that give each element to a function. */
#include "common/base/alloc.h"
#include "worker/tensorflow/stages/kinds.h"

struct interleaving {
    struct stage stage;
    struct stage **open; /* by place in the cycle; it grows as places are first used */
    size_t capacity, places, open_count;
    size_t turn;
    int64_t taken; /* in this turn */
};

/* Moves the element's parts into a list, which the caller frees, and adds the captured tensors. */
static struct tensor *arguments_of(const struct dataset *dataset, struct element *element)
{
    struct tensor *arguments =
        alloc_resize(NULL, element->count + dataset->tensor_count, sizeof *arguments);
    for (size_t i = 0; i < element->count; i++) {
        arguments[i] = element->parts[i];
        element->parts[i].memory = NULL;
    }
    for (size_t i = 0; i < dataset->tensor_count; i++)
        arguments[element->count + i] = tensor_share(&dataset->tensors[i]);
    return arguments;
}

enum status stage_apply(struct pipeline *pipeline, const struct dataset *map, size_t rows,
                        struct element **element, struct error *err)
{
    struct element *given = *element, *made = element_create(map->function->result_count);
    size_t count = given->count + map->tensor_count;
    struct tensor *arguments = arguments_of(map, given);
    bool *stacked = rows > 0 ? ALLOC_ARRAY(bool, count) : NULL;
    for (size_t i = 0; stacked && i < given->count; i++)
        stacked[i] = true;
    made->file = given->file;
    made->record = given->record;
    made->records = given->records;
    enum status st = function_run_rows(map->function, &pipeline->run, arguments, stacked, count,
                                       rows, made->parts, err);
    if (st != STATUS_OK) {
        element_error_wrap(err, given);
        element_destroy(made);
    }
    *element = st == STATUS_OK ? made : NULL;
    element_destroy(given);
    free(stacked);
    free(arguments);
    return st;
}

static enum status next_mapped(struct stage *stage, struct element **out, struct error *err)
{
    enum status st = stage_next(stage->input, out, err);
    return *out ? stage_apply(stage->pipeline, stage->dataset, 0, out, err) : st;
}

static enum status test(struct stage *stage, const struct element *element, bool *passes,
                        struct error *err)
{
    struct element *verdict = element_copy(element);
    enum status st = stage_apply(stage->pipeline, stage->dataset, 0, &verdict, err);
    if (st != STATUS_OK)
        return st;
    if (verdict->count == 1 && verdict->parts->type == DTYPE_BOOL &&
        tensor_count(verdict->parts) == 1)
        *passes = tensor_integer(verdict->parts, 0);
    else
        st = error_set(err, STATUS_INVALID, "a predicate must give one bool");
    element_destroy(verdict);
    return st;
}

static enum status next_passing(struct stage *stage, struct element **out, struct error *err)
{
    for (;;) {
        struct element *element;
        bool passes = false;
        enum status st = stage_next(stage->input, &element, err);
        if (!element)
            return st;
        st = test(stage, element, &passes, err);
        if (passes)
            *out = element;
        else
            element_destroy(element);
        if (st != STATUS_OK || passes || stage->dataset->kind == DATASET_TAKE_WHILE)
            return st;
    }
}

/* Leaves the place empty if the input has ended. */
static enum status open_place(struct interleaving *self, struct error *err)
{
    struct stage *stage = &self->stage;
    struct element *element;
    enum status st = stage_next(stage->input, &element, err);
    if (!element)
        return st;
    struct dataset *dataset = NULL;
    struct tensor *arguments = arguments_of(stage->dataset, element);
    st = dataset_from_function(stage->dataset->function, &stage->pipeline->run, arguments,
                               element->count + stage->dataset->tensor_count, &dataset, err);
    if (st == STATUS_OK)
        st = stage_create(stage->pipeline, stage, dataset, &self->open[self->turn], err);
    else
        element_error_wrap(err, element);
    self->open_count += st == STATUS_OK;
    dataset_release(dataset);
    free(arguments);
    element_destroy(element);
    return st;
}

/* Once the input has ended, the places that were never used are passed over at once. */
static void end_turn(struct interleaving *self)
{
    size_t cycle =
        self->stage.input->ended ? self->places : (size_t)self->stage.dataset->as.interleave.cycle;
    self->turn = self->turn + 1 < cycle ? self->turn + 1 : 0;
    self->taken = 0;
}

/* A dataset that has run out loses the rest of its turn, and its place is filled on the next. */
static enum status next_interleaved(struct stage *stage, struct element **out, struct error *err)
{
    struct interleaving *self = (struct interleaving *)stage;
    enum status st = STATUS_OK;
    while (st == STATUS_OK && !*out && (!stage->input->ended || self->open_count > 0)) {
        if (self->turn == self->places) {
            self->open = alloc_grow(self->open, &self->capacity, ++self->places, sizeof(void *));
            self->open[self->turn] = NULL;
        }
        struct stage **place = &self->open[self->turn];
        if (!*place && !stage->input->ended) {
            st = open_place(self, err);
            continue;
        }
        st = *place ? stage_next(*place, out, err) : STATUS_OK;
        if (*place && (*place)->ended) {
            stage_destroy(*place);
            *place = NULL;
            self->open_count--;
        }
        if (!*place || (*out && ++self->taken == stage->dataset->as.interleave.block))
            end_turn(self);
    }
    return st;
}

static void finish_interleaving(struct stage *stage)
{
    struct interleaving *self = (struct interleaving *)stage;
    for (size_t i = 0; i < self->places; i++)
        stage_destroy(self->open[i]);
    free(self->open);
}

const struct stage_kind map_stage = {sizeof(struct stage), true, .next = next_mapped};
const struct stage_kind filter_stage = {sizeof(struct stage), true, .next = next_passing};
const struct stage_kind interleave_stage = {sizeof(struct interleaving), true, next_interleaved,
                                            finish_interleaving};
