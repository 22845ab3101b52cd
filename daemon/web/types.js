// The API's documents, as far as the dashboard reads them. schemas/ has them in full.

/** @typedef {'tests' | 'sweeps' | 'acceptances'} Collection */
/** @typedef {'forward' | 'reverse'} Direction */
/** @typedef {number | null} Figure null when it was not measured */

/**
 * @typedef {object} Interval
 * @property {number} start_s
 * @property {number} window_s
 * @property {Figure} bits_per_s
 * @property {Figure} offered_bits_per_s
 * @property {Figure} mean_ns
 */
/** @typedef {Interval & {size_bytes: number, direction: Direction}} Sample */

/**
 * @typedef {object} Latency
 * @property {string} definition
 * @property {number} samples
 * @property {number} min_ns
 * @property {number} p50_ns
 * @property {number} p90_ns
 * @property {number} p99_ns
 * @property {number} p999_ns
 * @property {number} max_ns
 * @property {{from_ns: number, to_ns: number, count: number}[]} histogram
 */

/**
 * @typedef {object} Flow
 * @property {Figure} bits_per_s
 * @property {Figure} offered_bits_per_s
 * @property {Figure} messages_per_s
 * @property {Figure} window_s
 * @property {Figure} lost
 * @property {Latency | null} latency
 * @property {Latency | null} [idle_latency]
 * @property {Interval[]} intervals
 */

/**
 * @typedef {object} Result
 * @property {number} size_bytes
 * @property {Flow | null} forward
 * @property {Flow | null} reverse
 * @property {{bits_per_s: Figure}} total
 * @property {Result} [load]
 */

/**
 * @typedef {object} Endpoint
 * @property {string | null} host
 * @property {string | null} device
 * @property {number | null} port
 * @property {string | null} rail
 */

/**
 * @typedef {Endpoint & {gid: string | null, mtu: Figure, link_bits_per_s: Figure, cpu_s: Figure,
 *     numa_node?: Figure, gpu?: string | null, gpu_registration?: string | null,
 *     counters: Record<string, Figure> | null,
 *     common_counters?: Record<string, Figure> | null}} Side
 */

/**
 * @typedef {object} Check
 * @property {string} name
 * @property {Direction | null} direction
 * @property {Figure} size_bytes
 * @property {string | null} side
 * @property {string | null} counter
 * @property {number} limit
 * @property {Figure} measured
 * @property {string} verdict
 * @property {boolean} [default]
 * @property {boolean} [load]
 * @property {string | null} [detail]
 */

/** @typedef {{code: string, side: string, stage: string, detail: string, hint: string}} Fault */

/**
 * What tests and sweeps share.
 * @typedef {object} Job
 * @property {string} id
 * @property {string} state
 * @property {string | null} verdict null until the end
 * @property {string} created_at
 * @property {Record<string, any>} [asked]
 * @property {Record<string, any>} request
 * @property {Fault | null} error
 */

/**
 * @typedef {Job & {role: string, queued_on: string | null, local: Side, remote: Side,
 *     results: Result[], checks: Check[],
 *     warnings: {code: string, side: string, detail: string}[]}} Test
 */

/**
 * @typedef {object} Link
 * @property {number} index
 * @property {Endpoint} from
 * @property {Endpoint} to
 * @property {number} round
 * @property {boolean} retest
 * @property {boolean} late
 * @property {Figure} bits_per_s
 * @property {Figure} p50_ns
 * @property {Figure} [idle_p50_ns]
 * @property {string} verdict
 * @property {string | null} reason
 * @property {number[] | null} [flow_labels]
 * @property {number[] | null} [failed_flow_labels]
 */

/** @typedef {{name: string, tier: number, rail?: string | null, hosts?: string[]}} Switch */
/** @typedef {{sources: string[], switches: Switch[], links: number[][]}} Fabric */
/** @typedef {Record<'from' | 'from_port' | 'to' | 'to_port', string | null>} Uplink */
/** @typedef {Record<'switch' | 'port' | 'rail', string | null>} Socket */
/**
 * @typedef {{ports: number, ports_covered: number, uplinks: Figure,
 *     uplinks_covered: Figure}} Coverage
 */
/**
 * @typedef {{switch: string, rail: string | null, ports: number, loaded_ports: number,
 *     within_bits_per_s: Figure, out_bits_per_s: Figure, in_bits_per_s: Figure,
 *     oversubscription: Figure}} LeafLoad
 */

/**
 * @typedef {object} Suspect
 * @property {string} scope
 * @property {Endpoint[]} endpoints
 * @property {string} direction
 * @property {string} reason
 * @property {string[]} [switches] results of earlier versions lack it
 * @property {Uplink[]} [uplinks]
 * @property {{from: string[], to: string[]} | null} [group]
 * @property {{found: Socket, expected: Socket,
 *     swapped_with: {host: string, device: string, port: number} | null} | null} [cabling]
 * @property {{detail: string, error: Fault | null, retests: Link[]}} evidence
 */

/** @typedef {{links: number, passed: number, failed: number, inconclusive: number}} Tally */
/** @typedef {{rail: string, to_rail: string}} RailPair the senders' and the receivers' */
/**
 * @typedef {RailPair & Tally & {median: Figure, min: Figure, max: Figure, reference: Figure,
 *     link_ratio?: Figure}} Rail
 */

/**
 * @typedef {{rail: string, size_bytes: number, ranks: number, time_s: number,
 *     algorithm_bytes_per_s: number, bus_bytes_per_s: number,
 *     slowest: {from: Endpoint, to: Endpoint, bits_per_s: Figure} | null}} Collective
 */
/**
 * @typedef {RailPair & Record<'idle_p50_ns' | 'idle_p99_ns' | 'p50_ns' | 'p99_ns' |
 *     'worst_p99_ns' | 'load_bits_per_s', Figure>} LoadedLatency
 */
/**
 * @typedef {{target: Endpoint, status: string, findings: string[], detail: string} &
 *     Record<'ecn_marked' | 'cnp_sent' | 'cnp_handled' | 'pause_received' | 'resends', Figure>
 * } Congestion
 */

/**
 * @typedef {Tally & {suspects: number, hosts: number, hosts_lost: number, rounds: number,
 *     retests: number, duration_s: number, rails: Rail[], coverage?: Coverage | null,
 *     leaves?: LeafLoad[] | null, collectives?: Collective[], loaded_latency?: LoadedLatency[],
 *     congestion?: Congestion[],
 *     incast: {round: number, target: Endpoint, total_bits_per_s: number, min_bits_per_s: number,
 *         fairness: number}[] | null}} Summary
 */

/**
 * @typedef {object} Progress
 * @property {string} phase
 * @property {number} round
 * @property {Figure} rounds
 * @property {number} links_done
 * @property {{step: string, sizes_done: number, sizes: number}} [collective]
 * @property {Figure} links
 */

/**
 * @typedef {Job & {progress: Progress, summary: Summary | null, suspects: Suspect[],
 *     rails: string[], hosts: {host: string, error: Fault | null}[],
 *     warnings: {code: string, detail: string}[], links: Link[], next_cursor: string | null,
 *     dropped?: string[], topology?: Fabric | null,
 *     checks: (RailPair & {name: string, limit: number, measured: Figure, baseline: Figure,
 *         median: Figure, verdict: string, detail?: string})[],
 *     plan: {rounds: number, tests: number, links: number, estimated_s: Figure,
 *         pairings: string[][][], coverage?: Coverage | null} | null}} Sweep
 */

/**
 * @typedef {Job & {labels: Record<string, string>, hosts: Sweep['hosts'],
 *     progress: {stage: string | null, ratio: number, elapsed_s: number, estimated_s: Figure,
 *         remaining_s: Figure, suspects: number},
 *     summary: {hosts: number, ports: number, ports_passed: number, ports_failed: number,
 *         suspects: number, duration_s: number, detail: string},
 *     suspects: (Suspect & {stages: string[], also: {reason: string, detail: string}[]})[],
 *     warnings: {stage: string, code: string, detail: string}[],
 *     stages: (Tally & {name: string, state: string, verdict: string | null, detail: string,
 *         estimated_s: Figure, sweeps: string[]})[]}} Acceptance
 */

/**
 * @typedef {RailPair & {from_hosts: string[], to_hosts: string[], figures: Figure[][],
 *     from_leaves?: (string | null)[], to_leaves?: (string | null)[], verdicts: string[],
 *     turned?: boolean[][]}} Matrix `turned` is the dashboard's own: which cells
 *     show a link that their column's host began
 */

/**
 * @typedef {object} Port
 * @property {string} device
 * @property {number} port
 * @property {string} state
 * @property {'infiniband' | 'roce' | 'iwarp' | 'efa'} link_layer
 * @property {Figure} link_bits_per_s
 * @property {Figure} mtu
 * @property {Figure} lid
 * @property {Figure} numa_node
 * @property {boolean} excluded
 * @property {string | null} rail
 * @property {{ip: string | null}[]} gids
 * @property {Record<string, number>} counters
 */

/**
 * @typedef {object} Host
 * @property {string} host
 * @property {string} version
 * @property {boolean} automatic_tls
 * @property {boolean} read_only
 * @property {{ports: Port[], pcie: {gt_per_s: Figure, width: Figure} | null}[]} devices
 * @property {{allowed_bytes: Figure}} memlock
 * @property {{code: string, severity: string, detail: string, hint: string}[]} findings
 */

/** @typedef {'ok' | 'unknown' | 'warning' | 'critical'} Status */
/** @typedef {{status: Status, detail: string | null}} Health */
/** @typedef {Health & {device: string, port: number, rail: string | null}} PortHealth */

/**
 * @typedef {Suspect & {id: string, severity: Status, since: string,
 *     confirm: {hosts: string[], rails?: string[], test: {kind: string, duration_s?: number}} |
 *         null}} FleetSuspect
 */
/**
 * @typedef {PortHealth & {peers: number, send_loss_ratio: Figure, receive_loss_ratio: Figure,
 *     p50_ns: Figure}} FleetPort
 */
/** @typedef {Health & {host: string, ports: FleetPort[]}} FleetHost */
/**
 * @typedef {Health & {host: string, gathered_at: string, rails: string[],
 *     suspects: FleetSuspect[], hosts: FleetHost[], topology?: Fabric | null}} Fleet
 */

/**
 * @typedef {object} FleetHistory
 * @property {(FleetSuspect & {until: string | null, ended: string | null})[]} suspects
 * @property {(Sweep & {coordinator: string})[]} sweeps
 * @property {string[]} unanswered
 * @property {boolean} truncated
 */

/** @typedef {{probes: number, lost: number, loss_ratio: Figure}} Loss */
/** @typedef {{p50_ns: number, p99_ns: number} | null} Times */
/**
 * @typedef {{send: Loss, receive: Loss, round_trip: Times, wire: Times, responder: Times,
 *     prober: Times}} MeshFigures
 */
/**
 * @typedef {PortHealth & {short: MeshFigures, long: MeshFigures,
 *     peers: {host: string, device: string, port: number, status: string,
 *         clock: 'nic' | 'host' | null, short: MeshFigures, long: MeshFigures}[]}} MeshPort
 */
/**
 * @typedef {{step_s: number, points: {time: string, send_loss_ratio: Figure,
 *     receive_loss_ratio: Figure, p50_ns: Figure, p99_ns: Figure}[]}} PortSeries
 */
/** @typedef {{host: string, port: MeshPort, recent: PortSeries, day: PortSeries}} PortReport */

/**
 * @typedef {object} Schema
 * @property {string} [description]
 * @property {string | string[]} [type]
 * @property {any[]} [enum]
 * @property {Schema[]} [anyOf]
 * @property {any} [default]
 * @property {Record<string, Schema>} [properties]
 */

/**
 * What a page gets. `signal` aborts when the reader leaves it.
 * @typedef {{root: HTMLElement, id: string, query: URLSearchParams, signal: AbortSignal}} Visit
 */

export {};
