/* IPython's additions to Python, found in a cell and turned into calls of src/agent/notebook.py. */
#include <ctype.h>
#include <string.h>

#include "job/notebook.h"

#define FOR_JUPYTER "it serves only Jupyter"
#define INSTALLS "workers do not install packages; use --pyenv"

/* Each is a list of names between spaces. Any other magic is refused. */
static const char line_magics[] =
    " cat cd cp env ls mkdir mv pwd rm rmdir run set_env sx system time ";
static const char idle_line_magics[] =
    " aimport autoreload autosave clear colors config gui history load_ext lsmagic matplotlib pdb "
    "pinfo pinfo2 pprint precision reload_ext tensorboard who whos xmode ";
static const char installers[] = " conda mamba micromamba pip pip3 uv ";
static const char wrapping_cell_magics[] = " capture time ";
static const char text_cell_magics[] = " bash file script sh writefile ";
static const char idle_cell_magics[] = " HTML html javascript js latex markdown svg ";

typedef struct {
    int number, line;
    hd_strings *skipped, *refused;
} findings;

static bool is_among(const char *list, const char *name)
{
    HD_AUTO(text) char *padded = hd_format(" %s ", name);
    return strstr(list, padded);
}

static void skip(const findings *self, const char *sign, const char *what, const char *why)
{
    hd_strings_take(self->skipped, hd_format("cell %d, line %d: skipped `%s%.60s`: %s",
                                             self->number, self->line, sign, what, why));
}

static void refuse(const findings *self, const char *sign, const char *what)
{
    HD_AUTO(text) char *shown = hd_text_printable(what, strnlen(what, 60));
    hd_strings_take(self->refused,
                    hd_format("cell %d, line %d: %s%s", self->number, self->line, sign, shown));
}

static const char *after_blanks(const char *at)
{
    return at + strspn(at, " \t");
}

static const char *after_word(const char *at)
{
    return after_blanks(at + strcspn(at, " \t"));
}

/* `pip install` in its usual spellings, alone on its line. */
static bool installs(const char *command)
{
    const char *module = strstr(command, " -m pip ");
    if (module && after_word(command) == module + 1)
        command = module + strlen(" -m ");
    HD_AUTO(text) char *program = hd_copy_part(command, strcspn(command, " \t"));
    if (!is_among(installers, program) || strstr(command, "&&") || strstr(command, "; "))
        return false;
    for (command = after_word(command); *command == '-' || hd_starts_with(command, "pip ");)
        command = after_word(command);
    return hd_starts_with(command, "install ") || hd_starts_with(command, "uninstall ");
}

/* A string in JSON is one in Python too. */
static char *call(const char *name, const char *arguments)
{
    HD_AUTO(json) json_t *text = hd_must(json_string(arguments));
    HD_AUTO(text) char *quoted = hd_must(json_dumps(text, JSON_ENCODE_ANY));
    return hd_format("__magic__(\"%s\", %s)", name, quoted);
}

/* Python for a line that starts with ! or %. The caller frees. */
static char *translate_escape(const findings *self, const char *text, bool is_assigned)
{
    bool twice = text[0] == '!' && text[1] == '!';
    const char *command = after_blanks(text + 1 + twice), *arguments = after_word(command);
    HD_AUTO(text) char *name = hd_copy_part(command, strcspn(command, " \t"));
    if (*text == '!' && (is_assigned || !installs(command)))
        return call(twice || is_assigned ? "sx" : "!", command);
    bool plain_script = *arguments && *arguments != '-' && !strstr(arguments, ".ipy");
    if (is_among(line_magics, name) && (!hd_equal(name, "run") || plain_script))
        return call(name, arguments);
    if (is_among(installers, name) && !installs(command))
        return call("!", command);
    if (!is_assigned && installs(command))
        skip(self, "", text, INSTALLS);
    else if (!is_assigned && is_among(idle_line_magics, name))
        skip(self, "", text, FOR_JUPYTER);
    else
        refuse(self, "", text);
    return hd_copy("None");
}

/* Where the ! or % stands in `!ls`, `%pwd` or `names = !ls`; NULL in a line of plain Python. */
static const char *find_escape(const char *code)
{
    const char *at = code;
    while (isalnum((unsigned char)*at) || (*at & 0x80) || (*at && strchr("_.,*[]()'\" \t", *at)))
        at++;
    size_t quotes = 0;
    for (const char *before = code; before < at; before++)
        quotes += *before == '"' || *before == '\'';
    if (at > code && (*at != '=' || quotes % 2 || strchr("'\"", *code)))
        return NULL;
    at = at > code ? after_blanks(at + 1) : at;
    return *at == '!' || *at == '%' ? at : NULL;
}

/* `name?`, `?name` and `name??`. */
static bool asks_for_help(const char *code)
{
    const char *at = code;
    while (isalnum((unsigned char)*at) || (*at && strchr("_.*%?", *at)))
        at++;
    return at > code && (*code == '?' || at[-1] == '?') && *after_blanks(at) == '\n';
}

static const char *after_string(const char *at)
{
    size_t width = at[1] == at[0] && at[2] == at[0] ? 3 : 1;
    const char *quote = at;
    for (at += width; *at && strncmp(at, quote, width) != 0; at += *at == '\\' && at[1] ? 2 : 1)
        if (*at == '\n' && width == 1) /* Python will say that it is not closed */
            return at;
    return *at ? at + width : at;
}

/* Past the newline that ends a statement, so that no line inside one is taken for a magic. */
static const char *after_statement(const char *at)
{
    for (int depth = 0; *at && (*at != '\n' || depth > 0);) {
        depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
        if (*at == '"' || *at == '\'')
            at = after_string(at);
        else
            at += *at == '#' ? strcspn(at, "\n") : *at == '\\' && at[1] ? 2 : 1;
    }
    return at + (*at == '\n');
}

/* A magic's line, with those that backslashes join to it. Moves *at past them. The caller frees. */
static char *take_line(const char **at)
{
    HD_AUTO(strings) hd_strings parts = {0};
    for (bool more = true; more && **at;) {
        size_t len = strcspn(*at, "\n");
        more = len && (*at)[len - 1] == '\\';
        hd_strings_take(&parts, hd_copy_part(*at, len - more));
        *at += len + ((*at)[len] == '\n');
    }
    HD_AUTO(text) char *line = hd_strings_join(&parts, " ");
    return hd_text_trimmed(line);
}

/* Counts the lines that were used, and with `out` leaves as many, so that numbers stay right. */
static void pass_lines(findings *self, const char *from, const char *to, hd_strings *out)
{
    for (; from < to; from++) {
        self->line += *from == '\n';
        if (out && *from == '\n')
            hd_strings_add(out, "\n");
    }
}

static void translate_python(findings *self, const char *at, hd_strings *out)
{
    while (*at) {
        const char *start = at, *code = after_blanks(at), *escape = find_escape(code);
        bool help = asks_for_help(code);
        if (!escape && !help) {
            at = after_statement(at);
            hd_strings_take(out, hd_copy_part(start, at - start));
            pass_lines(self, start, at, NULL);
            continue;
        }
        at = help ? code : escape;
        hd_strings_take(out, hd_copy_part(start, at - start));
        bool is_assigned = at > code;
        HD_AUTO(text) char *line = take_line(&at);
        if (help)
            skip(self, "", line, FOR_JUPYTER);
        hd_strings_take(out, help ? hd_copy("None") : translate_escape(self, line, is_assigned));
        pass_lines(self, start, at, out);
    }
}

/* As in IPython, the indentation of a cell's first line is dropped from all. The caller frees. */
static char *without_margin(const char *text)
{
    const char *first = text + strspn(text, " \t\n"), *margin = first;
    while (margin > text && margin[-1] != '\n')
        margin--;
    size_t width = first - margin;
    char *result = hd_alloc(strlen(text) + 1, 1), *out = result;
    for (const char *at = text; *at;) {
        at += strncmp(at, margin, width) == 0 ? width : 0;
        size_t len = strcspn(at, "\n");
        len += at[len] == '\n';
        out = mempcpy(out, at, len);
        at += len;
    }
    return result;
}

void hd_notebook_translate(json_t *cell, int number, hd_strings *skipped, hd_strings *refused)
{
    findings self = {number, 1, skipped, refused};
    json_t *magics = hd_must(json_array());
    json_object_set_new(cell, "magics", magics);
    hd_json_set_text(cell, "body", "");
    HD_AUTO(strings) hd_strings body = {0};
    HD_AUTO(text) char *source = without_margin(hd_json_text(cell, "source", ""));
    const char *at = source;
    while (hd_starts_with(at + strspn(at, " \t\n"), "%%")) {
        const char *header = at + strspn(at, " \t\n");
        pass_lines(&self, at, header, &body);
        at = header + 2;
        HD_AUTO(text) char *line = take_line(&at);
        HD_AUTO(text) char *name = hd_copy_part(line, strcspn(line, " \t"));
        const char *arguments = after_word(line);
        bool takes_text = is_among(text_cell_magics, name), writes = strstr(name, "file");
        if (is_among(idle_cell_magics, name)) {
            skip(&self, "%%", name, FOR_JUPYTER);
            return;
        }
        /* A script's options, such as --bg and --out, are IPython's own. */
        if (takes_text ? !writes && (hd_starts_with(arguments, "--") || strstr(arguments, " --")) &&
                             !hd_starts_with(arguments, "false")
                       : !is_among(wrapping_cell_magics, name)) {
            refuse(&self, "%%", line);
            return;
        }
        json_array_append_new(magics, json_pack("[ss]", name, arguments));
        if (takes_text) {
            json_object_set_new(cell, "body", json_string(at));
            return;
        }
        pass_lines(&self, header, at, &body);
    }
    HD_AUTO(text) char *rest = without_margin(at);
    translate_python(&self, rest, &body);
    HD_AUTO(text) char *python = hd_strings_join(&body, "");
    json_object_set_new(cell, "body", json_string(python));
}
