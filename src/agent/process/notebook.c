#include "agent/process/notebook.h"

#include <string.h>

#include "agent/process/hooks.h"
#include "base/file.h"
#include "job/notebook/notebook.h"

enum { MOST_NOTES = 20 };

static const char runner_source[] = {
#include "notebook.inc"
};

/* What multiprocessing imports in place of the main program, in a process that it starts afresh. */
static const char main_source[] = "__getattr__ = __import__('howdah-notebook').look_up\n";

static int put(const char *dir, const char *name, const char *bytes, size_t len, hd_error *err)
{
    HD_AUTO(text) char *path = hd_format("%s/%s", dir, name);
    return hd_file_replace(path, bytes, len, 0600, err);
}

static int write_cells(const char *dir, const json_t *cells, hd_error *err)
{
    HD_AUTO(text) char *text = hd_json_line(cells);
    if (hd_dir_make(dir, 0700, err) < 0 || put(dir, "cells.json", text, strlen(text), err) < 0)
        return -1;
    const json_t *cell;
    size_t index;
    json_array_foreach (cells, index, cell) {
        const char *source = hd_json_text(cell, "source", "");
        if (put(dir, hd_json_text(cell, "file", ""), source, strlen(source), err) < 0)
            return -1;
    }
    if (put(dir, "howdah-notebook-main.py", main_source, strlen(main_source), err) < 0)
        return -1;
    return put(dir, "howdah-notebook.py", runner_source, sizeof runner_source, err);
}

static void add_warnings(hd_strings *warnings, const char *name, const hd_strings *notes)
{
    for (size_t i = 0; i < HD_MIN(notes->count, MOST_NOTES); i++)
        hd_strings_take(warnings, hd_format("%s, %s", name, notes->items[i]));
    if (notes->count > MOST_NOTES)
        hd_strings_take(
            warnings, hd_format("%s: %zu more lines are skipped", name, notes->count - MOST_NOTES));
}

int hd_agent_convert_notebook(const hd_agent_context *agent, hd_program *program,
                              hd_strings *warnings, hd_error *err)
{
    hd_strings *argv = &program->argv;
    const char *name = argv->items[1];
    HD_AUTO(text) char *path = hd_path_absolute(name, agent->workdir);
    HD_AUTO(strings) hd_strings notes = {0};
    HD_AUTO(json) json_t *cells = hd_notebook_load(path, name, &notes, err);
    if (!cells && err->status == HD_EXIT_USAGE)
        err->status = HD_EXIT_NOT_EXECUTABLE; /* so that it is not restarted */
    HD_AUTO(text)
    char *dir = hd_hooks_path(agent->node, agent->role->name, "cells");
    if (!cells || write_cells(dir, cells, err) < 0)
        return -1;
    add_warnings(warnings, name, &notes);
    hd_strings words = {0};
    hd_strings_add(&words, argv->items[0]);
    hd_strings_take(&words, hd_format("%s/howdah-notebook.py", dir));
    hd_strings_extend(&words, &(hd_strings){argv->items + 1, argv->count - 1});
    hd_strings_clear(argv);
    *argv = words;
    return 0;
}
