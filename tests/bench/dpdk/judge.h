/* What the forwarding loop asks of a look-up library. */

#ifndef JUDGE_H
#define JUDGE_H

#include <stdbool.h>
#include <stdint.h>

#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_malloc.h>

#define LARGEST_BATCH 64

struct judge {
	/* Says which of `count` frames from `port` pass. All of `passes` starts false. */
	void (*decide)(struct judge *judge, int port, const uint8_t *const *frames, int count,
		       bool *passes);
	/* Changes to a method. Returns its name, or null if there is none such on this CPU. */
	const char *(*use_method)(struct judge *judge, unsigned int method);
};

/* Returns the judge that starts `block`, or frees the block if it could not be built. */
static inline struct judge *finished(void *block, bool is_built)
{
	if (is_built)
		return block;
	rte_free(block);
	return NULL;
}

/* The IPv4 header of an untagged frame, or null. */
static inline const struct rte_ipv4_hdr *plain_ipv4(const uint8_t *frame)
{
	const struct rte_ether_hdr *ethernet = (const void *)frame;

	return ethernet->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4) ? (const void *)(ethernet + 1)
								     : NULL;
}

#endif
