#include "hadoop/tokens.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/crypto.h"

#define MAGIC "HDTS"
enum { WRITABLE_FORMAT = 0, PROTOBUF_FORMAT = 1 };

/* Each take_ moves past what it reads, and is false if the input does not hold it. */

static bool take_bytes(hd_bytes *in, uint64_t len, hd_bytes *taken)
{
    if (len > in->len)
        return false;
    *taken = (hd_bytes){in->at, len};
    in->at += len;
    in->len -= len;
    return true;
}

/* Hadoop's own integer: a byte up to 127, or one that announces 1 to 8 big-endian bytes by
 * counting down from 0x8f. The other first bytes start negative numbers, which no length is. */
static bool take_vint(hd_bytes *in, uint64_t *value)
{
    hd_bytes first, rest;
    if (!take_bytes(in, 1, &first))
        return false;
    *value = first.at[0];
    if (*value < 0x80)
        return true;
    if (*value < 0x88 || *value > 0x8f || !take_bytes(in, 0x90 - *value, &rest))
        return false;
    *value = 0;
    for (size_t i = 0; i < rest.len; i++)
        *value = *value << 8 | rest.at[i];
    return true;
}

static bool take_varint(hd_bytes *in, uint64_t *value)
{
    *value = 0;
    hd_bytes byte;
    for (int shift = 0; shift < 64 && take_bytes(in, 1, &byte); shift += 7) {
        *value |= (uint64_t)(byte.at[0] & 0x7f) << shift;
        if (byte.at[0] < 0x80)
            return true;
    }
    return false;
}

static bool take_sized(hd_bytes *in, bool take_size(hd_bytes *, uint64_t *), hd_bytes *taken)
{
    uint64_t len;
    return take_size(in, &len) && take_bytes(in, len, taken);
}

static void add(hd_tokens *tokens, const hd_bytes parts[4])
{
    tokens->items = hd_resize(tokens->items, tokens->count + 1, sizeof(hd_token));
    tokens->items[tokens->count++] = (hd_token){parts[0], parts[1], parts[2], parts[3]};
}

/* A count, then for each token an alias and its four parts. Secret keys follow, unread. */
static bool take_writable(hd_bytes *in, hd_tokens *tokens)
{
    uint64_t count;
    if (!take_vint(in, &count))
        return false;
    while (count-- > 0) {
        hd_bytes parts[5];
        for (size_t i = 0; i < HD_COUNT(parts); i++)
            if (!take_sized(in, take_vint, &parts[i]))
                return false;
        add(tokens, parts + 1);
    }
    return true;
}

/* In the messages of a token file, every field is of the kind that has a length. */
static bool take_field(hd_bytes *in, uint64_t *number, hd_bytes *content)
{
    uint64_t tag;
    if (!take_varint(in, &tag) || (tag & 7) != 2)
        return false;
    *number = tag >> 3;
    return take_sized(in, take_varint, content);
}

/* Stores field N of a message in fields[N - 1]. */
static bool read_message(hd_bytes in, hd_bytes fields[4])
{
    while (in.len) {
        uint64_t number;
        hd_bytes content;
        if (!take_field(&in, &number, &content))
            return false;
        if (number >= 1 && number <= 4)
            fields[number - 1] = content;
    }
    return true;
}

/* CredentialsProto, whose field 1 repeats, and has an alias and then a TokenProto. */
static bool take_protobuf(hd_bytes *in, hd_tokens *tokens)
{
    hd_bytes credentials;
    if (!take_sized(in, take_varint, &credentials))
        return false;
    while (credentials.len) {
        uint64_t number;
        hd_bytes content, pair[4] = {0}, parts[4] = {0};
        if (!take_field(&credentials, &number, &content))
            return false;
        if (number != 1)
            continue;
        if (!read_message(content, pair) || !read_message(pair[1], parts))
            return false;
        add(tokens, parts);
    }
    return true;
}

int hd_tokens_parse(const void *bytes, size_t len, hd_tokens *tokens, hd_error *err)
{
    *tokens = (hd_tokens){0};
    hd_bytes in = {bytes, len}, header;
    if (!take_bytes(&in, strlen(MAGIC) + 1, &header) ||
        memcmp(header.at, MAGIC, strlen(MAGIC)) != 0)
        return hd_refuse(err, NULL, "it is not a Hadoop token file");
    int format = header.at[strlen(MAGIC)];
    if (format != WRITABLE_FORMAT && format != PROTOBUF_FORMAT)
        return hd_refuse(err, NULL, "its format, %d, is unknown", format);
    if (format == WRITABLE_FORMAT ? take_writable(&in, tokens) : take_protobuf(&in, tokens))
        return 0;
    free(tokens->items);
    *tokens = (hd_tokens){0};
    return hd_refuse(err, NULL, "it is damaged or cut short");
}

static void put_sized(FILE *out, hd_bytes part)
{
    int count = 0;
    for (size_t rest = part.len > 127 ? part.len : 0; rest; rest >>= 8)
        count++;
    fputc(count ? 0x90 - count : (int)part.len, out);
    while (count-- > 0)
        fputc((int)(part.len >> count * 8 & 0xff), out);
    if (part.len)
        fwrite(part.at, 1, part.len, out);
}

char *hd_token_for_url(const hd_token *token, hd_error *err)
{
    if (hd_crypto_load(err) < 0)
        return NULL;
    HD_AUTO(text) char *writable = NULL;
    size_t len = 0;
    FILE *out = hd_must(open_memstream(&writable, &len));
    put_sized(out, token->identifier);
    put_sized(out, token->password);
    put_sized(out, token->kind);
    put_sized(out, token->service);
    fclose(out);
    char *text = hd_base64(writable, len);
    for (char *at = text; *at; at++)
        *at = *at == '+' ? '-' : *at == '/' ? '_' : *at;
    *strchrnul(text, '=') = '\0';
    return text;
}
