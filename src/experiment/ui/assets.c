#include "experiment/ui/assets.h"

#include "base/memory.h"
#include "base/text.h"

static const hd_asset assets[] = {
#include "web.inc"
};

const hd_asset *hd_asset_find(const char *path)
{
    for (size_t i = 0; i < HD_COUNT(assets); i++)
        if (hd_equal(assets[i].path, path))
            return &assets[i];
    return NULL;
}

const char *hd_asset_type(const hd_asset *asset)
{
    return hd_ends_with(asset->path, ".js")    ? "text/javascript; charset=utf-8"
           : hd_ends_with(asset->path, ".css") ? "text/css; charset=utf-8"
           : hd_ends_with(asset->path, ".svg") ? "image/svg+xml"
                                               : "text/html; charset=utf-8";
}
