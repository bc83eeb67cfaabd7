/* The program that a node's slots share. */
#include <string.h>

#include "agent/process/program_cache.h"
#include "folder.h"

static void a_notebook_has_its_warnings_whichever_slot_starts_first(void **state)
{
    const char *text = "{\"cells\": [{\"cell_type\": \"code\", \"source\": \"!pip install x\"}]}";
    hd_error err;
    assert_int_equal(hd_file_replace("train.ipynb", text, strlen(text), 0600, &err), 0);
    hd_role role = {"worker", .command = {(char *[]){"train.ipynb", NULL}, 1}, .instances = 2};
    hd_role other = {"reader", .command = {(char *[]){"/bin/sh", NULL}, 1}, .first_slot = 2};
    hd_run run = {.dir = *state};
    hd_agent_node node = {.run = &run};
    hd_agent_context agent = {&node, .role = &role, .workdir = *state, .python = "/bin/sh"};
    HD_AUTO(env) hd_env env = {0};
    hd_program_cache *cache = hd_program_cache_new();
    for (agent.slot = 1; agent.slot >= 0; agent.slot--) {
        assert_non_null(hd_program_cache_find(cache, &agent, &env, &err));
        const hd_strings *warnings = hd_program_cache_warnings(cache);
        assert_int_equal(warnings->count, 1);
        assert_non_null(strstr(warnings->items[0], "train.ipynb, cell 1, line 1: skipped"));
    }
    agent.role = &other;
    agent.slot = 2;
    assert_non_null(hd_program_cache_find(cache, &agent, &env, &err));
    assert_int_equal(hd_program_cache_warnings(cache)->count, 0);
    hd_program_cache_free(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_notebook_has_its_warnings_whichever_slot_starts_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
