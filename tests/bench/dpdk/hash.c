/*
 * Passes the frames of known TCP connections, with rte_hash's bulk look-up. A SYN on port 0 makes
 * one known. Nothing is written for a later frame: there are no states and no time-outs.
 */

#include <nmmintrin.h>

#include <rte_hash.h>
#include <rte_tcp.h>

#include "judge.h"

/* The client's end comes first, so both directions share an entry. 16 bytes compare in one step. */
struct key {
	uint64_t hosts;
	uint64_t ports_and_protocol;
};

struct hash {
	struct judge judge;
	struct rte_hash *table;
};

static uint32_t signature(const void *bytes, __rte_unused uint32_t len, uint32_t seed)
{
	const struct key *key = bytes;

	return _mm_crc32_u64(_mm_crc32_u64(seed, key->hosts), key->ports_and_protocol);
}

static inline const struct rte_tcp_hdr *transport(const struct rte_ipv4_hdr *ip)
{
	return (const void *)((const uint8_t *)ip + rte_ipv4_hdr_len(ip));
}

static inline struct key key_of(const struct rte_ipv4_hdr *ip, int port)
{
	uint64_t hosts;
	uint32_t ports;

	memcpy(&hosts, &ip->src_addr, sizeof(hosts));
	memcpy(&ports, transport(ip), sizeof(ports));
	if (port != 0) {
		hosts = hosts << 32 | hosts >> 32;
		ports = ports << 16 | ports >> 16;
	}
	return (struct key){ hosts, ports | (uint64_t)ip->next_proto_id << 32 };
}

static bool opens(const struct rte_ipv4_hdr *ip)
{
	return ip != NULL && ip->next_proto_id == IPPROTO_TCP &&
	       transport(ip)->tcp_flags == RTE_TCP_SYN_FLAG;
}

static void decide(struct judge *judge, int port, const uint8_t *const *frames, int count,
		   bool *passes)
{
	const struct hash *hash = (const void *)judge;
	struct key keys[LARGEST_BATCH];
	const void *pointers[LARGEST_BATCH];
	hash_sig_t signatures[LARGEST_BATCH];
	int32_t positions[LARGEST_BATCH];

	for (int index = 0; index < count; index++) {
		const struct rte_ipv4_hdr *ip = plain_ipv4(frames[index]);

		keys[index] = ip != NULL ? key_of(ip, port) : (struct key){ 0, 0 };
		pointers[index] = &keys[index];
		signatures[index] = signature(&keys[index], sizeof(struct key), 0);
	}
	rte_hash_lookup_with_hash_bulk(hash->table, pointers, signatures, count, positions);
	for (int index = 0; index < count; index++) {
		passes[index] = positions[index] >= 0;
		if (unlikely(port == 0 && !passes[index]) && opens(plain_ipv4(frames[index])))
			passes[index] = rte_hash_add_key(hash->table, pointers[index]) >= 0;
	}
}

static const char *use_method(__rte_unused struct judge *judge, unsigned int method)
{
	return method == 0 ? "CRC32" : NULL;
}

/* Returns null if DPDK has no room for so many `connections`. */
struct judge *shim_hash(int socket, uint32_t connections)
{
	static unsigned int next_table;
	char name[RTE_HASH_NAMESIZE];
	/* With this much room, nearly every key is in its first bucket. */
	const struct rte_hash_parameters parameters = {
		.name = name, .entries = connections + connections / 4, .key_len = sizeof(struct key),
		.hash_func = signature, .socket_id = socket,
	};
	struct hash *hash = rte_zmalloc_socket(NULL, sizeof(*hash), 0, socket);

	if (hash == NULL)
		return NULL;
	hash->judge = (struct judge){ decide, use_method };
	snprintf(name, sizeof(name), "connections%u", next_table++);
	hash->table = rte_hash_create(&parameters);
	return finished(hash, hash->table != NULL);
}
