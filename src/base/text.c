#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"

char *hd_format(const char *fmt, ...)
{
    char small[256];
    va_list args;
    va_start(args, fmt);
    int len = vsnprintf(small, sizeof small, fmt, args);
    va_end(args);
    if (len < (int)sizeof small)
        return hd_copy_part(small, HD_MAX(len, 0));
    char *text = hd_must(malloc(len + 1));
    va_start(args, fmt);
    vsnprintf(text, len + 1, fmt, args);
    va_end(args);
    return text;
}

char *hd_copy(const char *text)
{
    return text ? hd_must(strdup(text)) : NULL;
}

char *hd_copy_part(const char *text, size_t len)
{
    return hd_must(strndup(text, len));
}

char *hd_text_trimmed(const char *text)
{
    text += strspn(text, " \t\r\n");
    size_t len = strlen(text);
    while (len && isspace((unsigned char)text[len - 1]))
        len--;
    return hd_copy_part(text, len);
}

void hd_replace(char **field, const char *text)
{
    char *copy = hd_copy(text);
    free(*field);
    *field = copy;
}

bool hd_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool hd_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool hd_ends_with(const char *text, const char *suffix)
{
    size_t len = strlen(text), suffix_len = strlen(suffix);
    return len >= suffix_len && strcmp(text + len - suffix_len, suffix) == 0;
}

uint64_t hd_hash(const void *bytes, size_t len)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < len; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

const char *hd_getenv(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The length of the well-formed character that starts here, or 0. */
static size_t utf8_length(const unsigned char *at, size_t left)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (at[0] < 0x80)
        return 1;
    size_t len = at[0] >= 0xf8 ? 0 : at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : at[0] >= 0xc0 ? 2 : 0;
    if (len == 0 || len > left)
        return 0;
    uint32_t code = at[0] & (0x7f >> len);
    for (size_t i = 1; i < len; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[len] || code > 0x10ffff || surrogate ? 0 : len;
}

bool hd_text_is_utf8(const char *bytes, size_t len)
{
    for (size_t at = 0, step; at < len; at += step)
        if (!(step = utf8_length((const unsigned char *)bytes + at, len - at)))
            return false;
    return true;
}

size_t hd_text_escape_length(const char *bytes, size_t left)
{
    const unsigned char *at = (const unsigned char *)bytes;
    if (left < 3 || at[0] != 0x1b || at[1] != '[')
        return 0;
    size_t len = 2;
    while (len < left && at[len] >= 0x20 && at[len] < 0x40)
        len++;
    return len < left && isalpha(at[len]) ? len + 1 : 0;
}

char *hd_text_printable(const char *bytes, size_t len)
{
    char *text = hd_alloc(len * 3 + 1, 1), *out = text;
    const unsigned char *at = (const unsigned char *)bytes, *end = at + len;
    while (at < end) {
        size_t step = hd_text_escape_length((const char *)at, end - at);
        if (step) {
            at += step;
            continue;
        }
        step = utf8_length(at, end - at);
        bool control = (*at < 0x20 && *at != '\n' && *at != '\t') || *at == 0x7f ||
                       (step == 2 && at[0] == 0xc2 && at[1] < 0xa0);
        out = step && !control ? mempcpy(out, at, step) : stpcpy(out, "\xef\xbf\xbd");
        at += step ? step : 1;
    }
    return text;
}

char *hd_text_quoted(const char *word)
{
    bool plain = *word != '\0';
    for (const char *at = word; *at; at++)
        plain = plain && (isalnum((unsigned char)*at) || strchr("-_./:=,+@%", *at));
    if (plain)
        return hd_copy(word);
    char *quoted = hd_alloc(strlen(word) * 4 + 3, 1), *out = stpcpy(quoted, "'");
    for (const char *at = word; *at; at++)
        out = *at == '\'' ? stpcpy(out, "'\\''") : mempcpy(out, at, 1);
    *out = '\'';
    return quoted;
}

void hd_strings_take(hd_strings *list, char *text)
{
    /* Doubles whenever the count reaches a power of two, so no capacity need be kept. */
    if ((list->count & (list->count - 1)) == 0)
        list->items = hd_resize(list->items, list->count * 2 + 2, sizeof(char *));
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void hd_strings_add(hd_strings *list, const char *text)
{
    hd_strings_take(list, hd_copy(text));
}

void hd_strings_extend(hd_strings *list, const hd_strings *more)
{
    for (size_t i = 0; i < more->count; i++)
        hd_strings_add(list, more->items[i]);
}

bool hd_strings_has(const hd_strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (hd_equal(list->items[i], text))
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void hd_strings_sort(hd_strings *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof(char *), compare_strings);
}

char *hd_strings_join(const hd_strings *list, const char *separator)
{
    size_t size = 1;
    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->items[i]) + strlen(separator);
    char *text = hd_alloc(size, 1), *out = text;
    for (size_t i = 0; i < list->count; i++)
        out = stpcpy(i ? stpcpy(out, separator) : out, list->items[i]);
    return text;
}

void hd_strings_clear(hd_strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (hd_strings){0};
}

void hd_strings_split(const char *value, hd_strings *items)
{
    HD_AUTO(text) char *copy = hd_copy(value ?: "");
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        HD_AUTO(text) char *trimmed = hd_text_trimmed(item);
        if (*trimmed)
            hd_strings_add(items, trimmed);
    }
}

bool hd_is_any_of(const char *text, const char *const *words)
{
    while (*words && strcasecmp(*words, text) != 0)
        words++;
    return *words;
}
