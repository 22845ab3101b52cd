/* librdmacm keeps each device that it has used open, and has no call to close one. A driver that
 * waits for its users could then never be removed. But the library does let go of a device that is
 * missing when it next reads the list, provided that another is left. */
#pragma once

/* Starts a thread that makes librdmacm reread the device list whenever it changes, until the
 * process exits. Any thread may call this, any number of times. */
void cm_devices_watch(void);
