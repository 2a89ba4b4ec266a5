/* plugins.h: gives libhdf5 the filters that people use most and that it lacks, for decoding only.
 * It looks for any other among the plug-ins that are installed. */
#pragma once

void plugins_register(void);
