/* Writes every frame to /dev/null with `rte_pcapng`, on the core that forwards it. */

#include <fcntl.h>

#include <bus_driver.h>
#include <dev_driver.h>
#include <ethdev_driver.h>
#include <rte_pcapng.h>

#include "capture.h"
#include "judge.h"

#define NAME_LEN 24
/* With one more batch, this still fits one `writev`. */
#define MOST_WAITING 960

static const struct {
	unsigned int frames;
	const char *name;
} METHODS[] = {
	{ 1, "a write for each batch" },
	{ 64, "64 frames a write" },
	{ 128, "128 frames a write" },
	{ 256, "256 frames a write" },
	{ 448, "448 frames a write" },
	{ MOST_WAITING, "960 frames a write" },
};

struct capture {
	rte_pcapng_t *file;
	struct rte_mempool *pool;
	unsigned int waiting, enough;
	uint64_t written;
	struct rte_mbuf *copies[MOST_WAITING + LARGEST_BATCH];
};

static int describe_port(__rte_unused struct rte_eth_dev *port,
			 __rte_unused struct rte_eth_dev_info *info)
{
	return 0;
}

/* The library writes frames only of ports that it could ask for their name and address. */
static bool add_port(rte_pcapng_t *file, uint16_t id)
{
	static const struct eth_dev_ops operations = { .dev_infos_get = describe_port };
	static const struct rte_bus bus = { .name = "memory" };
	static const struct rte_driver driver = { .name = "ixgbe" };
	static struct rte_device device = { .name = "82599", .bus = &bus, .driver = &driver };
	static struct rte_ether_addr address;
	static struct rte_eth_dev_data data = { .mac_addrs = &address };
	struct rte_eth_dev *port = &rte_eth_devices[id];

	port->state = RTE_ETH_DEV_ATTACHED;
	port->data = &data;
	port->device = &device;
	port->dev_ops = &operations;
	return rte_pcapng_add_interface(file, id, "port", NULL, NULL) >= 0;
}

struct capture *capture_open(int socket, uint16_t longest)
{
	static unsigned int next_pool;
	struct capture *capture = rte_zmalloc_socket(NULL, sizeof(*capture), 0, socket);
	const unsigned int cache = RTE_MEMPOOL_CACHE_MAX_SIZE;
	char name[NAME_LEN];

	if (capture == NULL)
		return NULL;
	snprintf(name, sizeof(name), "copies%u", next_pool++);
	/* No larger than it must be, so that the copies stay in the core's caches. */
	capture->pool = rte_pktmbuf_pool_create(name, RTE_DIM(capture->copies) + 2 * cache, cache, 0,
						rte_pcapng_mbuf_size(longest), socket);
	capture->file = rte_pcapng_fdopen(open("/dev/null", O_WRONLY), NULL, NULL, NULL, NULL);
	capture->enough = METHODS[0].frames;
	if (capture->pool != NULL && capture->file != NULL && add_port(capture->file, 0) &&
	    add_port(capture->file, 1))
		return capture;
	rte_free(capture);
	return NULL;
}

uint64_t capture_finish(struct capture *capture)
{
	if (rte_pcapng_write_packets(capture->file, capture->copies, capture->waiting) > 0)
		capture->written += capture->waiting;
	rte_pktmbuf_free_bulk(capture->copies, capture->waiting);
	capture->waiting = 0;
	return capture->written;
}

void capture_add(struct capture *capture, int port, struct rte_mbuf *const *frames, int count)
{
	for (int index = 0; index < count; index++)
		rte_prefetch0(rte_pktmbuf_mtod(frames[index], const void *));
	for (int index = 0; index < count; index++) {
		struct rte_mbuf *copy = rte_pcapng_copy(port, 0, frames[index], capture->pool,
							UINT32_MAX, RTE_PCAPNG_DIRECTION_IN, NULL);

		if (copy != NULL)
			capture->copies[capture->waiting++] = copy;
	}
	if (capture->waiting >= capture->enough)
		capture_finish(capture);
}

const char *capture_use_method(struct capture *capture, unsigned int method)
{
	if (method >= RTE_DIM(METHODS))
		return NULL;
	capture->enough = METHODS[method].frames;
	return METHODS[method].name;
}
