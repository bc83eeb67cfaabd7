#include "hadoop/tokens.h"

#include <string.h>

#include "base/crypto.h"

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
