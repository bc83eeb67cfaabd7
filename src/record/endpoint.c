#include "record/endpoint.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/units.h"
#include "fs/fs.h"

static char *path_of(const hd_run *run, int slot)
{
    return hd_format("%s/" HD_ENDPOINT_PREFIX "%d", run->dir, slot);
}

int hd_endpoint_publish(const hd_run *run, int slot, const char *url, hd_error *err)
{
    HD_AUTO(text) char *path = path_of(run, slot);
    return hd_file_replace(path, url, strlen(url), 0600, err);
}

void hd_endpoint_withdraw(const hd_run *run, int slot)
{
    HD_AUTO(text) char *path = path_of(run, slot);
    unlink(path);
}

static int list(const char *dir, hd_strings *urls, hd_error *err)
{
    HD_AUTO(listing) hd_fs_listing listing = {0};
    if (hd_fs_list(dir, &listing, err) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i].name;
        if (hd_starts_with(name, HD_ENDPOINT_PREFIX) &&
            !name[strlen(HD_ENDPOINT_PREFIX) +
                  strspn(name + strlen(HD_ENDPOINT_PREFIX), "0123456789")])
            hd_strings_take(urls, hd_format("%s/%s", dir, name));
    }
    return 0;
}

json_t *hd_endpoints_load(const char *dir, hd_error *err)
{
    HD_AUTO(strings) hd_strings files = {0};
    if (list(dir, &files, err) < 0)
        return NULL;
    HD_AUTO(json) json_t *found = hd_must(json_object());
    for (size_t i = 0; i < files.count; i++) {
        size_t len;
        HD_AUTO(text) char *url = hd_fs_load(files.items[i], HD_KIB, &len, err);
        if (url)
            hd_json_set_text(found, hd_path_name(files.items[i]), url);
        else if (err->cause != ENOENT)
            return NULL;
    }
    return HD_TAKE(found);
}

void hd_endpoints_remove(const hd_run *run)
{
    hd_error ignored; /* a reader need not be able to write */
    HD_AUTO(strings) hd_strings files = {0};
    if (hd_run_is_spooled(run))
        list(run->dir, &files, &ignored);
    list(run->url, &files, &ignored);
    for (size_t i = 0; i < files.count; i++)
        hd_fs_remove(files.items[i], false, &ignored);
}
