#ifndef HD_CLI_TABLE_H
#define HD_CLI_TABLE_H
#include "base/text.h"

/* Prints cells, given row by row, in aligned columns on stdout. */
void hd_table_print(const hd_strings *cells, size_t columns, const char *indent);

#endif
