/* DIGEST-MD5's exchange (RFC 2831, 2.1). Distributions are dropping it from their SASL libraries,
 * and Hadoop has no other mechanism for tokens. */
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/crypto.h"
#include "base/file.h"
#include "base/units.h"
#include "hadoop/security/digest_layer.h"
#include "hadoop/security/mechanism.h"

enum { LONGEST_CHALLENGE = 2048, USUAL_BUFFER = 65536, LARGEST_BUFFER = 0xffffff };

typedef struct {
    hd_mechanism base;
    hd_protections wanted;
    char *user, *password, *uri;
    char *proof; /* what the server must answer; NULL until we have answered it */
    hd_digest_layer *sending, *receiving;
} exchange;

static const char *const qops[] = {"auth", "auth-int", "auth-conf"};

/* Reads a word or a quoted string, and moves past it. NULL if a quote is left open. */
static char *take_value(const char **at)
{
    if (**at != '"') {
        const char *start = *at;
        *at += strcspn(*at, ", \t\r\n");
        return hd_copy_part(start, *at - start);
    }
    HD_AUTO(text) char *value = hd_alloc(strlen(*at), 1);
    const char *in = *at + 1;
    for (char *out = value; *in != '"'; *out++ = *in++) {
        in += *in == '\\';
        if (!*in)
            return NULL;
    }
    *at = in + 1;
    return HD_TAKE(value);
}

/* Adds a name, then its value, for each directive. */
static int parse(hd_bytes challenge, hd_strings *directives, hd_error *err)
{
    HD_AUTO(text) char *text = hd_bytes_copy(challenge);
    bool sound = challenge.len <= LONGEST_CHALLENGE;
    for (const char *at = text; sound && *(at += strspn(at, ", \t\r\n"));) {
        size_t len = strcspn(at, "=");
        HD_AUTO(text) char *name = hd_copy_part(at, len);
        at += len + (at[len] == '=');
        char *value = take_value(&at);
        if ((sound = value)) {
            hd_strings_take(directives, hd_text_trimmed(name));
            hd_strings_take(directives, value);
        }
    }
    return sound ? 0 : hd_fail(err, 0, NULL, "its DIGEST-MD5 challenge is malformed");
}

static const char *value_of(const hd_strings *directives, const char *name)
{
    for (size_t i = 0; i < directives->count; i += 2)
        if (strcasecmp(directives->items[i], name) == 0)
            return directives->items[i + 1];
    return NULL;
}

static void add_quoted(hd_strings *directives, const char *name, const char *value)
{
    HD_AUTO(text) char *escaped = hd_alloc(2 * strlen(value) + 1, 1);
    for (char *out = escaped; *value; *out++ = *value++)
        if (*value == '"' || *value == '\\')
            *out++ = '\\';
    hd_strings_take(directives, hd_format("%s=\"%s\"", name, escaped));
}

typedef struct {
    char text[33];
} hex;

static hex hex_of(hd_md5 sum)
{
    hex digits;
    for (size_t i = 0; i < sizeof sum.bytes; i++)
        snprintf(digits.text + 2 * i, 3, "%02x", sum.bytes[i]);
    return digits;
}

static hd_md5 hash(const char *text)
{
    return hd_md5_of(text, strlen(text));
}

/* H(A1). */
static hd_md5 session_secret(const exchange *x, const char *realm, const char *nonce,
                             const char *own_nonce)
{
    HD_AUTO(text) char *login = hd_format("%s:%s:%s", x->user, realm, x->password);
    HD_AUTO(text) char *nonces = hd_format(":%s:%s", nonce, own_nonce);
    HD_AUTO(packet) hd_packet a1 = {0};
    hd_md5 login_sum = hash(login);
    hd_put_bytes(&a1, (hd_bytes){login_sum.bytes, sizeof login_sum.bytes});
    hd_put_bytes(&a1, hd_bytes_of(nonces));
    return hd_md5_of(a1.at, a1.len);
}

/* The two sides' proofs differ only in the verb, which the server leaves empty. */
static hex prove(const exchange *x, hd_md5 secret, const char *verb, const char *nonce,
                 const char *own_nonce)
{
    hd_protection level = x->base.protection;
    const char *tail = level == HD_AUTHENTICATION ? "" : ":00000000000000000000000000000000";
    HD_AUTO(text) char *a2 = hd_format("%s:%s%s", verb, x->uri, tail);
    HD_AUTO(text)
    char *all = hd_format("%s:%s:00000001:%s:%s:%s", hex_of(secret).text, nonce, own_nonce,
                          qops[level / 2], hex_of(hash(a2)).text);
    return hex_of(hash(all));
}

static bool lists(const char *list, const char *word)
{
    HD_AUTO(strings) hd_strings words = {0};
    hd_strings_split(list, &words);
    return hd_strings_has(&words, word);
}

/* Settles the level and the size of a wrap, and gives the cipher. The shorter keys are refused. */
static int agree(exchange *x, const hd_strings *offer, hd_error *err)
{
    unsigned offered = 0;
    for (size_t i = 0; i < HD_COUNT(qops); i++)
        offered |= (unsigned)lists(value_of(offer, "qop") ?: "auth", qops[i]) << i;
    if (hd_protection_choose(&x->wanted, offered, &x->base.protection, err) < 0)
        return -1;
    int64_t buffer = USUAL_BUFFER;
    const char *maxbuf = value_of(offer, "maxbuf"), *ciphers = value_of(offer, "cipher");
    if (maxbuf && hd_parse_count(maxbuf, HD_DIGEST_OVERHEAD + 1, LARGEST_BUFFER, &buffer, err) < 0)
        return hd_fail(err, 0, NULL, "its DIGEST-MD5 challenge has no usable maxbuf");
    x->base.most_plain = buffer - HD_DIGEST_OVERHEAD;
    if (x->base.protection != HD_PRIVACY)
        return HD_NO_CIPHER;
    if (lists(ciphers, "3des") || lists(ciphers, "rc4"))
        return lists(ciphers, "3des") ? HD_3DES : HD_RC4;
    return hd_fail(err, 0, "ask the administrator to allow one of them in the daemon's Java",
                   "it offers neither 3des nor rc4 for privacy");
}

static int answer(exchange *x, const hd_strings *offer, hd_packet *response, hd_error *err)
{
    const char *nonce = value_of(offer, "nonce"), *realm = value_of(offer, "realm") ?: "";
    if (!nonce)
        return hd_fail(err, 0, NULL, "its DIGEST-MD5 challenge has no nonce");
    int cipher = agree(x, offer, err);
    if (cipher < 0)
        return -1;
    char own_nonce[41];
    hd_random_name(own_nonce, sizeof own_nonce);
    hd_md5 secret = session_secret(x, realm, nonce, own_nonce);
    if (x->base.protection != HD_AUTHENTICATION &&
        (!(x->sending = hd_digest_layer_new(secret.bytes, true, cipher, err)) ||
         !(x->receiving = hd_digest_layer_new(secret.bytes, false, cipher, err))))
        return -1;
    x->proof = hd_copy(prove(x, secret, "", nonce, own_nonce).text);
    HD_AUTO(strings) hd_strings parts = {0};
    if (value_of(offer, "charset"))
        hd_strings_add(&parts, "charset=utf-8");
    add_quoted(&parts, "username", x->user);
    add_quoted(&parts, "realm", realm);
    add_quoted(&parts, "nonce", nonce);
    add_quoted(&parts, "cnonce", own_nonce);
    add_quoted(&parts, "digest-uri", x->uri);
    hd_strings_take(&parts,
                    hd_format("nc=00000001,qop=%s,response=%s", qops[x->base.protection / 2],
                              prove(x, secret, "AUTHENTICATE", nonce, own_nonce).text));
    if (cipher != HD_NO_CIPHER)
        add_quoted(&parts, "cipher", cipher == HD_3DES ? "3des" : "rc4");
    HD_AUTO(text) char *text = hd_strings_join(&parts, ",");
    hd_put_bytes(response, hd_bytes_of(text));
    return 0;
}

static int digest_step(hd_mechanism *self, hd_bytes challenge, hd_packet *response, hd_error *err)
{
    exchange *x = (exchange *)self;
    /* The server speaks first. If its offer held no challenge, an empty answer asks for one. */
    if (!challenge.len && !x->proof)
        return 0;
    HD_AUTO(strings) hd_strings directives = {0};
    if (parse(challenge, &directives, err) < 0)
        return -1;
    if (!x->proof)
        return answer(x, &directives, response, err);
    if ((self->complete = hd_equal(value_of(&directives, "rspauth"), x->proof)))
        return 0;
    hd_fail(err, 0, "check the address in the configuration",
            "it cannot prove that it issued our token");
    err->cause = EACCES;
    return -1;
}

static int digest_wrap(hd_mechanism *self, hd_bytes plain, hd_packet *out, hd_error *err)
{
    return hd_digest_layer_wrap(((exchange *)self)->sending, plain, out, err);
}

static int digest_unwrap(hd_mechanism *self, hd_bytes wrapped, hd_packet *out, hd_error *err)
{
    return hd_digest_layer_unwrap(((exchange *)self)->receiving, wrapped, out, err);
}

static void digest_free(hd_mechanism *self)
{
    exchange *x = (exchange *)self;
    hd_digest_layer_free(x->sending);
    hd_digest_layer_free(x->receiving);
    explicit_bzero(x->password, strlen(x->password));
    free(x->password);
    free(x->user);
    free(x->uri);
    free(x->proof);
    free(x);
}

hd_mechanism *hd_digest_md5_login(const char *user, const char *password, const char *uri,
                                  const hd_protections *wanted, hd_error *err)
{
    if (hd_crypto_load(err) < 0)
        return NULL;
    exchange *x = HD_NEW(exchange);
    x->base = (hd_mechanism){digest_step, digest_wrap, digest_unwrap, digest_free};
    x->wanted = *wanted;
    x->user = hd_copy(user);
    x->password = hd_copy(password);
    x->uri = hd_copy(uri);
    return &x->base;
}

hd_mechanism *hd_digest_md5_new(const hd_token *token, const char *uri,
                                const hd_protections *wanted, hd_error *err)
{
    if (hd_crypto_load(err) < 0)
        return NULL;
    HD_AUTO(text) char *user = hd_base64(token->identifier.at, token->identifier.len);
    HD_AUTO(text) char *password = hd_base64(token->password.at, token->password.len);
    hd_mechanism *mechanism = hd_digest_md5_login(user, password, uri, wanted, err);
    explicit_bzero(password, strlen(password));
    return mechanism;
}
