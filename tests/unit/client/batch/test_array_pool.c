#include "client/batch/array_pool.h"

#include <string.h>

#include "common/base/alloc.h"
#include "tests/support/unit.h"

UNIT_TEST(an_array_that_is_put_back_is_used_again)
{
    struct array_pool *pool = array_pool_create();
    void *first = array_pool_renew(pool, NULL, 1000), *second = array_pool_renew(pool, NULL, 1000);
    assert_ptr_not_equal(first, second);
    assert_int_equal((uintptr_t)first % 64, 0);
    array_pool_put(first);
    assert_ptr_equal(array_pool_renew(pool, NULL, 1050), first);
    assert_ptr_equal(array_pool_renew(pool, second, 900), second);
    /* The Python package counts on the rounding: 1,050 is 0b10000011010. */
    assert_ptr_equal(array_pool_renew(pool, first, 1152), first);
    array_pool_put(first);
    array_pool_put(second);
    array_pool_close(pool);
}

/* The sanitizers find any overrun, or leak. */
UNIT_TEST(arrays_of_any_size_outlive_the_pool)
{
    struct array_pool *pool = array_pool_create();
    uint8_t *kept[20], *passing = NULL;
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        size_t bytes = i * 7919 % 5000;
        passing = memset(array_pool_renew(pool, passing, bytes), 0xff, bytes);
        kept[i] = memset(array_pool_renew(pool, NULL, 100), (int)i, 100);
    }
    array_pool_put(passing);
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (i == COUNT_OF(kept) / 2)
            array_pool_close(pool);
        assert_int_equal(kept[i][99], i);
        array_pool_put(kept[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_array_that_is_put_back_is_used_again),
        cmocka_unit_test(arrays_of_any_size_outlive_the_pool),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
