#ifndef HD_JOB_WORDS_H
#define HD_JOB_WORDS_H
#include "base/text.h"

/* Splits a command into words with a shell's quoting, but expands nothing: $, * and ~ stay as
 * they are. An unquoted pipe, redirection or second command is refused, since passing it on as
 * an argument is never what was meant. */
int hd_words_split(const char *text, hd_strings *words, hd_error *err);

/* The words as one would type them. The caller frees. */
char *hd_words_join(const hd_strings *words);

#endif
