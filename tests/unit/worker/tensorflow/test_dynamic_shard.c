/* Dynamic sharding of an endless source, with a worker that joins late. */
#include "tests/support/unit.h"
#include "worker/tensorflow/stages/stage.h"
#include "worker/tensorflow/tasks/sharding.h"

enum {
    LENGTH = 7,
    PLACES = 5 * LENGTH,
};

static enum status claim_from(void *next, uint32_t point, uint64_t pass, uint32_t count,
                              struct claim *out, struct error *err)
{
    (void)point, (void)pass, (void)err;
    *out = (struct claim){*(uint64_t *)next, count};
    *(uint64_t *)next += count;
    return STATUS_OK;
}

static struct dataset *over(struct dataset recipe, struct dataset *input)
{
    struct error err;
    struct dataset *dataset;
    recipe.input_count = input != NULL;
    assert_ok(dataset_create_over(&recipe, &input, &dataset, &err), &err);
    dataset_release(input);
    return dataset;
}

static struct dataset *shuffled(struct dataset *input)
{
    return over((struct dataset){.kind = DATASET_SHUFFLE, .as.shuffle = {LENGTH, {1, 2}, true}},
                input);
}

/* Of 19, 16, ... 1. */
static struct dataset *shuffled_rounds(void)
{
    const struct dataset range = {.kind = DATASET_RANGE, .as.range = {19, 0, -3, DTYPE_INT64}};
    return over((struct dataset){.kind = DATASET_REPEAT, .as.count = -1},
                shuffled(over(range, NULL)));
}

/* Takes over the dataset. */
static void read_from(struct dataset *dataset, enum sharding_policy policy, uint64_t place,
                      int64_t numbers[PLACES])
{
    struct error err;
    struct stage *stage;
    struct pipeline pipeline = {.claim = claim_from, .context = &place};
    assert_ok(sharding_apply(policy, 0, 1, &dataset, &err), &err);
    assert_ok(stage_create(&pipeline, NULL, dataset, &stage, &err), &err);
    for (size_t i = 0; i < PLACES; i++) {
        struct element *element;
        assert_ok(stage_next(stage, &element, &err), &err);
        numbers[i] = tensor_integer(element->parts, 0);
        element_destroy(element);
    }
    stage_destroy(stage);
    dataset_release(dataset);
}

UNIT_TEST(a_late_worker_finds_each_element_at_its_place)
{
    int64_t whole[PLACES], late[PLACES];
    read_from(shuffled_rounds(), SHARDING_OFF, 0, whole);
    for (size_t place = 0; place < PLACES; place++) {
        read_from(shuffled_rounds(), SHARDING_DYNAMIC, place, late);
        assert_memory_equal(late, whole + place, (PLACES - place) * sizeof *late);
    }
}

UNIT_TEST(it_joins_at_a_place_too_far_to_walk_to)
{
    const uint64_t far = (uint64_t)LENGTH << 50;
    int64_t late[PLACES], sum = 0;
    read_from(shuffled_rounds(), SHARDING_DYNAMIC, far, late);
    for (size_t i = 0; i < LENGTH; i++)
        sum += (int64_t)1 << (late[i] / 3);
    assert_int_equal(sum, (1 << LENGTH) - 1);
    read_from(shuffled(shuffled_rounds()), SHARDING_DYNAMIC, far, late);
    assert_int_equal(late[0] % 3, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_late_worker_finds_each_element_at_its_place),
        cmocka_unit_test(it_joins_at_a_place_too_far_to_walk_to),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
