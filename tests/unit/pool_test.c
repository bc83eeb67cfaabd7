#include <stdatomic.h>

#include "base/pool.h"
#include "unit.h"

enum { ITEMS = 1000 };

static int count_visit(void *context, size_t index, hd_error *err __attribute__((unused)))
{
    ((atomic_int *)context)[index]++;
    return 0;
}

static int fail_from_third(void *context, size_t index, hd_error *err)
{
    ++*(atomic_int *)context;
    return index < 2 ? 0 : hd_fail(err, 0, "a hint", "item %zu", index);
}

TEST(each_index_is_visited_once)
{
    static atomic_int visits[ITEMS];
    hd_error err;
    assert_int_equal(hd_pool_run(ITEMS, 8, count_visit, visits, &err), 0);
    assert_int_equal(hd_pool_run(0, 8, count_visit, visits, &err), 0);
    for (size_t i = 0; i < ITEMS; i++)
        assert_int_equal(visits[i], 1);
}

TEST(the_first_failure_is_reported_and_ends_the_work)
{
    atomic_int calls = 0;
    hd_error err;
    assert_int_equal(hd_pool_run(ITEMS, 1, fail_from_third, &calls, &err), -1);
    assert_string_equal(err.text, "item 2");
    assert_string_equal(err.hint, "a hint");
    assert_int_equal(calls, 3);

    calls = 0;
    assert_int_equal(hd_pool_run(ITEMS, 4, fail_from_third, &calls, &err), -1);
    assert_in_range(calls, 3, 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_index_is_visited_once),
        cmocka_unit_test(the_first_failure_is_reported_and_ends_the_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
