/* The daemon's score with the kernel's out-of-memory killer. */
#pragma once

/* Makes this process the one that the kernel kills first. It needs no privilege; a failure is
 * logged. */
void oom_prefer_self(void);
