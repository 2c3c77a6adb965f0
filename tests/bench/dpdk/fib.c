/* Drops the frames whose IPv4 source is in a set, with rte_fib's DIR-24-8. */

#include <rte_fib.h>

#include "judge.h"

enum { ABSENT, PRESENT };
/* One-byte entries reach 127 tables for prefixes beyond /24, which is too few for a real set. */
#define SECOND_LEVEL_TABLES 32767

/* `FibPrefix` in the benchmark. */
struct prefix {
	uint32_t address;
	uint8_t length;
};

struct fib {
	struct judge judge;
	struct rte_fib *table;
};

static void decide(struct judge *judge, __rte_unused int port, const uint8_t *const *frames,
		   int count, bool *passes)
{
	const struct fib *fib = (const void *)judge;
	uint32_t sources[LARGEST_BATCH];
	uint64_t hops[LARGEST_BATCH];

	for (int index = 0; index < count; index++) {
		const struct rte_ipv4_hdr *ip = plain_ipv4(frames[index]);

		sources[index] = ip != NULL ? rte_be_to_cpu_32(ip->src_addr) : 0;
	}
	rte_fib_lookup_bulk(fib->table, sources, hops, count);
	for (int index = 0; index < count; index++)
		passes[index] = hops[index] == ABSENT;
}

static const char *use_method(struct judge *judge, unsigned int method)
{
	static const struct {
		enum rte_fib_lookup_type id;
		const char *name;
	} methods[] = {
		{ RTE_FIB_LOOKUP_DIR24_8_SCALAR_MACRO, "scalar" },
		{ RTE_FIB_LOOKUP_DIR24_8_VECTOR_AVX512, "AVX-512" },
	};
	const struct fib *fib = (const void *)judge;

	if (method >= RTE_DIM(methods) || rte_fib_select_lookup(fib->table, methods[method].id) != 0)
		return NULL;
	return methods[method].name;
}

/* Returns null if DPDK refuses the prefixes. */
struct judge *shim_fib(int socket, const struct prefix *prefixes, uint32_t count)
{
	static unsigned int next_table;
	struct rte_fib_conf config = {
		.type = RTE_FIB_DIR24_8, .default_nh = ABSENT, .max_routes = count,
		.dir24_8 = { .nh_sz = RTE_FIB_DIR24_8_2B, .num_tbl8 = SECOND_LEVEL_TABLES },
	};
	struct fib *fib = rte_zmalloc_socket(NULL, sizeof(*fib), 0, socket);
	char name[16];
	bool is_built;

	if (fib == NULL)
		return NULL;
	fib->judge = (struct judge){ decide, use_method };
	snprintf(name, sizeof(name), "set%u", next_table++);
	fib->table = rte_fib_create(name, socket, &config);
	is_built = fib->table != NULL;
	for (const struct prefix *it = prefixes; is_built && it < prefixes + count; it++)
		is_built = rte_fib_add(fib->table, it->address, it->length, PRESENT) == 0;
	return finished(fib, is_built);
}
