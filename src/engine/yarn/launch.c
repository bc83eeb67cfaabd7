#include "engine/yarn/launch.h"

#include <string.h>

#include "base/units.h"
#include "engine/yarn/messages.h"
#include "fs/url.h"

/* The ResourceManager keeps a submission in ZooKeeper, whose nodes hold 1 MB. */
#define LARGEST_CREDENTIALS (512 * HD_KIB)

enum { ARCHIVE = 1, PRIVATE = 2, MAY_VIEW = 1, MAY_MODIFY = 2 };

int hd_yarn_launch(const hd_job *job, const json_t *cargo, hd_credentials *credentials,
                   hd_packet *out, hd_error *err)
{
    HD_AUTO(text) char *text = hd_json_line(cargo);
    hd_credentials_put_secret(credentials, HD_YARN_CARGO, hd_bytes_of(text));
    size_t len;
    HD_AUTO(memory) void *packed = hd_credentials_format(credentials, &len);
    if (len > LARGEST_CREDENTIALS && !json_object_get(cargo, "slot"))
        return hd_refuse(err, "put long arguments and variables in a file, and ship it with --file",
                         "the job, Hadoop's settings and any HOWDAH_CA_BUNDLE take %s, and YARN is "
                         "sent at most %s",
                         hd_show_size((int64_t)len).text, hd_show_size(LARGEST_CREDENTIALS).text);

    const json_t *runtime = json_object_get(cargo, "runtime");
    HD_AUTO(url) hd_url parts = {0};
    if (hd_url_parse(hd_json_text(runtime, "url", ""), &parts, err) < 0)
        return -1;
    char *colon = hd_ends_with(parts.authority, "]") ? NULL : strrchr(parts.authority, ':');
    if (colon)
        *colon = '\0';
    Yarn__Url url =
        HD_YARN(Url, url, .scheme = parts.scheme, .host = *parts.authority ? parts.authority : NULL,
                .port = colon ? (int32_t)strtol(colon + 1, NULL, 10) : -1, .path = parts.path);
    Yarn__File file = HD_YARN(File, file, .url = &url, .size = hd_json_int(runtime, "size", 0),
                              .mtime_ms = hd_json_int(runtime, "mtime_ms", 0), .type = ARCHIVE,
                              .visibility = PRIVATE);
    Yarn__NamedFile named = HD_YARN(NamedFile, named_file, .name = HD_YARN_RUNTIME, .file = &file);

    /* A blank is nobody but the owner. */
    Yarn__Acl view = HD_YARN(Acl, acl, .access = MAY_VIEW, .who = job->acl_view ?: " ");
    Yarn__Acl modify = HD_YARN(Acl, acl, .access = MAY_MODIFY, .who = job->acl_modify ?: " ");
    HD_AUTO(text)
    char *command =
        hd_format("exec ./" HD_YARN_RUNTIME "/bin/howdah node yarn %s 2><LOG_DIR>/stderr",
                  hd_json_text(cargo, "id", ""));
    Yarn__Launch launch =
        HD_YARN(Launch, launch, .runtime = &named, .credentials = {len, packed}, .command = command,
                .n_acls = 2, .acls = (Yarn__Acl *[]){&view, &modify});
    yarn__launch__pack(&launch, hd_put_room(out, yarn__launch__get_packed_size(&launch)));
    return 0;
}
