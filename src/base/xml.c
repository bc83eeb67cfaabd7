#include "base/xml.h"

#include <expat.h>
#include <string.h>

#include "base/late.h"

/* clang-format off */
#define HD_EXPAT_SYMBOLS(X) \
    X(XML_ParserCreate) X(XML_ParserFree) X(XML_SetUserData) X(XML_SetElementHandler) \
    X(XML_SetCharacterDataHandler) X(XML_SetExternalEntityRefHandler) X(XML_Parse) \
    X(XML_StopParser) X(XML_GetErrorCode) X(XML_ErrorString) X(XML_GetCurrentLineNumber)
/* clang-format on */
HD_LATE_DECLARE(expat, HD_EXPAT_SYMBOLS)
HD_LATE_DEFINE(expat, HD_EXPAT_SYMBOLS, "libexpat.so.1")

enum { DEEPEST = 32 };

typedef struct {
    XML_Parser parser;
    struct open_element {
        hd_xml *element;
        hd_xml **next_child;
        size_t text_len;
    } open[DEEPEST + 1]; /* the first stands for the document */
    int depth;
} builder;

static void on_start(void *context, const char *name, const char **attributes)
{
    builder *build = context;
    if (build->depth == DEEPEST) {
        hd_expat.XML_StopParser(build->parser, XML_FALSE);
        return;
    }
    hd_xml *element = HD_NEW(hd_xml);
    element->name = hd_copy(strchr(name, ':') ? strchr(name, ':') + 1 : name);
    element->text = hd_copy("");
    element->line = hd_expat.XML_GetCurrentLineNumber(build->parser);
    while (*attributes)
        hd_strings_add(&element->attributes, *attributes++);
    struct open_element *parent = &build->open[build->depth++];
    *parent->next_child = element;
    parent->next_child = &element->next;
    parent[1] = (struct open_element){element, &element->first_child};
}

static void on_end(void *context, const char *name __attribute__((unused)))
{
    ((builder *)context)->depth--;
}

static void on_text(void *context, const char *text, int len)
{
    builder *build = context;
    struct open_element *open = &build->open[build->depth];
    char *grown = hd_resize(open->element->text, open->text_len + len + 1, 1);
    *(char *)mempcpy(grown + open->text_len, text, len) = '\0';
    open->element->text = grown;
    open->text_len += len;
}

/* Without a handler, expat would leave the entity's content out in silence. */
static int refuse_entity(XML_Parser parser, const char *context, const char *base,
                         const char *system_id, const char *public_id)
{
    (void)parser, (void)context, (void)base, (void)system_id, (void)public_id;
    return XML_STATUS_ERROR;
}

hd_xml *hd_xml_parse(const char *bytes, size_t len, const char *source, hd_error *err)
{
    if (hd_expat_load(err) < 0)
        return NULL;
    HD_AUTO(xml) hd_xml *root = NULL;
    builder build = {hd_must(hd_expat.XML_ParserCreate(NULL)), {{.next_child = &root}}};
    hd_expat.XML_SetUserData(build.parser, &build);
    hd_expat.XML_SetElementHandler(build.parser, on_start, on_end);
    hd_expat.XML_SetCharacterDataHandler(build.parser, on_text);
    hd_expat.XML_SetExternalEntityRefHandler(build.parser, refuse_entity);
    bool parsed = hd_expat.XML_Parse(build.parser, bytes, (int)len, XML_TRUE) == XML_STATUS_OK;
    enum XML_Error code = hd_expat.XML_GetErrorCode(build.parser);
    if (!parsed)
        hd_fail(err, 0, NULL, "%s, line %lu: %s", source,
                (unsigned long)hd_expat.XML_GetCurrentLineNumber(build.parser),
                code == XML_ERROR_ABORTED ? "nested too deeply" : hd_expat.XML_ErrorString(code));
    hd_expat.XML_ParserFree(build.parser);
    return parsed ? HD_TAKE(root) : NULL;
}

void hd_xml_free(hd_xml *root)
{
    for (hd_xml *element = root, *next; element; element = next) {
        next = element->next;
        hd_xml_free(element->first_child);
        hd_strings_clear(&element->attributes);
        free(element->name);
        free(element->text);
        free(element);
    }
}

const char *hd_xml_child_text(const hd_xml *element, const char *name)
{
    for (const hd_xml *child = element ? element->first_child : NULL; child; child = child->next)
        if (hd_equal(child->name, name))
            return child->text;
    return NULL;
}

const char *hd_xml_attribute(const hd_xml *element, const char *name)
{
    for (size_t i = 0; element && i < element->attributes.count; i += 2)
        if (hd_equal(element->attributes.items[i], name))
            return element->attributes.items[i + 1];
    return NULL;
}

char *hd_xml_escaped(const char *text)
{
    char *escaped = hd_alloc(strlen(text) * 5 + 1, 1), *out = escaped;
    for (const char *at = text; *at; at++) {
        if (strchr("<>&\r\n\t", *at))
            out += snprintf(out, 6, "&#%d;", *at);
        else
            *out++ = *at;
    }
    return escaped;
}
