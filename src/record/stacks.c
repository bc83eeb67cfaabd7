#include "record/stacks.h"

#include <string.h>

enum { MOST_MEMBERS = 1000 };

static void add_group(json_t *fold, const json_t *group)
{
    HD_AUTO(json)
    json_t *fresh =
        json_pack("{sO* sO* sO*}", "of", json_object_get(group, "of"), "frames",
                  json_object_get(group, "frames"), "problem", json_object_get(group, "problem"));
    HD_AUTO(text) char *key = hd_json_line(fresh);
    json_t *known = json_object_get(fold, key);
    if (!known) {
        json_object_set_new(fresh, "members", json_array());
        json_object_set(fold, key, known = fresh);
    }
    hd_json_set_int(known, "count",
                    hd_json_int(known, "count", 0) + hd_json_int(group, "count", 1));
    json_t *members = json_object_get(known, "members"), *member;
    size_t index;
    json_array_foreach (json_object_get(group, "members"), index, member)
        if (json_is_string(member) && json_array_size(members) < MOST_MEMBERS)
            json_array_append(members, member);
}

void hd_stacks_add(json_t *fold, const char *of, const char *member, json_t *frames,
                   const char *problem)
{
    HD_AUTO(json)
    json_t *group = json_pack("{ss so* ss* s[s]}", "of", of, "frames", frames, "problem", problem,
                              "members", member);
    add_group(fold, group);
}

void hd_stacks_merge(json_t *fold, const json_t *groups)
{
    const json_t *group;
    size_t index;
    json_array_foreach (groups, index, group)
        add_group(fold, group);
}

static int by_name(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

static void sort_members(json_t *group)
{
    HD_AUTO(strings) hd_strings names = {0};
    const json_t *member;
    size_t index;
    json_array_foreach (json_object_get(group, "members"), index, member)
        hd_strings_add(&names, json_string_value(member));
    if (names.count)
        qsort(names.items, names.count, sizeof(char *), by_name);
    json_object_set_new(group, "members", hd_json_strings(&names));
}

static int place_of(const json_t *group)
{
    const char *of = hd_json_text(group, "of", "");
    return hd_equal(of, "process") ? 0 : hd_equal(of, "child") ? 1 : 2;
}

static const char *first_member(const json_t *group)
{
    return json_string_value(json_array_get(json_object_get(group, "members"), 0)) ?: "";
}

static int by_interest(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    int64_t more = hd_json_int(a, "count", 0) - hd_json_int(b, "count", 0);
    return place_of(a) != place_of(b) ? place_of(a) - place_of(b)
           : more                     ? (more > 0 ? 1 : -1)
                                      : strverscmp(first_member(a), first_member(b));
}

json_t *hd_stacks_list(json_t *fold, size_t most)
{
    HD_AUTO(memory) json_t **groups = hd_alloc(json_object_size(fold) + 1, sizeof(json_t *));
    size_t count = 0;
    for (void *at = json_object_iter(fold); at; at = json_object_iter_next(fold, at))
        sort_members(groups[count++] = json_object_iter_value(at));
    qsort(groups, count, sizeof(json_t *), by_interest);
    json_t *list = hd_must(json_array());
    for (size_t i = 0; i < HD_MIN(count, most); i++)
        json_array_append(list, groups[i]);
    return list;
}
