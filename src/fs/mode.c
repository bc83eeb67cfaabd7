#include "fs/mode.h"

#include <stdlib.h>
#include <string.h>

/* Moves past the letters of a set, and returns their bits together. */
static int take_letters(const char **at, const char *letters, const int *bits)
{
    int all = 0;
    for (const char *letter; **at && (letter = strchr(letters, **at)); ++*at)
        all |= bits[letter - letters];
    return all;
}

static int apply_symbolic(const char *at, int mode, bool is_dir)
{
    do {
        int who = take_letters(&at, "ugoa", (int[]){0700, 0070, 01007, 01777}) ?: 01777;
        if (!*at || !strchr("+-=", *at))
            return -1;
        while (*at && strchr("+-=", *at)) {
            char action = *at++;
            int search = is_dir || mode & 0111 ? 0111 : 0;
            int bits = who & take_letters(&at, "rwxXt", (int[]){0444, 0222, 0111, search, 01000});
            mode = action == '-' ? mode & ~bits : (action == '=' ? mode & ~who : mode) | bits;
        }
    } while (*at == ',' && *++at);
    return *at || at[-1] == ',' ? -1 : mode;
}

int hd_mode_apply(const char *text, int mode, bool is_dir, hd_error *err)
{
    size_t digits = strspn(text, "01234567");
    long result =
        digits && !text[digits] ? strtol(text, NULL, 8) : apply_symbolic(text, mode, is_dir);
    if (result < 0 || result > 07777)
        return hd_refuse(err, "write it in octal, such as 755, or as in u+x,go-w",
                         "\"%s\" is not a mode", text);
    return (int)result;
}
