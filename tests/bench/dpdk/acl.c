/*
 * Judges frames with rte_acl. As in DPDK's l3fwd, IPv4 and IPv6 have contexts of their own. Each
 * context reads only those words of the key that one of its rules uses.
 */

#include <rte_acl.h>

#include "judge.h"

enum { IPV4, IPV6, FAMILIES };
/* The words of a key. An IPv4 address takes the first of its four. */
enum { PLACE, MACS, SOURCE = MACS + 3, DESTINATION = SOURCE + 4, WORDS = DESTINATION + 4 };
/* Rules with a MAC address are kept apart, so that the others' tries need not read those. */
enum { WITHOUT_MACS, WITH_MACS, GROUPS };

#define UNTAGGED 0xffff
#define VLAN_ID 0x0fff
/* With a limit, rte_acl starts from its largest tries, which are the fewest. */
#define LARGEST_CONTEXT (64 << 20)

struct key {
	uint8_t protocol;
	/* `PLACE` holds the port, then the VLAN. */
	rte_be32_t words[WORDS];
	rte_be16_t ports[2];
};

/* `AclRule` in the benchmark. Each pair is a value and its mask, or the ends of a range. */
struct rule {
	uint32_t words[WORDS][2];
	uint16_t ports[2][2];
	uint8_t protocol[2];
	bool families[FAMILIES];
	bool allows;
};

RTE_ACL_RULE_DEF(acl_rule, 1 + WORDS + 2);

struct acl {
	struct judge judge;
	struct rte_acl_ctx *contexts[FAMILIES][GROUPS];
	enum rte_acl_classify_alg method;
	bool allows_others;
};

/* Fills `key`, and returns the frame's family, or `FAMILIES` if it is not IP. */
static inline int read_key(struct key *key, int port, const uint8_t *frame)
{
	const unaligned_uint16_t *type = (const void *)(frame + 2 * RTE_ETHER_ADDR_LEN);
	uint32_t vlan = UNTAGGED;

	if (*type == RTE_BE16(RTE_ETHER_TYPE_VLAN)) {
		vlan = rte_be_to_cpu_16(type[1]) & VLAN_ID;
		type += 2;
	}
	key->words[PLACE] = rte_cpu_to_be_32(port << 16 | vlan);
	memcpy(&key->words[MACS], frame, 2 * RTE_ETHER_ADDR_LEN);
	if (*type == RTE_BE16(RTE_ETHER_TYPE_IPV4)) {
		const struct rte_ipv4_hdr *ip = (const void *)(type + 1);

		key->protocol = ip->next_proto_id;
		key->words[SOURCE] = ip->src_addr;
		key->words[DESTINATION] = ip->dst_addr;
		memcpy(key->ports, (const uint8_t *)ip + rte_ipv4_hdr_len(ip), sizeof(key->ports));
		return IPV4;
	}
	if (*type == RTE_BE16(RTE_ETHER_TYPE_IPV6)) {
		const struct rte_ipv6_hdr *ip = (const void *)(type + 1);

		key->protocol = ip->proto;
		memcpy(&key->words[SOURCE], &ip->src_addr, sizeof(ip->src_addr));
		memcpy(&key->words[DESTINATION], &ip->dst_addr, sizeof(ip->dst_addr));
		memcpy(key->ports, ip + 1, sizeof(key->ports));
		return IPV6;
	}
	return FAMILIES;
}

static void decide(struct judge *judge, int port, const uint8_t *const *frames, int count,
		   bool *passes)
{
	const struct acl *acl = (const void *)judge;
	struct key keys[LARGEST_BATCH];
	const uint8_t *inputs[FAMILIES + 1][LARGEST_BATCH];
	unsigned int counts[FAMILIES + 1] = { 0 };

	for (int index = 0; index < count; index++) {
		const int family = read_key(&keys[index], port, frames[index]);

		inputs[family][counts[family]++] = (const uint8_t *)&keys[index];
	}
	for (int family = 0; family < FAMILIES; family++) {
		uint32_t matches[GROUPS][LARGEST_BATCH];

		for (int group = 0; group < GROUPS; group++) {
			if (acl->contexts[family][group] != NULL && counts[family] > 0)
				rte_acl_classify_alg(acl->contexts[family][group], inputs[family],
						     matches[group], counts[family], 1, acl->method);
			else
				memset(matches[group], 0, sizeof(matches[group]));
		}
		for (unsigned int index = 0; index < counts[family]; index++) {
			const uint32_t first = RTE_MAX(matches[0][index], matches[1][index]);

			passes[(const struct key *)inputs[family][index] - keys] =
				(first & 1) | ((first == 0) & acl->allows_others);
		}
	}
}

static const char *use_method(struct judge *judge, unsigned int method)
{
	static const struct {
		enum rte_acl_classify_alg id;
		const char *name;
	} methods[] = {
		{ RTE_ACL_CLASSIFY_SSE, "SSE" },
		{ RTE_ACL_CLASSIFY_AVX2, "AVX2" },
		{ RTE_ACL_CLASSIFY_AVX512X16, "AVX512X16" },
		{ RTE_ACL_CLASSIFY_AVX512X32, "AVX512X32" },
	};
	struct acl *acl = (void *)judge;

	if (method >= RTE_DIM(methods) ||
	    rte_acl_set_ctx_classify(acl->contexts[IPV4][WITHOUT_MACS], methods[method].id) != 0)
		return NULL;
	acl->method = methods[method].id;
	return methods[method].name;
}

static bool belongs(const struct rule *rule, int family, int group)
{
	const bool has_mac = rule->words[MACS][1] != 0 || rule->words[MACS + 2][1] != 0;

	return rule->families[family] && has_mac == (group == WITH_MACS);
}

/* Each field's number is its place in a rule, and each input is the next four bytes read. */
static void add_field(struct rte_acl_config *config, int type, int size, int input, size_t offset)
{
	config->defs[config->num_fields] = (struct rte_acl_field_def){
		.type = type, .size = size, .field_index = config->num_fields,
		.input_index = input, .offset = offset,
	};
	config->num_fields++;
}

/* Builds the context for one family and group, unless it has no rule. */
static bool build(struct acl *acl, int socket, int family, int group, const struct rule *rules,
		  uint32_t count)
{
	static unsigned int next_context;
	struct rte_acl_config config = { .num_categories = 1, .max_size = LARGEST_CONTEXT };
	char name[RTE_ACL_NAMESIZE];
	struct rte_acl_param parameters = { .name = name, .socket_id = socket, .max_rule_num = count };
	struct rte_acl_ctx *context;
	bool is_used[WORDS] = { false }, has_rules = false;
	int input = 0;

	for (uint32_t index = 0; index < count; index++) {
		if (!belongs(&rules[index], family, group))
			continue;
		has_rules = true;
		for (int word = 0; word < WORDS; word++)
			is_used[word] |= rules[index].words[word][1] != 0;
	}
	if (!has_rules)
		return true;
	add_field(&config, RTE_ACL_FIELD_TYPE_BITMASK, 1, input++, offsetof(struct key, protocol));
	for (int word = 0; word < WORDS; word++)
		if (is_used[word])
			add_field(&config, RTE_ACL_FIELD_TYPE_BITMASK, 4, input++,
				  offsetof(struct key, words[word]));
	for (int end = 0; end < 2; end++)
		add_field(&config, RTE_ACL_FIELD_TYPE_RANGE, 2, input, offsetof(struct key, ports[end]));

	snprintf(name, sizeof(name), "rules%u", next_context++);
	parameters.rule_size = RTE_ACL_RULE_SZ(config.num_fields);
	context = acl->contexts[family][group] = rte_acl_create(&parameters);
	if (context == NULL)
		return false;
	for (uint32_t index = 0; index < count; index++) {
		const struct rule *rule = &rules[index];
		/* Of two matches the greater is the earlier rule's, and its low bit is the action. */
		struct acl_rule made = { .data = { .category_mask = 1, .priority = count - index,
						   .userdata = (count - index) << 1 | rule->allows } };
		struct rte_acl_field *field = made.field;

		if (!belongs(rule, family, group))
			continue;
		field->value.u8 = rule->protocol[0];
		field++->mask_range.u8 = rule->protocol[1];
		for (int word = 0; word < WORDS; word++) {
			if (!is_used[word])
				continue;
			field->value.u32 = rule->words[word][0];
			field++->mask_range.u32 = rule->words[word][1];
		}
		for (int end = 0; end < 2; end++) {
			field->value.u16 = rule->ports[end][0];
			field++->mask_range.u16 = rule->ports[end][1];
		}
		if (rte_acl_add_rules(context, (const void *)&made, 1) != 0)
			return false;
	}
	return rte_acl_build(context, &config) == 0;
}

/* The first of `rules` that matches decides. Returns null if DPDK refuses them. */
struct judge *shim_acl(int socket, const struct rule *rules, uint32_t count, bool allows_others)
{
	struct acl *acl = rte_zmalloc_socket(NULL, sizeof(*acl), 0, socket);
	bool is_built = true;

	if (acl == NULL)
		return NULL;
	acl->judge = (struct judge){ decide, use_method };
	acl->allows_others = allows_others;
	for (int family = 0; family < FAMILIES; family++)
		for (int group = 0; group < GROUPS; group++)
			is_built = is_built && build(acl, socket, family, group, rules, count);
	return finished(acl, is_built);
}
