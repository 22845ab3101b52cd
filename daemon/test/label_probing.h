/* The part of the driver's probe that is about flow labels: which to try, which of them are
 * blocked, and where they lead. */
#pragma once

#include "test/driver.h"

/* One label, 0, where labels choose no path. */
struct probed_labels label_probing_choose(const struct driver *driver);

/* From the outcomes of `probe`. Sets flow_label_blocked when some labels pass and others do not. */
bool label_probing_judge(struct driver *driver);

/* Once the probe is judged: traces what the request or the fault calls for, and records it all in
 * the result. Goes on to `after_probe`, or after a fault to `failed`. */
void label_probing_conclude(struct driver *driver);
