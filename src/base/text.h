#ifndef HD_BASE_TEXT_H
#define HD_BASE_TEXT_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* The caller frees every char * that is returned here. */

char *hd_format(const char *fmt, ...) HD_PRINTF(1) __attribute__((returns_nonnull));
/* Returns NULL for NULL. */
char *hd_copy(const char *text);
char *hd_copy_part(const char *text, size_t len) __attribute__((returns_nonnull));
/* Without the white space at both ends. */
char *hd_text_trimmed(const char *text) __attribute__((returns_nonnull));
/* Frees *field and stores a copy of text, which may be NULL or point into *field. */
void hd_replace(char **field, const char *text);

/* NULL equals only NULL. */
bool hd_equal(const char *a, const char *b);
/* Whether the text is one of the words, in either case. The list ends with NULL. */
bool hd_is_any_of(const char *text, const char *const *words);
bool hd_starts_with(const char *text, const char *prefix);
bool hd_ends_with(const char *text, const char *suffix);

/* FNV-1a. It is the same in every release, but is not safe against chosen input. */
uint64_t hd_hash(const void *bytes, size_t len);

/* A variable's value, borrowed; NULL if it is unset or empty. */
const char *hd_getenv(const char *name);

bool hd_text_is_utf8(const char *bytes, size_t len);
/* The length of the terminal's ESC [ ... letter sequence that starts here, or 0. */
size_t hd_text_escape_length(const char *bytes, size_t left);
/* Any bytes as text that is safe in JSON and on a terminal: invalid UTF-8 and control
 * characters other than newline and tab become U+FFFD, and colour sequences are dropped. */
char *hd_text_printable(const char *bytes, size_t len);

/* The word as one would type it in a shell. */
char *hd_text_quoted(const char *word);

/* A growing list of owned strings. {0} is empty; once it has any, items ends with NULL. */
typedef struct {
    char **items;
    size_t count;
} hd_strings;

void hd_strings_add(hd_strings *list, const char *text);
/* Like hd_strings_add, but the list takes ownership of the string. */
void hd_strings_take(hd_strings *list, char *text);
void hd_strings_extend(hd_strings *list, const hd_strings *more);
bool hd_strings_has(const hd_strings *list, const char *text);
void hd_strings_sort(hd_strings *list);
char *hd_strings_join(const hd_strings *list, const char *separator);
/* Leaves the list empty and usable. */
void hd_strings_clear(hd_strings *list);

static inline void hd_drop_strings(hd_strings *list)
{
    hd_strings_clear(list);
}

/* Adds the items of a list with commas, trimmed, and leaves out empty ones. Accepts NULL. */
void hd_strings_split(const char *value, hd_strings *items);

/* The candidate that the word is most likely a misspelling of, borrowed; NULL if none is near. */
const char *hd_text_nearest(const char *word, const hd_strings *candidates);

/* Refuses `unknown WHAT "word"`, with the nearest candidate, or else all of them, as the hint. */
void hd_error_unknown(hd_error *err, const char *what, const char *word,
                      const hd_strings *candidates);
#define hd_refuse_unknown(...) (hd_error_unknown(__VA_ARGS__), hd_failed())

#endif
