#include "job/words.h"

#include <string.h>

#include "base/memory.h"

#define BLANKS " \t\r\n"
#define USE_A_SHELL "quote it to pass it on, or ask for a shell: [sh, -c, \"a | b\"]"

/* Copies what is inside the quotes at *cursor, and moves past them. NULL if they never close. */
static char *copy_quoted(const char **cursor, char *out)
{
    const char *at = *cursor;
    for (char quote = *at++; *at != quote; *out++ = *at++) {
        if (!*at)
            return NULL;
        if (quote == '"' && at[0] == '\\' && at[1] && strchr("\"\\$`", at[1]))
            at++;
    }
    *cursor = at + 1;
    return out;
}

static int read_word(const char **cursor, char *out, hd_error *err)
{
    const char *at = *cursor;
    while (*at && !strchr(BLANKS, *at)) {
        if (strchr("|&;<>", *at))
            return hd_refuse(err, USE_A_SHELL,
                             "a command is not run by a shell, so \"%c\" has no effect", *at);
        if (*at == '\'' || *at == '"') {
            if (!(out = copy_quoted(&at, out)))
                return hd_refuse(err, "close it, or give the command as a list of words",
                                 "the command has an unclosed quote");
        } else if (at[0] == '\\' && at[1] == '\n') {
            at += 2;
        } else {
            at += at[0] == '\\' && at[1];
            *out++ = *at++;
        }
    }
    *out = '\0';
    *cursor = at;
    return 0;
}

int hd_words_split(const char *text, hd_strings *words, hd_error *err)
{
    HD_AUTO(text) char *word = hd_alloc(strlen(text) + 1, 1);
    bool line_ended = false;
    for (const char *at = text; *at;) {
        /* YAML folds a backslash and line break into a backslash and a space. */
        if (at[0] == '\\' && (at[1] == '\n' || at[1] == ' ')) {
            at += 2;
        } else if (strchr(BLANKS, *at)) {
            line_ended = line_ended || (*at == '\n' && words->count);
            at++;
        } else if (*at == '#') {
            at += strcspn(at, "\n");
        } else if (line_ended && *at != '-') {
            return hd_refuse(err,
                             "end a line with \\ to go on, or ask for a shell: [sh, -c, \"a; b\"]",
                             "the command seems to be several commands");
        } else if (read_word(&at, word, err) < 0) {
            return -1;
        } else {
            hd_strings_add(words, word);
            line_ended = false;
        }
    }
    return words->count ? 0 : hd_refuse(err, "name a program", "the command is empty");
}

char *hd_words_join(const hd_strings *words)
{
    HD_AUTO(strings) hd_strings quoted = {0};
    for (size_t i = 0; i < words->count; i++)
        hd_strings_take(&quoted, hd_text_quoted(words->items[i]));
    return hd_strings_join(&quoted, " ");
}
