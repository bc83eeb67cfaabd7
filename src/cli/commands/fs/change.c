/* howdah fs mkdir, rm, mv and chmod. */
#include <errno.h>

#include "base/pool.h"
#include "cli/commands/fs/fs.h"
#include "fs/mode.h"
#include "fs/url.h"

/* With --json, prints the URLs that the command acted on. */
static int report(const hd_args *args, const char *key, const hd_strings *urls)
{
    HD_AUTO(json) json_t *result = json_pack("{so}", key, hd_json_strings(urls));
    if (hd_args_has(args, "json"))
        hd_json_print(result);
    return 0;
}

static int run_mkdir(const hd_args *args, hd_error *err)
{
    int mode = hd_mode_apply(hd_args_value(args, "mode") ?: "777", 0777, true, err);
    HD_AUTO(strings) hd_strings made = {0};
    for (char **url = args->words; *url; url++) {
        if (mode < 0 || hd_fs_mkdir(*url, mode, err) < 0)
            return -1;
        hd_strings_add(&made, *url);
    }
    return report(args, "made", &made);
}

static int run_rm(const hd_args *args, hd_error *err)
{
    HD_AUTO(strings) hd_strings removed = {0}, trash = {0};
    for (char **url = args->words; *url; url++) {
        char *kept = NULL;
        if (hd_fs_remove_to_trash(*url, hd_args_has(args, "recursive"),
                                  hd_args_has(args, "skip-trash") ? NULL : &kept, err) == 0)
            hd_strings_add(&removed, *url);
        else if (err->cause != ENOENT || !hd_args_has(args, "force"))
            return -1;
        if (kept) {
            HD_AUTO(text) char *shown = hd_url_shown(kept);
            hd_say("moved to the trash: %s", shown);
            hd_strings_take(&trash, kept);
        }
    }
    HD_AUTO(json)
    json_t *result = json_pack("{so so*}", "removed", hd_json_strings(&removed), "trash",
                               trash.count ? hd_json_strings(&trash) : NULL);
    if (hd_args_has(args, "json"))
        hd_json_print(result);
    return 0;
}

static int run_mv(const hd_args *args, hd_error *err)
{
    HD_AUTO(strings) hd_strings targets = {0};
    if (hd_fs_cli_targets(args, &targets, err) < 0)
        return -1;
    /* A move may take several steps, or an upload in parts, which must be undone. */
    hd_fs_cli_catch_signals();
    for (size_t i = 0; i < targets.count; i++)
        if (hd_fs_rename(args->words[i], targets.items[i], err) < 0)
            return -1;
    return report(args, "moved_to", &targets);
}

typedef struct {
    const char *mode, *url;
    const hd_fs_entry *entries;
} mode_change;

static int change_mode(const char *text, const char *url, const hd_fs_entry *entry, hd_error *err)
{
    int mode = hd_mode_apply(text, HD_MAX(entry->mode, 0), entry->is_dir, err);
    return mode < 0 ? -1 : hd_fs_chmod(url, mode, err);
}

static int change_file(void *context, size_t index, hd_error *err)
{
    const mode_change *change = context;
    const hd_fs_entry *entry = &change->entries[index];
    HD_AUTO(text) char *url = hd_url_join(change->url, entry->name);
    /* A link may lead out of the tree. */
    return entry->is_dir || entry->is_link ? 0 : change_mode(change->mode, url, entry, err);
}

/* From the bottom up, since the new mode may shut us out of a directory. */
static int change_below(const char *mode, const char *url, hd_error *err)
{
    HD_AUTO(listing) hd_fs_listing tree = {0};
    if (hd_fs_walk(url, &tree, err) < 0 ||
        hd_pool_run(tree.count, HD_FS_STREAMS, change_file, &(mode_change){mode, url, tree.entries},
                    err) < 0)
        return -1;
    for (size_t i = tree.count; i-- > 0;) {
        const hd_fs_entry *entry = &tree.entries[i];
        HD_AUTO(text) char *directory = hd_url_join(url, entry->name);
        if (entry->is_dir && !entry->is_link && change_mode(mode, directory, entry, err) < 0)
            return -1;
    }
    return 0;
}

static int run_chmod(const hd_args *args, hd_error *err)
{
    const char *mode = args->words[0];
    if (hd_mode_apply(mode, 0, false, err) < 0)
        return -1;
    HD_AUTO(strings) hd_strings changed = {0};
    for (char **url = args->words + 1; *url; url++) {
        hd_fs_entry entry;
        if (hd_fs_stat(*url, &entry, err) < 0)
            return -1;
        bool descend = entry.is_dir && entry.mode >= 0 && hd_args_has(args, "recursive");
        if ((descend && change_below(mode, *url, err) < 0) ||
            change_mode(mode, *url, &entry, err) < 0)
            return -1;
        hd_strings_add(&changed, *url);
    }
    return report(args, "changed", &changed);
}

const hd_command hd_fs_command_mkdir = {
    .name = "mkdir",
    .summary = "make directories, with their parents",
    .usage = "fs mkdir [--mode MODE] URL...",
    .flags = (const hd_flag[]){{"mode", 'm', "MODE", "such as 700; the umask still applies"},
                               {"parents", 'p', NULL, "changes nothing: parents are always made"},
                               HD_FS_JSON_FLAG,
                               {0}},
    .least_words = 1,
    .most_words = HD_ANY_WORDS,
    .run = run_mkdir,
};

const hd_command hd_fs_command_rm = {
    .name = "rm",
    .summary = "remove files, to the trash if HDFS has one",
    .usage = "fs rm [-r] [-f] [--skip-trash] URL...",
    .flags =
        (const hd_flag[]){HD_FS_RECURSIVE_FLAGS("remove directories, with all that is in them"),
                          {"force", 'f', NULL, "a missing file is no error"},
                          {"skip-trash", 0, NULL, "delete for good, even if HDFS has a trash"},
                          HD_FS_JSON_FLAG,
                          {0}},
    .least_words = 1,
    .most_words = HD_ANY_WORDS,
    .run = run_rm,
};

const hd_command hd_fs_command_mv = {
    .name = "mv",
    .summary = "rename files and directories within one filesystem",
    .usage = "fs mv FROM... TO",
    .about = "If TO is a directory, or ends in a slash, they move inside it. A file replaces an "
             "old one.",
    .flags = (const hd_flag[]){HD_FS_JSON_FLAG, {0}},
    .least_words = 2,
    .most_words = HD_ANY_WORDS,
    .run = run_mv,
};

const hd_command hd_fs_command_chmod = {
    .name = "chmod",
    .summary = "change the mode of files, where they have one",
    .usage = "fs chmod [-r] MODE URL...",
    .examples = "  howdah fs chmod 750 hdfs:///user/me/run.sh\n"
                "  howdah fs chmod -r g+rX,o-rwx hdfs:///user/me/data",
    .flags =
        (const hd_flag[]){HD_FS_RECURSIVE_FLAGS("also all that is below"), HD_FS_JSON_FLAG, {0}},
    .least_words = 2,
    .most_words = HD_ANY_WORDS,
    .run = run_chmod,
};
