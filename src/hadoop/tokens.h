#ifndef HD_HADOOP_TOKENS_H
#define HD_HADOOP_TOKENS_H
#include <stddef.h>

#include "base/error.h"
#include "base/memory.h"

typedef struct {
    const unsigned char *at;
    size_t len;
} hd_bytes;

/* A delegation token. Its parts are borrowed from the bytes that it was read from. */
typedef struct {
    hd_bytes identifier, password, kind, service;
} hd_token;

typedef struct {
    hd_token *items; /* the caller frees */
    size_t count;
} hd_tokens;

static inline void hd_drop_tokens(hd_tokens *tokens)
{
    free(tokens->items);
}

/* Reads the content of a token file, in either of Hadoop's two formats. */
int hd_tokens_parse(const void *bytes, size_t len, hd_tokens *tokens, hd_error *err);

/* The token as WebHDFS takes it in a query. It is a credential. The caller frees. */
char *hd_token_for_url(const hd_token *token, hd_error *err);

#endif
