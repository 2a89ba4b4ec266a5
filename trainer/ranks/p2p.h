/* p2p.h: messages from one rank to one other, for the modes that have a master.
 *
 * A note is small, and may be a long time coming. Floats follow only once notes have told both
 * sides to expect them: MPI moves a large message fastest with both of them spinning. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void p2p_send_note(uint32_t to, const void *note, size_t size);
void p2p_receive_note(uint32_t from, void *note, size_t size);
/* Returns the sender. It sleeps while it waits, so the workers can have its core. */
uint32_t p2p_receive_any_note(void *note, size_t size);

void p2p_send_floats(uint32_t to, const float *values, size_t count);
void p2p_receive_floats(uint32_t from, float *values, size_t count);
