#include "gang/absence.h"

#include "base/memory.h"
#include "unit.h"

#define IN(group, number, operation) .collectives = {{group, number, operation}}, 1
#define WAITS                                                                                      \
    .activity = HD_WAITING, .stack = "backward", .for_ms = 600000, IN("0", 9, "all_reduce")
#define FIND(...)                                                                                  \
    hd_absence_find((hd_position[]){__VA_ARGS__}, HD_COUNT(((hd_position[]){__VA_ARGS__})))

static void assert_named(hd_absence found, hd_fault_kind kind, size_t count, size_t first)
{
    assert_int_equal(found.count, count);
    assert_int_equal(found.kind, kind);
    assert_int_equal(found.absent[0], first);
}

TEST(the_first_to_leave_is_named_though_another_is_still_on_its_way)
{
    hd_absence found = FIND({WAITS}, {HD_WORKING, .stack = "forward"}, {HD_LEFT, .for_ms = 5},
                            {HD_LEFT, .for_ms = 900});
    assert_named(found, HD_FAULT_LEFT_EARLY, 2, 3);
    assert_int_equal(found.awaited->number, 9);
}

TEST(a_lone_waiter_is_not_the_odd_one)
{
    hd_position reads = {HD_WORKING, .stack = "read"};
    assert_named(FIND({WAITS}, reads, reads, reads), HD_FAULT_ABSENT, 3, 1);
}

TEST(one_that_is_where_a_waiter_is_waits_too)
{
    hd_position beside = {HD_ALIVE, .stack = "backward"}, apart = {HD_ALIVE, .stack = "read"};
    assert_named(FIND({WAITS}, beside, apart, apart), HD_FAULT_ABSENT, 2, 2);
    assert_int_equal(FIND({WAITS}, beside, {HD_UNSEEN}).count, 0);
}

TEST(the_recorder_outweighs_the_stack)
{
    hd_absence found =
        FIND({WAITS}, {HD_ALIVE, .stack = "item"}, {HD_WORKING, .stack = "backward"});
    assert_named(found, HD_FAULT_ABSENT, 1, 2);
}

TEST(the_fewest_are_wrong_in_a_mismatch)
{
    hd_absence found = FIND({WAITS}, {HD_WAITING, IN("0", 9, "barrier")}, {WAITS});
    assert_named(found, HD_FAULT_MISMATCH, 1, 1);
    assert_string_equal(found.entered->operation, "barrier");
    assert_string_equal(found.awaited->operation, "all_reduce");
    assert_int_equal(found.others, 2);
}

TEST(a_mismatch_of_two_names_both_unless_one_has_raised)
{
    assert_named(FIND({WAITS}, {HD_WAITING, IN("0", 9, "barrier")}), HD_FAULT_MISMATCH, 2, 0);
    assert_named(FIND({WAITS}, {HD_WAITING, true, IN("0", 9, "barrier")}), HD_FAULT_MISMATCH, 1, 1);
}

TEST(a_rank_that_aborted_at_a_mismatch_is_judged_by_its_stack)
{
    hd_position aborted = {HD_WAITING, .saw_mismatch = true, .stack = "backward"};
    hd_position saving = {HD_WAITING, .stack = "save", IN("0", 9, "all_gather")};
    assert_named(FIND(aborted, {WAITS}, saving), HD_FAULT_MISMATCH, 1, 2);
    assert_int_equal(FIND(aborted, saving).count, 0);
}

TEST(other_groups_and_other_turns_are_no_mismatch)
{
    hd_absence found =
        FIND({WAITS}, {HD_WAITING, IN("1", 9, "all_gather")}, {HD_WAITING, IN("0", 10, "barrier")});
    assert_int_equal(found.count, 0);
}

TEST(one_that_came_when_the_others_gave_up_is_late)
{
    hd_absence found = FIND({WAITS}, {HD_WAITING, .for_ms = 30000, IN("0", 9, "all_reduce")},
                            {HD_WAITING, .for_ms = 590000, IN("0", 9, "all_reduce")});
    assert_named(found, HD_FAULT_ABSENT, 1, 1);
    assert_true(found.is_late && found.others == 2);
}

TEST(with_nobody_waiting_only_a_minority_or_the_last_stands_out)
{
    hd_position here = {HD_ALIVE, .stack = "here"}, there = {HD_ALIVE, .stack = "there"};
    assert_named(FIND(here, there, here), HD_FAULT_ABSENT, 1, 1);
    assert_named(FIND({HD_LEFT}, there), HD_FAULT_ABSENT, 1, 1);
    assert_int_equal(FIND(here, there).count, 0);
    assert_int_equal(FIND(here, here, {HD_LEFT}).count, 0);
    assert_int_equal(FIND(here, {HD_UNSEEN}).count, 0);
}

TEST(one_of_a_hundred_thousand_is_found)
{
    enum { RANKS = 100000 };
    HD_AUTO(memory) hd_position *positions = hd_alloc(RANKS, sizeof(hd_position));
    for (int i = 0; i < RANKS; i++)
        positions[i] = i == 777 ? (hd_position){HD_ALIVE, .stack = "read"} : (hd_position){WAITS};
    assert_named(hd_absence_find(positions, RANKS), HD_FAULT_ABSENT, 1, 777);
}

static bool is_deadlock(hd_position raiser)
{
    hd_position positions[] = {{WAITS}, raiser};
    hd_absence found = hd_absence_find(positions, HD_COUNT(positions));
    return hd_absence_is_deadlock(&found, positions);
}

TEST(a_deadlock_needs_an_error_a_wait_and_another_kind_of_collective)
{
    hd_position raiser = {HD_WAITING, true, .for_ms = HD_DEADLOCK_MS, IN("0", 9, "barrier")};
    assert_true(is_deadlock(raiser));
    hd_position others[] = {raiser, raiser, raiser, raiser, raiser};
    others[0].has_error = false;
    others[1].for_ms--;
    others[2].activity = HD_WORKING;
    others[3].collectives[0].operation = "all_reduce [2, 3]";
    others[4].collectives[others[4].collective_count++] = (hd_collective){"0", 10, "broadcast"};
    for (size_t i = 0; i < HD_COUNT(others); i++)
        assert_false(is_deadlock(others[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_to_leave_is_named_though_another_is_still_on_its_way),
        cmocka_unit_test(a_lone_waiter_is_not_the_odd_one),
        cmocka_unit_test(one_that_is_where_a_waiter_is_waits_too),
        cmocka_unit_test(the_recorder_outweighs_the_stack),
        cmocka_unit_test(the_fewest_are_wrong_in_a_mismatch),
        cmocka_unit_test(a_mismatch_of_two_names_both_unless_one_has_raised),
        cmocka_unit_test(a_rank_that_aborted_at_a_mismatch_is_judged_by_its_stack),
        cmocka_unit_test(other_groups_and_other_turns_are_no_mismatch),
        cmocka_unit_test(one_that_came_when_the_others_gave_up_is_late),
        cmocka_unit_test(with_nobody_waiting_only_a_minority_or_the_last_stands_out),
        cmocka_unit_test(a_deadlock_needs_an_error_a_wait_and_another_kind_of_collective),
        cmocka_unit_test(one_of_a_hundred_thousand_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
