/* What the forwarding loop asks of `rte_pcapng`. */

#ifndef CAPTURE_H
#define CAPTURE_H

#include <rte_mbuf.h>

struct capture;

/* For two ports and frames of up to `longest` bytes. Returns null if it cannot start. */
struct capture *capture_open(int socket, uint16_t longest);
/* Copies frames that `port` received, and writes the copies out once enough wait. */
void capture_add(struct capture *capture, int port, struct rte_mbuf *const *frames, int count);
/* Changes how many are enough. Returns the method's name, or null if there is none such. */
const char *capture_use_method(struct capture *capture, unsigned int method);
/* Writes what waits, and returns how many frames have been written in all. */
uint64_t capture_finish(struct capture *capture);

#endif
