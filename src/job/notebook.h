#ifndef HD_JOB_NOTEBOOK_H
#define HD_JOB_NOTEBOOK_H
#include "base/json.h"

/* A Jupyter notebook as plain Python, for src/agent/notebook.py to run. */

bool hd_is_notebook(const char *name);

/* Returns a list with an object for each cell that is to run:
 *     file      "train.ipynb, cell 3", its name in tracebacks; all kinds of cell are counted
 *     source    as it was typed
 *     magics    [name, arguments] for each %%line at its top
 *     body      the rest: text for the last of those, or else Python with the source's line numbers
 *     may_raise it has the tag raises-exception
 * Adds to `notes` a line for each thing that is skipped, and refuses what cannot work. `name` is
 * what messages call it. */
json_t *hd_notebook_load(const char *url, const char *name, hd_strings *notes, hd_error *err);

/* magics.c: adds `magics` and `body` to a cell, and a line to the lists for each finding. */
void hd_notebook_translate(json_t *cell, int number, hd_strings *skipped, hd_strings *refused);

#endif
