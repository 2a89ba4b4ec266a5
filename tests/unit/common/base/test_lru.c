#include <string.h>

#include "common/base/alloc.h"
#include "common/base/lru.h"
#include "tests/support/unit.h"

struct item {
    uint64_t key;
    struct lru_entry entry;
};

static struct lru lru = LRU_OF(lru, struct item, compare_u64, free, 10);

static struct item *put(uint64_t key, uint64_t weight)
{
    struct item *item = ALLOC(struct item);
    item->key = key;
    lru_put(&lru, item, weight);
    return item;
}

static void spell(void *text, void *item)
{
    ((char *)text)[strlen(text)] = (char)((struct item *)item)->key;
}

static void assert_holds(const char *keys, uint64_t weight)
{
    char found[8] = "";
    lru_each(&lru, spell, found);
    assert_string_equal(found, keys);
    assert_int_equal(lru.count, strlen(keys));
    assert_int_equal(lru.weight, weight);
}

UNIT_TEST(test_the_least_recently_used_make_room)
{
    struct item *a = put('a', 3), *b = put('b', 3), *c = put('c', 3);
    assert_ptr_equal(lru_get(&lru, &a->key), a);
    assert_ptr_equal(lru_peek(&lru, &b->key), b);
    assert_ptr_equal(lru_older(&lru, lru_older(&lru, NULL)), c);
    assert_null(lru_newer(&lru, a));
    put('d', 4);
    assert_holds("cad", 10);
    assert_null(lru_get(&lru, &(uint64_t){'b'}));
    put('a', 2);
    assert_holds("cda", 9);
    put('e', 11);
    assert_holds("e", 11);
    lru_clear(&lru);
    assert_holds("", 0);
}

UNIT_TEST(test_a_pinned_item_stays_until_its_last_user_has_gone)
{
    struct item *a = put('a', 6);
    lru_pin(&lru, a);
    lru_pin(&lru, a);
    lru_reweigh(&lru, a, 7);
    put('b', 5);
    lru_reweigh(&lru, put('c', 5), 3);
    lru_unpin(&lru, a);
    assert_holds("bca", 8);
    lru_unpin(&lru, a);
    assert_holds("ca", 10);
    lru_pin(&lru, a);
    lru_clear(&lru);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_least_recently_used_make_room),
        cmocka_unit_test(test_a_pinned_item_stays_until_its_last_user_has_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
