#include "job/attachment.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

hd_attachment hd_attachment_parse(const char *text)
{
    for (size_t len = strlen(text); *text == '/' && len > 0; len--) {
        if (text[len] && text[len] != '#')
            continue;
        HD_AUTO(text) char *path = hd_copy_part(text, len);
        if (access(path, F_OK) == 0)
            return (hd_attachment){HD_TAKE(path), text[len] ? hd_copy(text + len + 1) : NULL};
    }
    size_t len = strcspn(text, "#");
    return (hd_attachment){hd_copy_part(text, len), text[len] ? hd_copy(text + len + 1) : NULL};
}

void hd_drop_attachment(hd_attachment *attachment)
{
    free(attachment->source);
    free(attachment->name);
}
