/*
 * Runs DPDK's unchanged ixgbe routines on registers and rings in plain memory.
 *
 * Everything that they touch per frame lies in an arena that the benchmark supplies, so that DPDK
 * has the same page size as Ringfence. An address in it is its own IOVA.
 */

#include <sched.h>

#include <ethdev_driver.h>
#include <rte_eal.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>

#include "capture.h"
#include "ixgbe_ethdev.h"
#include "ixgbe_rxtx.h"
#include "judge.h"

#define PORTS 2
/* testpmd's default. */
#define POOL_CACHE 250
#define NAME_LEN 24

/* What a port points to. */
struct port_state {
	struct rte_eth_dev_data data;
	struct ixgbe_adapter adapter;
	void *receive_queue, *transmit_queue;
};

struct forwarder {
	struct rte_eth_dev ports[PORTS];
	struct port_state states[PORTS];
	uint16_t batch;
	/* The first of its two places in `rte_eth_fp_ops`, once it may recycle. */
	uint16_t first_id;
	bool recycles;
	struct rte_eth_recycle_rxq_info refills[PORTS];
	uint64_t recycled;
	/* Without one, every frame passes. */
	struct judge *judge;
	/* With one, every frame is also written out. */
	struct capture *capture;
};

/* Starts the EAL and gives it the arena. Returns the arena's socket id, or -1. */
int shim_start(char *arena, size_t len)
{
	static char *arguments[] = {
		"ringfence-bench", "--no-huge", "--no-pci", "--no-shconf", "--no-telemetry",
		"-m", "16", "--log-level", "error",
		/* Otherwise the look-ups may not use AVX-512. */
		"--force-max-simd-bitwidth", "512",
	};
	const size_t pages = len / RTE_PGSIZE_2M;
	rte_iova_t iovas[pages];
	rte_cpuset_t cpus;

	for (size_t page = 0; page < pages; page++)
		iovas[page] = (uintptr_t)arena + page * RTE_PGSIZE_2M;
	/* The EAL pins its caller, and later threads would inherit that. */
	if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0 ||
	    rte_eal_init(RTE_DIM(arguments), arguments) < 0 ||
	    sched_setaffinity(0, sizeof(cpus), &cpus) != 0 ||
	    rte_malloc_heap_create("arena") != 0 ||
	    rte_malloc_heap_memory_add("arena", arena, len, iovas, pages, RTE_PGSIZE_2M) != 0)
		return -1;
	return rte_malloc_heap_get_socket("arena");
}

/* The receive set-up asks which offloads the port has. None is wanted. */
static int describe_port(__rte_unused struct rte_eth_dev *port, struct rte_eth_dev_info *info)
{
	info->rx_offload_capa = 0;
	return 0;
}

/* What probing and configuring an 82599 would have left, with one queue each way. */
static void make_port(struct rte_eth_dev *port, struct port_state *state, uint8_t *registers,
		      uint16_t mtu)
{
	static const struct eth_dev_ops operations = { .dev_infos_get = describe_port };
	static uint16_t next_id;
	struct rte_eth_dev_data *data = &state->data;
	struct ixgbe_adapter *adapter = &state->adapter;

	adapter->hw.hw_addr = registers;
	adapter->hw.mac.type = ixgbe_mac_82599EB;
	adapter->rx_bulk_alloc_allowed = true;
	adapter->rx_vec_allowed = true;
	data->dev_private = adapter;
	data->port_id = next_id++;
	data->mtu = mtu;
	data->nb_rx_queues = data->nb_tx_queues = 1;
	data->rx_queues = &state->receive_queue;
	data->tx_queues = &state->transmit_queue;
	port->data = data;
	port->dev_ops = &operations;
}

static bool start_port(struct rte_eth_dev *port, int socket, uint16_t ring, struct rte_mempool *pool)
{
	const struct rte_eth_rxconf receive = { .rx_free_thresh = 32, .rx_drop_en = 1 };
	const struct rte_eth_txconf transmit = { .offloads = 0 };

	if (ixgbe_dev_rx_queue_setup(port, 0, ring, socket, &receive, pool) != 0 ||
	    ixgbe_dev_tx_queue_setup(port, 0, ring, socket, &transmit) != 0 ||
	    ixgbe_dev_rx_init(port) != 0)
		return false;
	ixgbe_dev_tx_init(port);
	return ixgbe_dev_rx_queue_start(port, 0) == 0 && ixgbe_dev_tx_queue_start(port, 0) == 0;
}

/* DPDK falls back to its scalar routines silently, which would flatter us. */
static bool is_vectorised(const struct rte_eth_dev *port)
{
	return port->rx_pkt_burst == ixgbe_recv_pkts_vec &&
	       port->tx_pkt_burst != ixgbe_xmit_pkts &&
	       port->tx_pkt_burst != ixgbe_xmit_pkts_simple;
}

/*
 * Sets up two ports. DPDK's vector transmit routine takes no chains, so `buffer` must hold the
 * `longest` frame. Returns null, or what went wrong.
 */
const char *shim_open(struct forwarder **opened, int socket, uint8_t *const registers[PORTS],
		      uint16_t ring, uint16_t buffer, uint16_t longest, uint16_t batch)
{
	static unsigned int next_pool;
	struct forwarder *forwarder = rte_zmalloc_socket(NULL, sizeof(*forwarder), 0, socket);
	const unsigned int buffers = 2 * PORTS * ring + 2 * POOL_CACHE;
	char name[NAME_LEN];
	struct rte_mempool *pool;

	*opened = forwarder;
	if (batch > LARGEST_BATCH)
		return "the batch is too large";
	snprintf(name, sizeof(name), "frames%u", next_pool++);
	pool = rte_pktmbuf_pool_create(name, buffers, POOL_CACHE, 0,
				       buffer + RTE_PKTMBUF_HEADROOM, socket);
	if (forwarder == NULL || pool == NULL)
		return "the arena is too small";
	forwarder->batch = batch;
	for (int index = 0; index < PORTS; index++) {
		struct rte_eth_dev *port = &forwarder->ports[index];

		make_port(port, &forwarder->states[index], registers[index],
			  longest - RTE_ETHER_HDR_LEN);
		if (!start_port(port, socket, ring, pool))
			return "a queue did not start";
		if (!is_vectorised(port))
			return "the vector routines were not chosen";
	}
	return NULL;
}

/* Lets `rte_eth_recycle_mbufs` find the queues, as starting a port would. Returns as above. */
const char *shim_offer_recycling(struct forwarder *forwarder)
{
	static uint16_t next_id;

	if (next_id + PORTS > RTE_MAX_ETHPORTS)
		return "too many cases recycle buffers";
	forwarder->first_id = next_id;
	for (int index = 0; index < PORTS; index++) {
		struct rte_eth_dev *port = &forwarder->ports[index];
		struct rte_eth_fp_ops *operations = &rte_eth_fp_ops[next_id++];
		struct ixgbe_tx_queue *queue = port->data->tx_queues[0];

		/* The recycling routine is faster with this, though the driver has no way to ask for it. */
		queue->offloads |= RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
		operations->rxq.data = port->data->rx_queues;
		operations->txq.data = port->data->tx_queues;
		operations->recycle_tx_mbufs_reuse = port->recycle_tx_mbufs_reuse;
		operations->recycle_rx_descriptors_refill = port->recycle_rx_descriptors_refill;
		ixgbe_recycle_rxq_info_get(port, 0, &forwarder->refills[index]);
	}
	return NULL;
}

void shim_recycle(struct forwarder *forwarder, bool recycles)
{
	forwarder->recycles = recycles;
}

/* How many buffers have gone from a transmit ring straight to a receive ring. */
uint64_t shim_recycled(const struct forwarder *forwarder)
{
	return forwarder->recycled;
}

void shim_filter(struct forwarder *forwarder, struct judge *judge)
{
	forwarder->judge = judge;
}

/* Has every frame of up to `longest` bytes written out, and says whether that could start. */
bool shim_capture(struct forwarder *forwarder, int socket, uint16_t longest)
{
	forwarder->capture = capture_open(socket, longest);
	return forwarder->capture != NULL;
}

/* How many frames it has written out. */
uint64_t shim_captured(struct forwarder *forwarder)
{
	return capture_finish(forwarder->capture);
}

/* Frees the frames that `judge` refuses and closes the gaps. Returns how many are left. */
static int sift(struct judge *judge, int port, struct rte_mbuf **frames, int count)
{
	const uint8_t *bytes[LARGEST_BATCH];
	struct rte_mbuf *refused[LARGEST_BATCH];
	bool passes[LARGEST_BATCH];
	int kept = 0;

	for (int index = 0; index < count; index++) {
		bytes[index] = rte_pktmbuf_mtod(frames[index], const uint8_t *);
		rte_prefetch0(bytes[index]);
		passes[index] = false;
	}
	judge->decide(judge, port, bytes, count, passes);
	/* No branch depends on a verdict, since none could be predicted. */
	for (int index = 0; index < count; index++) {
		refused[index - kept] = frames[kept] = frames[index];
		kept += passes[index];
	}
	/* The driver gives each frame one buffer of one pool, so they can go back unexamined. */
	if (kept < count)
		rte_mempool_put_bulk(refused[0]->pool, (void **)refused, count - kept);
	return kept;
}

/*
 * One batch each way, as testpmd's io and recycle_mbufs modes do it. Returns how many frames were
 * received.
 */
unsigned int shim_poll(struct forwarder *forwarder)
{
	const uint16_t batch = forwarder->batch;
	/* The vector routine receives nothing if it is asked for fewer. */
	const uint16_t wanted = RTE_MAX(batch, RTE_IXGBE_DESCS_PER_LOOP);
	struct rte_mbuf *frames[LARGEST_BATCH];
	unsigned int received = 0;

	for (int index = 0; index < PORTS; index++) {
		struct rte_eth_dev *from = &forwarder->ports[index];
		struct rte_eth_dev *to = &forwarder->ports[index ^ 1];
		int count;

		if (forwarder->recycles)
			forwarder->recycled += rte_eth_recycle_mbufs(
				forwarder->first_id + index, 0, forwarder->first_id + (index ^ 1), 0,
				&forwarder->refills[index]);
		count = from->rx_pkt_burst(from->data->rx_queues[0], frames, wanted);
		received += count;
		if (forwarder->judge != NULL && count > 0)
			count = sift(forwarder->judge, index, frames, count);
		if (forwarder->capture != NULL && count > 0)
			capture_add(forwarder->capture, index, frames, count);
		for (int first = 0; first < count; first += batch)
			to->tx_pkt_burst(to->data->tx_queues[0], &frames[first],
					 RTE_MIN(batch, count - first));
	}
	return received;
}

const char *shim_use_method(struct forwarder *forwarder, unsigned int method)
{
	if (forwarder->capture != NULL)
		return capture_use_method(forwarder->capture, method);
	return forwarder->judge->use_method(forwarder->judge, method);
}
