/* librdmacm keeps each device that it has used open, and has no call to close one. A driver that
 * waits for its users could then never be removed. But the library does let go of a device that is
 * missing when it next reads the list, provided that another is left. */
#pragma once

/* From now until the process exits, has it read the list whenever that changes. Any thread may call
 * this, and often. */
void cm_devices_watch(void);
