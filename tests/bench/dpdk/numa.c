/*
 * The EAL links to libnuma, whose static library cannot go into a shared one. It uses it only to
 * place the huge pages that it maps itself, and here it maps none.
 */

#include <stdlib.h>

#define NEVER_CALLED(name) \
	void name(void) \
	{ \
		abort(); \
	}

/* Told that there is no NUMA, the EAL calls none of the others. */
int numa_available(void)
{
	return -1;
}

NEVER_CALLED(numa_allocate_nodemask)
NEVER_CALLED(numa_bitmask_free)
NEVER_CALLED(numa_set_localalloc)
NEVER_CALLED(numa_set_preferred)
NEVER_CALLED(get_mempolicy)
NEVER_CALLED(set_mempolicy)
