#include "fs/hdfs/zone.h"

#include <string.h>

#include "base/clock.h"
#include "fs/driver.h"
#include "fs/hdfs/kms.h"
#include "fs/hdfs/namenode.h"

/* Hadoop's CipherSuiteProto and CryptoProtocolVersionProto. */
enum { SUITE_AES = 2, SUITE_SM4 = 3, PROTOCOL_ZONES = 2 };
enum { KEPT_KEYS = 32, KEY_KEPT_MS = 60000 };

/* A file is often read in many ranges, which should not each ask the KMS. */
typedef struct {
    const hd_hdfs *hdfs;
    unsigned char iv[HD_CTR_IV_SIZE];
    hd_file_key encrypted, plain;
    _Atomic int64_t until_ms; /* set last: see base/lock.h */
} kept_key;

static hd_lock lock;
static kept_key kept[KEPT_KEYS];
static size_t kept_count;

int hd_zone_provider(const hd_url *url, char **provider, hd_error *err)
{
    const hd_hadoop_config *config = hd_hadoop_config_current(err);
    hd_hdfs *hdfs = config ? hd_hdfs_native(url, err) : NULL;
    const Hd__Hdfs__Defaults *defaults = hdfs ? hd_namenode_defaults(hdfs, err) : NULL;
    if (!defaults && err->cause != HD_HDFS_USE_WEB)
        return -1;
    /* As in Hadoop, the client's setting counts only if the NameNode does not say. */
    if (defaults && defaults->key_provider)
        *provider = *defaults->key_provider ? hd_copy(defaults->key_provider) : NULL;
    else
        *provider = hd_hadoop_get(config, "hadoop.security.key.provider.path")
                        ?: hd_hadoop_get(config, "dfs.encryption.key.provider.uri");
    return 0;
}

static bool recall(const hd_hdfs *hdfs, const Hd__Hdfs__Encryption *encryption, hd_file_key *key)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    int64_t now_ms = hd_clock_steady_ms();
    for (const kept_key *one = kept; one < kept + KEPT_KEYS; one++) {
        if (now_ms < one->until_ms && one->hdfs == hdfs &&
            one->encrypted.len == encryption->encrypted_key.len &&
            memcmp(one->iv, encryption->iv.data, sizeof one->iv) == 0 &&
            memcmp(one->encrypted.bytes, encryption->encrypted_key.data, one->encrypted.len) == 0) {
            *key = one->plain;
            return true;
        }
    }
    return false;
}

static void keep(const hd_hdfs *hdfs, const Hd__Hdfs__Encryption *encryption,
                 const hd_file_key *key)
{
    HD_AUTO(lock) hd_lock *held = hd_lock_take(&lock);
    kept_key *one = &kept[kept_count++ % KEPT_KEYS];
    one->until_ms = 0;
    one->hdfs = hdfs;
    memcpy(one->iv, encryption->iv.data, sizeof one->iv);
    memcpy(one->encrypted.bytes, encryption->encrypted_key.data, key->len);
    one->encrypted.len = key->len;
    one->plain = *key;
    one->until_ms = hd_clock_steady_ms() + KEY_KEPT_MS;
}

static int find_key(hd_hdfs *hdfs, const Hd__Hdfs__Encryption *encryption, hd_file_key *key,
                    hd_error *err)
{
    if (recall(hdfs, encryption, key))
        return 0;
    HD_AUTO(text) char *provider = NULL;
    if (hd_zone_provider(&hdfs->root, &provider, err) < 0)
        return -1;
    if (!provider)
        return hd_fs_fail_as(err, ENOTSUP, "set hadoop.security.key.provider.path",
                             "it is in an encryption zone, and the cluster names no KMS");
    if (hd_kms_decrypt(provider, encryption, key, err) < 0)
        return hd_wrap(err, "getting its key in an encryption zone");
    keep(hdfs, encryption, key);
    return 0;
}

hd_ctr *hd_zone_cipher(hd_hdfs *hdfs, const Hd__Hdfs__Encryption *encryption, int64_t offset,
                       hd_error *err)
{
    if (encryption->suite != SUITE_AES || encryption->protocol != PROTOCOL_ZONES ||
        encryption->iv.len != HD_CTR_IV_SIZE || !encryption->encrypted_key.len) {
        hd_fs_fail_as(err, ENOTSUP, "use WebHDFS, as in webhdfs://HOST:9870/path",
                      "its encryption zone uses %s, and Howdah has only AES",
                      encryption->suite == SUITE_SM4 ? "SM4" : "an unknown cipher");
        return NULL;
    }
    hd_file_key key;
    if (find_key(hdfs, encryption, &key, err) < 0)
        return NULL;
    hd_ctr *cipher = hd_ctr_new(key.bytes, key.len, encryption->iv.data, offset, err);
    explicit_bzero(&key, sizeof key);
    return cipher;
}
