#ifndef HD_CLIENT_INTERPRETER_H
#define HD_CLIENT_INTERPRETER_H
#include "base/text.h"

/* What a command or a script says of the Python or the shell that runs it. */

/* "python", "python3.13t" and the like. */
bool hd_interpreter_is_python(const char *program);

/* Which word is the script that a command gives to Python, sh or bash. 0 if there is none. */
size_t hd_interpreter_script_index(const hd_strings *command);

/* Adds the Python that a file's #! line names by its path, and any argument on that line. */
bool hd_interpreter_read_python_line(const char *file, hd_strings *words);

#endif
