#ifndef HD_BASE_PATH_H
#define HD_BASE_PATH_H

/* Paths as text: nothing here looks at a disk. The caller frees every char *. */

/* Either may be empty. */
char *hd_path_join(const char *dir, const char *name);

/* Without ".", ".." and repeated slashes. NULL if ".." climbs above the start. */
char *hd_path_tidy(const char *path);

/* What follows the directory in the path, borrowed; "" for itself; NULL if it is not below. */
const char *hd_path_below(const char *path, const char *dir);

/* The way from the directory that holds `from` to `to`. Both are tidy and relative to one root. */
char *hd_path_between(const char *from, const char *to);

#endif
