#include "base/fault.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static const struct {
    const char *name;
    bool blames_rdma;
    const char *hint;
} codes[FAULT_CODE_COUNT] = {
    [FAULT_NONE] = {"", false, ""},
    [FAULT_CANCELLED] = {"cancelled", false, ""},
    [FAULT_PEER_UNREACHABLE] = {"peer_unreachable", false,
                                "Check that rdmabenchd runs on the peer, that it listens on more "
                                "than loopback, and that no firewall blocks its TCP port."},
    [FAULT_PEER_UNAUTHORIZED] = {"peer_unauthorized", false,
                                 "Give both daemons the same token file, and check their peer "
                                 "allow-lists."},
    [FAULT_PEER_INCOMPATIBLE] = {"peer_incompatible", false,
                                 "Check that the port belongs to rdmabenchd, and upgrade the older "
                                 "of the two daemons."},
    [FAULT_PEER_LOST] = {"peer_lost", false,
                         "Look at that daemon's log and at the management network, then run the "
                         "test again."},
    [FAULT_QUEUE_TIMEOUT] = {"queue_timeout", false,
                             "Raise timeout_s, choose another rail, or cancel the test that holds "
                             "the port."},
    [FAULT_PORT_IN_USE] = {"port_in_use", false,
                           "Test when the port is idle, or set if_in_use to wait or run."},
    [FAULT_NO_DEVICE] = {"no_device", true,
                         "Check that the driver is loaded and that /dev/infiniband is accessible; "
                         "GET /v1/host lists what the daemon sees."},
    [FAULT_PORT_DOWN] = {"port_down", true,
                         "Check the cable, the switch port and `ip link`; on InfiniBand, a port in "
                         "state init has no subnet manager."},
    [FAULT_NO_COMMON_NETWORK] = {"no_common_network", true,
                                 "Give the RDMA ports addresses in one subnet or routes to each "
                                 "other, or name the ports with local and remote."},
    [FAULT_RDMA_PATH_BLOCKED] = {"rdma_path_blocked", true,
                                 "On RoCE check routes, VLANs and filters on UDP port 4791; on "
                                 "InfiniBand check the partition key and the subnet manager."},
    [FAULT_FLOW_LABEL_BLOCKED] = {"flow_label_blocked", true,
                                  "Both ports work, and one of the equal paths between them does "
                                  "not. A sweep names the uplink or the switch."},
    [FAULT_PATH_MTU] = {"path_mtu", true,
                        "Raise the MTU of every switch and router on the path, or set mtu."},
    [FAULT_MEMLOCK_LIMIT] = {"memlock_limit", false,
                             "Set LimitMEMLOCK=infinity in the systemd unit, or run `ulimit -l "
                             "unlimited` before starting the daemon. A Slurm job has slurmd's "
                             "limit."},
    [FAULT_UNSUPPORTED] = {"unsupported", false,
                           "Change the request to fit the device, or choose another device."},
    [FAULT_COMPLETION_ERROR] = {"completion_error", true,
                                "Look at both sides' counters and kernel logs."},
    [FAULT_STALLED] = {"stalled", true,
                       "Look for pause storms and drops in the counters; on a very slow link, "
                       "raise stall_timeout_s."},
    [FAULT_DATA_CORRUPT] = {"data_corrupt", true,
                            "Drain both hosts. The link's CRC passed, so suspect a NIC, its PCIe "
                            "slot or memory; a loopback test on each host tells which."},
    [FAULT_DEVICE_LOST] = {"device_lost", true,
                           "Look in the kernel log for a reset, a PCIe error or a driver unload."},
    [FAULT_INTERRUPTED] = {"interrupted", false, "Run the test again once the daemon is back."},
    [FAULT_TIMEOUT] = {"timeout", false, "Raise timeout_s, or ask for less work."},
    [FAULT_LIMIT_EXCEEDED] = {"limit_exceeded", false,
                              "Ask for less, or raise the limit under [limits] in that daemon's "
                              "config file."},
    [FAULT_SETUP_FAILED] = {"setup_failed", false,
                            "Look at that host's kernel log, its free memory and its limit on "
                            "open files."},
};

bool fault_set(struct fault *fault, enum fault_code code, const char *format, ...)
{
    if (fault->code != FAULT_NONE)
        return false;
    fault->code = code;
    va_list args;
    va_start(args, format);
    text_vformat(fault->detail, sizeof fault->detail, format, args);
    va_end(args);
    text_copy(fault->hint, sizeof fault->hint, codes[code].hint);
    return false;
}

bool fault_call(struct fault *fault, const char *call, int error)
{
    char buffer[128];
    error = abs(error);
    return fault_set(fault, error == ENODEV ? FAULT_DEVICE_LOST : FAULT_SETUP_FAILED,
                     "%s failed: %s", call, strerror_r(error, buffer, sizeof buffer));
}

bool fault_hint(struct fault *fault, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_vformat(fault->hint, sizeof fault->hint, format, args);
    va_end(args);
    return false;
}

const char *fault_code_name(enum fault_code code)
{
    return codes[code].name;
}

const char *fault_side_name(enum fault_side side)
{
    static const char *const names[] = {"local", "remote", "path"};
    return names[side];
}

enum fault_code fault_code_from_name(const char *name)
{
    for (int code = 0; name && code < FAULT_CODE_COUNT; code++)
        if (strcmp(name, codes[code].name) == 0)
            return code;
    return FAULT_NONE;
}

bool fault_blames_rdma(enum fault_code code)
{
    return codes[code].blames_rdma;
}

const char *fault_stage_name(enum fault_stage stage)
{
    static const char *const names[FAULT_STAGE_COUNT] = {"",      "contact", "path",    "queue",
                                                         "probe", "prepare", "connect", "run"};
    return names[stage];
}

struct fault fault_told_by(const struct fault *fault, enum fault_side side)
{
    struct fault told = *fault;
    if (told.side != FAULT_SIDE_PATH)
        told.side = side;
    return told;
}
