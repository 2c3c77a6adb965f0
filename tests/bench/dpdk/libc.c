/* Debian 13's libraries call these, which the C library of Debian 12 lacks. */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#if !__GLIBC_PREREQ(2, 38)

/* They differ from the older functions only in reading binary numbers. */
#define CONVERSION(type, name) \
	type __isoc23_##name(const char *text, char **end, int base) \
	{ \
		return name(text, end, base); \
	}
#define SCAN(type, name) \
	int __isoc23_##name(type input, const char *format, ...) \
	{ \
		va_list places; \
		int filled; \
		va_start(places, format); \
		filled = v##name(input, format, places); \
		va_end(places); \
		return filled; \
	}

CONVERSION(long, strtol)
CONVERSION(unsigned long, strtoul)
CONVERSION(unsigned long long, strtoull)
SCAN(FILE *, fscanf)
SCAN(const char *, sscanf)

#endif
