#include "hadoop/security/tokens.h"

#include <string.h>

#include "base/crypto.h"
#include "base/text.h"

hd_token *hd_token_copy(const hd_token *token)
{
    HD_AUTO(packet) hd_packet packed = {0};
    hd_put_token(&packed, token);
    hd_token *copy = hd_alloc(sizeof *copy + packed.len, 1);
    hd_take_token(&(hd_bytes){memcpy(copy + 1, packed.at, packed.len), packed.len}, copy);
    return copy;
}

bool hd_take_token(hd_bytes *in, hd_token *token)
{
    return hd_take_sized(in, &token->identifier) && hd_take_sized(in, &token->password) &&
           hd_take_sized(in, &token->kind) && hd_take_sized(in, &token->service);
}

void hd_put_token(hd_packet *out, const hd_token *token)
{
    hd_put_sized(out, token->identifier);
    hd_put_sized(out, token->password);
    hd_put_sized(out, token->kind);
    hd_put_sized(out, token->service);
}

char *hd_token_for_url(const hd_token *token, hd_error *err)
{
    if (hd_crypto_load(err) < 0)
        return NULL;
    HD_AUTO(packet) hd_packet packed = {0};
    hd_put_token(&packed, token);
    char *text = hd_base64(packed.at, packed.len);
    for (char *at = text; *at; at++)
        *at = *at == '+' ? '-' : *at == '/' ? '_' : *at;
    *strchrnul(text, '=') = '\0';
    return text;
}

hd_token *hd_token_from_url(const char *text, hd_error *err)
{
    if (hd_crypto_load(err) < 0)
        return NULL;
    size_t len;
    HD_AUTO(memory) unsigned char *bytes = hd_base64url_decode(text, &len);
    hd_token token;
    if (bytes && hd_take_token(&(hd_bytes){bytes, len}, &token))
        return hd_token_copy(&token);
    hd_fail(err, 0, NULL, "the token is malformed");
    return NULL;
}

/* A version of 0; the owner, the renewer and the real user; then the two times. */
bool hd_token_life(const hd_token *token, int64_t *issued_ms, int64_t *max_ms)
{
    hd_bytes in = token->identifier, name;
    uint64_t version, issued, max;
    if (!hd_take_number(&in, 1, &version) || version != 0 || !hd_take_sized(&in, &name) ||
        !hd_take_sized(&in, &name) || !hd_take_sized(&in, &name) || !hd_take_vint(&in, &issued) ||
        !hd_take_vint(&in, &max) || max > INT64_MAX || issued >= max)
        return false;
    *issued_ms = (int64_t)issued;
    *max_ms = (int64_t)max;
    return true;
}
