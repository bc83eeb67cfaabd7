#include <errno.h>
#include <strings.h>

#include "hadoop/security/mechanism.h"

static const char *const names[] = {"authentication", "integrity", "privacy"};

int hd_protections_read(const hd_hadoop_config *config, const char *key, hd_protections *wanted,
                        hd_error *err)
{
    HD_AUTO(text) char *listed = hd_hadoop_get(config, "%s", key);
    HD_AUTO(strings) hd_strings words = {0};
    hd_strings_split(listed, &words);
    *wanted = (hd_protections){{HD_AUTHENTICATION}, key};
    for (size_t i = 0, count = 0, seen = 0; i < words.count; i++) {
        size_t bit = 0;
        while (bit < HD_COUNT(names) && strcasecmp(words.items[i], names[bit]) != 0)
            bit++;
        if (bit == HD_COUNT(names))
            return hd_refuse(err, "make it authentication, integrity or privacy",
                             "%s has the unknown level \"%s\"", key, words.items[i]);
        if (!(seen & 1U << bit))
            wanted->levels[count++] = 1U << bit;
        seen |= 1U << bit;
    }
    return 0;
}

int hd_protection_choose(const hd_protections *wanted, unsigned offered, hd_protection *chosen,
                         hd_error *err)
{
    hd_protection weakest = HD_PRIVACY;
    for (const hd_protection *level = wanted->levels; *level; level++) {
        if (offered & (*chosen = *level))
            return 0;
        weakest = HD_MIN(weakest, *level);
    }
    for (unsigned level = HD_PRIVACY; level > weakest; level >>= 1)
        if (offered & (*chosen = level))
            return 0;
    hd_fail(err, 0, "use the cluster's own configuration, through HADOOP_CONF_DIR",
            "%s asks for %s, and the server offers less", wanted->key, names[weakest / 2]);
    err->cause = EACCES;
    return -1;
}
