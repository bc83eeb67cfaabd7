#include "cli/table.h"

#include <string.h>

#include "base/memory.h"

static size_t characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void hd_table_print(const hd_strings *cells, size_t columns, const char *indent)
{
    HD_AUTO(strings) hd_strings shown = {0};
    HD_AUTO(memory) size_t *widths = hd_alloc(columns, sizeof(size_t));
    for (size_t i = 0; i < cells->count; i++) {
        char *text = hd_text_printable(cells->items[i], strlen(cells->items[i]));
        for (char *at = text; (at = strpbrk(at, "\n\t"));)
            *at = ' ';
        widths[i % columns] = HD_MAX(widths[i % columns], characters(text));
        hd_strings_take(&shown, text);
    }
    int gap = 0; /* owed to the last cell, and paid only if more follows on its line */
    for (size_t i = 0; i < shown.count; i++) {
        const char *text = shown.items[i];
        bool first = i % columns == 0;
        if (first || *text) {
            printf("%*s%s", first ? 0 : gap, first ? indent : "", text);
            gap = 0;
        }
        gap += (int)(widths[i % columns] - characters(text)) + 2;
        if (i % columns == columns - 1)
            putchar('\n');
    }
}
