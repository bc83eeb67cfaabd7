#include "job/notebook.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/units.h"
#include "fs/fs.h"

#define LARGEST (256 * HD_MIB)
enum { MOST_NAMED = 10 };

bool hd_is_notebook(const char *name)
{
    /* A link may have a query. */
    size_t len = hd_starts_with(name, "http://") || hd_starts_with(name, "https://")
                     ? strcspn(name, "?")
                     : strlen(name);
    return len > 6 && strncmp(name + len - 6, ".ipynb", 6) == 0;
}

static json_t *parse(const char *url, const char *name, hd_error *err)
{
    size_t len;
    HD_AUTO(text) char *text = hd_fs_load(url, LARGEST, &len, err);
    if (!text && err->cause == EFBIG)
        hd_refuse(err, "clear its outputs", "%s is larger than %s", name,
                  hd_show_size(LARGEST).text);
    if (!text && err->cause == ENOENT)
        err->status = HD_EXIT_NOT_FOUND;
    if (!text)
        return NULL;
    size_t mark = hd_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    json_error_t problem;
    /* Outputs may hold NULs, and integers of any length. */
    json_t *notebook =
        json_loadb(text + mark, len - mark, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    if (!notebook)
        hd_refuse(err, "save it again from Jupyter; look for the marks of a merge conflict",
                  "%s, line %d: not a notebook, which is JSON in UTF-8", name, problem.line);
    return notebook;
}

static int check_format(const json_t *notebook, const char *name, hd_error *err)
{
    if (!json_is_array(json_object_get(notebook, "cells")))
        return hd_refuse(err, "convert an older one with `jupyter nbconvert --to notebook`",
                         "%s is not a notebook of format 4", name);
    const json_t *about = json_object_get(notebook, "metadata");
    const char *language =
        hd_json_text(json_object_get(about, "language_info"), "name",
                     hd_json_text(json_object_get(about, "kernelspec"), "language", "python"));
    /* Spark's kernels call themselves pyspark. */
    if (*language && strncasecmp(language, "py", 2) != 0)
        return hd_refuse(err, "export it as a script, and run that with its interpreter",
                         "%s is written in %.40s, not Python", name, language);
    return 0;
}

/* A string or a list of them, with Unix line endings and one at the end. NULL for anything else. */
static char *source_of(const json_t *cell)
{
    const json_t *source = json_object_get(cell, "source");
    HD_AUTO(strings) hd_strings parts = {0};
    for (size_t i = 0; i < (json_is_array(source) ? json_array_size(source) : 1); i++) {
        const json_t *part = json_is_array(source) ? json_array_get(source, i) : source;
        if (!json_is_string(part) || strlen(json_string_value(part)) != json_string_length(part))
            return NULL;
        hd_strings_add(&parts, json_string_value(part));
    }
    HD_AUTO(text) char *text = hd_strings_join(&parts, "");
    char *out = text;
    for (const char *at = text; *at; at++)
        if (at[0] != '\r' || at[1] != '\n')
            *out++ = *at == '\r' ? '\n' : *at;
    *out = '\0';
    return hd_format("%s%s", text, hd_ends_with(text, "\n") ? "" : "\n");
}

static bool has_tag(const json_t *cell, const char *tag)
{
    const json_t *one;
    size_t index;
    json_array_foreach (json_object_get(json_object_get(cell, "metadata"), "tags"), index, one)
        if (hd_equal(json_string_value(one), tag))
            return true;
    return false;
}

static int refuse_all(const hd_strings *refused, const char *name, hd_error *err)
{
    HD_AUTO(text)
    char *list =
        hd_strings_join(&(hd_strings){refused->items, HD_MIN(refused->count, MOST_NAMED)}, "\n  ");
    return hd_refuse(err, "write those in plain Python, or give their cells the tag skip-execution",
                     "%s cannot run without IPython:\n  %s%s", name, list,
                     refused->count > MOST_NAMED ? "\n  ..." : "");
}

json_t *hd_notebook_load(const char *url, const char *name, hd_strings *notes, hd_error *err)
{
    HD_AUTO(json) json_t *notebook = parse(url, name, err);
    if (!notebook || check_format(notebook, name, err) < 0)
        return NULL;
    HD_AUTO(json) json_t *cells = hd_must(json_array());
    HD_AUTO(strings) hd_strings refused = {0};
    const json_t *stored;
    size_t index;
    json_array_foreach (json_object_get(notebook, "cells"), index, stored) {
        if (!hd_equal(hd_json_text(stored, "cell_type", NULL), "code") ||
            has_tag(stored, "skip-execution"))
            continue;
        HD_AUTO(text) char *source = source_of(stored);
        HD_AUTO(text) char *file = hd_format("%.200s, cell %zu", hd_path_name(name), index + 1);
        if (!source) {
            hd_refuse(err, "save it again from Jupyter", "%s: its source is not text", file);
            return NULL;
        }
        json_t *cell = hd_must(json_pack("{so ss sb}", "file", hd_json_string(file), "source",
                                         source, "may_raise", has_tag(stored, "raises-exception")));
        json_array_append_new(cells, cell);
        hd_notebook_translate(cell, (int)index + 1, notes, &refused);
    }
    if (refused.count)
        refuse_all(&refused, name, err);
    else if (!json_array_size(cells))
        hd_refuse(err, "check that it was saved", "%s has no code cell to run", name);
    else
        return HD_TAKE(cells);
    return NULL;
}
