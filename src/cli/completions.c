/* Each shell's script only asks `howdah complete`, so it stays right when Howdah is upgraded. */
#include <string.h>

#include "base/memory.h"
#include "cli/command.h"
#include "engine/engine.h"
#include "framework/framework.h"

static const struct {
    const char *shell, *script;
} scripts[] = {
    {"bash", "_howdah() {\n"
             "    mapfile -t COMPREPLY < <(howdah complete -- \"${COMP_WORDS[@]:1:COMP_CWORD}\")\n"
             "}\n"
             "complete -o default -F _howdah howdah\n"},
    {"zsh", "#compdef howdah\n"
            "_howdah() {\n"
            "    compadd -- ${(f)\"$(howdah complete -- \"${(@)words[2,CURRENT]}\")\"} || _files\n"
            "}\n"
            "if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _howdah\n"
            "else compdef _howdah howdah; fi\n"},
    {"fish",
     "function __howdah_words\n"
     "    set -l last (commandline -ct)\n"
     "    howdah complete -- (commandline -opc)[2..] \"$last\"\n"
     "end\n"
     "complete -c howdah -n 'count (__howdah_words) >/dev/null' -f -a '(__howdah_words)'\n"},
};

static int print_script(const hd_args *args, hd_error *err)
{
    HD_AUTO(strings) hd_strings shells = {0};
    for (size_t i = 0; i < HD_COUNT(scripts); i++) {
        if (hd_equal(scripts[i].shell, args->words[0])) {
            fputs(scripts[i].script, stdout);
            return 0;
        }
        hd_strings_add(&shells, scripts[i].shell);
    }
    return hd_refuse_unknown(err, "shell", args->words[0], &shells);
}

const hd_command hd_command_completions = {
    .name = "completions",
    .summary = "Print the script that completes these commands in a shell",
    .usage = "completions bash|zsh|fish",
    .examples = "  source <(howdah completions bash)\n"
                "  howdah completions fish | source",
    .flags = (const hd_flag[]){{0}},
    .least_words = 1,
    .most_words = 1,
    .run = print_script,
};

static void add_values(const hd_flag *flag, hd_strings *choices)
{
    if (hd_equal(flag->name, "framework"))
        hd_framework_list(choices);
    if (hd_equal(flag->name, "on"))
        hd_engine_list(choices);
}

/* The flag that the word is, if the next word is its value. */
static const hd_flag *awaiting_value(const hd_command *command, const char *word)
{
    const hd_flag *flag = NULL;
    if (hd_starts_with(word, "--") && word[2])
        flag = hd_command_find_flag(command, word + 2, strlen(word + 2));
    else if (word[0] == '-' && strlen(word) == 2)
        flag = hd_command_find_flag(command, word + 1, 0);
    return flag && flag->value ? flag : NULL;
}

/* For the last of the words. With no choices, a shell offers files. */
static void add_choices(const hd_command *command, char **words, hd_strings *choices)
{
    if (command->subcommands) {
        for (const hd_command *const *sub = command->subcommands; *sub; sub++)
            if (!words[1] && !(*sub)->is_hidden)
                hd_strings_add(choices, (*sub)->name);
            else if (words[1] && hd_equal((*sub)->name, *words))
                add_choices(*sub, words + 1, choices);
        return;
    }
    const hd_flag *flag = NULL;
    for (; words[1]; words++) {
        if (flag && hd_equal(*words, "=")) /* bash makes three words of --on=yarn */
            continue;
        if (!flag && (hd_equal(*words, "--") || (**words != '-' && command->ends_in_program)))
            return;
        flag = flag ? NULL : awaiting_value(command, *words);
    }
    if (flag)
        add_values(flag, choices);
    else if (**words == '-')
        for (size_t i = 0; (flag = hd_command_flag(command, i)); i++)
            hd_strings_take(choices, hd_format("--%s", flag->name));
}

static int complete(const hd_args *args, hd_error *err)
{
    (void)err;
    HD_AUTO(strings) hd_strings choices = {0};
    add_choices(&hd_command_howdah, args->words, &choices);
    for (size_t i = 0; i < choices.count; i++)
        if (hd_starts_with(choices.items[i], args->words[args->word_count - 1]))
            puts(choices.items[i]);
    return 0;
}

const hd_command hd_command_complete = {
    .name = "complete",
    .summary = "List what the last of these words may become",
    .usage = "complete -- WORD...",
    .flags = (const hd_flag[]){{0}},
    .is_hidden = true,
    .least_words = 1,
    .most_words = HD_ANY_WORDS,
    .run = complete,
};
