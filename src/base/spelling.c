/* The part of text.h that guesses what a misspelt word was meant to be. */
#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

enum { LONGEST_WORD = 63 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Edits between two words, where swapping two neighbours is one edit. */
static int distance(const char *a, int a_len, const char *b, int b_len)
{
    int cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (int i = 0; i <= a_len; i++) {
        for (int j = 0; j <= b_len; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int best = HD_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = HD_MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = HD_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_len][b_len];
}

const char *hd_text_nearest(const char *word, const hd_strings *candidates)
{
    int len = (int)strnlen(word, LONGEST_WORD);
    int letters = len - (int)HD_MIN(strspn(word, "-"), (size_t)len);
    int allowed = letters <= 4 ? 1 : letters <= 8 ? 2 : 3;
    int best = allowed + 1;
    const char *nearest = NULL;
    for (size_t i = 0; i < candidates->count; i++) {
        const char *candidate = candidates->items[i];
        int edits = distance(word, len, candidate, (int)strnlen(candidate, LONGEST_WORD));
        bool part = letters >= 3 && (strstr(candidate, word) ||
                                     (strlen(candidate) >= 4 && strstr(word, candidate)));
        if (part)
            edits = HD_MIN(edits, allowed);
        if (edits < best) {
            best = edits;
            nearest = candidate;
        }
    }
    return nearest;
}

void hd_error_unknown(hd_error *err, const char *what, const char *word,
                      const hd_strings *candidates)
{
    HD_AUTO(text) char *shown = hd_text_printable(word, strnlen(word, 200));
    HD_AUTO(text) char *all = hd_strings_join(candidates, ", ");
    const char *nearest = hd_text_nearest(word, candidates);
    hd_refuse(err, NULL, "unknown %s \"%s\"", what, shown);
    if (nearest)
        hd_hint(err, "did you mean \"%s\"?", nearest);
    else if (candidates->count)
        hd_hint(err, "use one of: %s", all);
}
