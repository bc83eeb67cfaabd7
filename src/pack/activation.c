#include "pack/activation.h"

#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/units.h"
#include "pack/prefix.h"

/* Its arguments: the variable that names the environment (twice), and more lines. */
#define SCRIPT                                                                                     \
    "# Source this file to use the environment. `deactivate` undoes it.\n"                         \
    "if command -v deactivate >/dev/null && [ \"$(command -v deactivate)\" = deactivate ]; then\n" \
    "    deactivate\n"                                                                             \
    "fi\n"                                                                                         \
    "if [ -n \"${BASH_SOURCE-}${ZSH_VERSION-}\" ]; then\n"                                         \
    "    _howdah_env=$(readlink -f -- \"$(dirname -- \"${BASH_SOURCE:-$0}\")/..\")\n"              \
    "else\n"                                                                                       \
    "    IFS= read -r _howdah_env <<'END'\n" HD_PREFIX_MARK "\nEND\n"                              \
    "fi\n"                                                                                         \
    "_howdah_hooks() {\n"                                                                          \
    "    [ -d \"$_howdah_env/etc/conda/$1\" ] || return 0\n"                                       \
    "    for _howdah_hook in \"$_howdah_env/etc/conda/$1\"/*.sh; do\n"                             \
    "        [ ! -f \"$_howdah_hook\" ] || . \"$_howdah_hook\"\n"                                  \
    "    done\n"                                                                                   \
    "}\n"                                                                                          \
    "deactivate() {\n"                                                                             \
    "    _howdah_hooks deactivate.d\n"                                                             \
    "    PATH=$_howdah_path\n"                                                                     \
    "    unset %s _howdah_env _howdah_path _howdah_hook\n"                                         \
    "    unset -f deactivate _howdah_hooks\n"                                                      \
    "}\n"                                                                                          \
    "_howdah_path=$PATH\n"                                                                         \
    "unset PYTHONHOME\n"                                                                           \
    "export %s=\"$_howdah_env\" PATH=\"$_howdah_env/bin:$PATH\"\n"                                 \
    "%s"                                                                                           \
    "_howdah_hooks activate.d\n"

/* A venv has no hooks, so these need only set two variables. */
static const struct {
    const char *path, *text;
} for_a_venv[] = {
    {"bin/activate.fish", "functions -q deactivate; and deactivate\n"
                          "set -g _howdah_path $PATH\n"
                          "function deactivate\n"
                          "    set -gx PATH $_howdah_path\n"
                          "    set -e VIRTUAL_ENV\n"
                          "    functions -e deactivate\n"
                          "end\n"
                          "set -gx VIRTUAL_ENV (readlink -f (dirname (status -f))/..)\n"
                          "set -gx PATH $VIRTUAL_ENV/bin $PATH\n"},
    {"bin/activate.csh", "set _howdah_path = \"$PATH:q\"\n"
                         "alias deactivate 'setenv PATH \"$_howdah_path:q\"; unsetenv VIRTUAL_ENV; "
                         "unalias deactivate'\n"
                         "setenv VIRTUAL_ENV '" HD_PREFIX_MARK "'\n"
                         "setenv PATH \"$VIRTUAL_ENV:q/bin:$PATH:q\"\n"
                         "rehash\n"},
    {"bin/activate_this.py",
     "import glob, os, site, sys\n"
     "sys.prefix = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))\n"
     "os.environ['VIRTUAL_ENV'] = sys.prefix\n"
     "os.environ['PATH'] = sys.prefix + '/bin:' + os.environ.get('PATH', os.defpath)\n"
     "known = len(sys.path)\n"
     "for folder in glob.glob(glob.escape(sys.prefix) + '/lib/python3*/site-packages'):\n"
     "    site.addsitedir(folder)\n"
     "sys.path[:] = sys.path[known:] + sys.path[:known]\n"},
};

static bool is_variable_name(const char *name)
{
    return fnmatch("[A-Za-z_]*", name, 0) == 0 && fnmatch("*[!A-Za-z0-9_]*", name, 0) != 0;
}

/* Conda sets variables from packages' files and from `conda env config vars set`. */
static int read_variables(const hd_item *item, json_t *variables, hd_error *err)
{
    bool is_state = hd_equal(item->path, "conda-meta/state");
    if (!item->source || (!is_state && fnmatch("etc/conda/env_vars.d/*", item->path, 0) != 0))
        return 0;
    size_t len;
    HD_AUTO(text) char *text = hd_file_read(item->source, HD_MIB, &len, err);
    HD_AUTO(json) json_t *file = text ? hd_json_parse(text, len, item->source, err) : NULL;
    if (!file)
        return -1;
    if (is_state)
        json_object_update(variables, json_object_get(file, "env_vars"));
    else
        json_object_update_missing(variables, file);
    return 0;
}

int hd_activation_add(hd_plan *plan, bool is_conda, hd_error *err)
{
    HD_AUTO(json) json_t *variables = json_object();
    for (hd_item *item = plan->items; item < plan->items + plan->sorted_count; item++) {

        item->dropped |= hd_equal(item->path, "bin/activate") ||
                         hd_starts_with(item->path, "bin/activate.") ||
                         hd_equal(item->path, "bin/Activate.ps1") ||
                         hd_equal(item->path, "bin/activate_this.py");
        if (is_conda && !item->dropped && read_variables(item, variables, err) < 0)
            return -1;
    }
    HD_AUTO(strings) hd_strings names = {0}, lines = {0};
    hd_strings_add(&names, is_conda ? "CONDA_PREFIX" : "VIRTUAL_ENV");
    const char *name;
    const json_t *value;
    json_object_foreach (variables, name, value) {
        const char *text = json_string_value(value);
        if (!text || !is_variable_name(name) || hd_equal(text, "***unset***"))
            continue;
        HD_AUTO(text) char *hidden = hd_prefix_hide(text, &plan->prefixes, false);
        HD_AUTO(text) char *word = hd_text_quoted(hidden);
        HD_AUTO(text)
        char *located =
            hd_prefix_show(word, *word == '\'' ? "'\"$_howdah_env\"'" : "\"$_howdah_env\"");
        hd_strings_add(&names, name);
        hd_strings_take(&lines, hd_format("export %s=%s\n", name, located));
    }
    HD_AUTO(text)
    char *all_names = hd_strings_join(&names, " "), *exports = hd_strings_join(&lines, "");
    HD_AUTO(text) char *script = hd_format(SCRIPT, all_names, names.items[0], exports);
    hd_plan_add_text(plan, "bin/activate", HD_FILE, script);
    for (size_t i = 0; !is_conda && i < HD_COUNT(for_a_venv); i++)
        hd_plan_add_text(plan, for_a_venv[i].path, HD_FILE, for_a_venv[i].text);
    return 0;
}
